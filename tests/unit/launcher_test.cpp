#include "base/hash.hpp"
#include "launcher/log.hpp"
#include "launcher/record.hpp"
#include "seeds.hpp"

namespace cogway::tests {
namespace {

using launcher::Ending;
using launcher::Exit;
using launcher::Mask;

std::string masked(const Strings& secrets, const Strings& pieces) {
  Mask mask(secrets);
  std::string log;
  for (const auto& piece : pieces) log += mask.pass(piece);
  return log + mask.pass("", true);
}

TEST(Mask, HidesASecretWhereverTheStreamIsCut) {
  struct Row {
    Strings secrets;
    std::string output;
    std::string log;
  };
  const std::vector<Row> rows{
      {{"hunter2"}, "a hunter2 b hunter2", "a *** b ***"},
      {{"hunter2"}, "hunthunter2hunter", "hunt***hunter"},
      {{"hunter2\n"}, "=hunter2;", "=***;"},
      {{"abcd", "cdef"}, "-abcdef-", "-***-"},
      {{"key", "key-and-more"}, "key-and-more key-and", "*** ***-and"},
      {{R"(a"b\c)"}, R"(a"b\c {"k": "a\"b\\c"})", R"(*** {"k": "***"})"},
      {{"{\n  first-line\n  second-line\n}"}, "{ 1: second-line }", "{ 1: *** }"},
      {{"", " \n"}, "nothing to hide\n", "nothing to hide\n"},
  };
  for (const auto& [secrets, output, log] : rows) {
    for (size_t i = 0; i <= output.size(); ++i) {
      for (size_t j = i; j <= output.size(); ++j)
        ASSERT_EQ(masked(secrets, {output.substr(0, i), output.substr(i, j - i), output.substr(j)}), log)
            << i << " " << j;
    }
  }
}

TEST(Mask, HidesASecretThatPythonHasEscapedToAscii) {
  EXPECT_EQ(masked({"p\xC3\xA4ssword"}, {R"({"k": "p\u00e4ssword"})"}), R"({"k": "***"})");
}

TEST(Mask, HoldsBackOnlyWhatCouldBeginASecret) {
  Mask mask({"hunter2"});
  EXPECT_EQ(mask.pass("epoch 1 hunt"), "epoch 1 ");
  EXPECT_EQ(mask.pass("ing"), "hunting");
}

std::string with_single_stars(std::string text) {
  text.erase(std::unique(text.begin(), text.end(), [](char a, char b) { return a == '*' && b == '*'; }),
             text.end());
  return text;
}

// With only two letters, secrets overlap themselves and each other all the time.
TEST(Mask, HidesExactlyTheBytesOfOverlappingSecretsInRandomPieces) {
  for_each_seed([](uint64_t seed) {
    Random random(seed);
    const auto words = [&](int count, int shortest, int longest) {
      Strings list(count);
      for (auto& word : list) {
        for (int size = random.between(shortest, longest); size > 0; --size)
          word += random.percent(50) ? 'a' : 'b';
      }
      return list;
    };
    const Strings secrets = words(random.between(1, 3), 2, 6);
    const Strings pieces = words(12, 0, 5);
    const std::string output = join(pieces, "");
    std::string expected = output;
    for (size_t at = 0; at < output.size(); ++at) {
      for (const auto& secret : secrets) {
        if (output.compare(at, secret.size(), secret) == 0)
          expected.replace(at, secret.size(), secret.size(), '*');
      }
    }
    EXPECT_EQ(masked(secrets, pieces), masked(secrets, {output}));
    EXPECT_EQ(with_single_stars(masked(secrets, pieces)), with_single_stars(expected));
  });
}

Exit success() {
  return {Ending::Succeeded, "two\nlines", Json::parse(R"({"accuracy": 0.93, "name": "a b"})"), 1234};
}

TEST(ExitLine, ReadsBackForEachEnding) {
  for (const Ending ending :
       {Ending::Succeeded, Ending::Failed, Ending::Canceled, Ending::Interrupted, Ending::NeverStarted}) {
    Exit written = success();
    written.ending = ending;
    const Exit read = launcher::decode_exit(encode(written)).value_or(Exit());
    EXPECT_EQ(read.ending, ending);
    EXPECT_EQ(read.detail, written.detail);
    EXPECT_EQ(dump(read.outputs), dump(written.outputs));
    EXPECT_EQ(read.ended, written.ended);
  }
}

TEST(ExitLine, IsNotBelievedIfCutOrAlteredAtAnyByte) {
  const std::string line = encode(success());
  for (size_t at = 0; at < line.size(); ++at) {
    EXPECT_FALSE(launcher::decode_exit(line.substr(0, at))) << at;
    EXPECT_FALSE(launcher::decode_exit(line.substr(0, at) + "\n").has_value() && at + 1 < line.size()) << at;
    std::string altered = line;
    altered[at] ^= 1;
    EXPECT_FALSE(launcher::decode_exit(altered)) << at;
  }
}

class AttemptRecord : public testing::Test {
 protected:
  void TearDown() override { remove_tree(path); }

  std::optional<launcher::Record> claim() const { return launcher::Record::claim(path, {.attempt = token}); }
  std::optional<Ending> settle() const {
    const auto exit = launcher::settle(path);
    return exit ? std::optional(exit->ending) : std::nullopt;
  }
  void run_to_success() const {
    auto record = claim();
    ASSERT_TRUE(record && record->finish(success(), false));
  }

  // No process carries this token, so settling a lost attempt finds none to end.
  std::string token = random_hex(16);
  std::string path = testing::TempDir() + "cogway-record-" + token;
};

TEST_F(AttemptRecord, IsOpenWhileItsLauncherLivesAndLostIfThatLeavesNoExit) {
  auto record = claim();
  ASSERT_TRUE(record);
  EXPECT_FALSE(claim());
  EXPECT_EQ(settle(), std::nullopt);
  record.reset();
  EXPECT_EQ(settle(), Ending::Interrupted);
  EXPECT_FALSE(claim());
}

TEST_F(AttemptRecord, ShutsOutALauncherThatComesAfterItWasSettled) {
  EXPECT_EQ(settle(), Ending::NeverStarted);
  EXPECT_FALSE(claim());
  EXPECT_EQ(settle(), Ending::NeverStarted);
}

TEST_F(AttemptRecord, CountsAsInterruptedIfCutAtAnyByte) {
  run_to_success();
  EXPECT_EQ(settle(), Ending::Succeeded);
  const std::string whole = read_file(path);
  for (size_t size = 1; size < whole.size(); ++size) {
    write_file(path, whole.substr(0, size));
    EXPECT_EQ(settle(), Ending::Interrupted) << size;
  }
}

}  // namespace
}  // namespace cogway::tests
