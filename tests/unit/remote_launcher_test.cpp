#include <fcntl.h>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "launcher/remote/order.hpp"
#include "launcher/remote/stream.hpp"
#include "seeds.hpp"
#include "targets/cluster/registry.hpp"
#include "targets/vertex/machines.hpp"

namespace cogway::tests {
namespace {

using namespace launcher;

class Stream : public testing::Test {
 protected:
  ~Stream() override { remove_tree(folder_); }

  void clear() const {
    remove_tree(folder_);
    make_folders(folder_);
  }
  std::string path(const char* name) const { return folder_ + "/" + name; }
  std::string content(const char* name) const { return read_file_if_present(path(name)).value_or(""); }
  void append(const char* name, std::string_view text) const {
    ASSERT_TRUE(write_all(open_file(path(name), O_WRONLY | O_CREAT | O_APPEND).get(), text));
  }

  // What a container runtime keeps of a launcher's output.
  std::string written_by_a_step(Random& random) {
    const Strings words{
        "loss 0.5", "\n", "\n", "\r", "\r\n", "\xff\xfe", "\x1b[0m", "\x1b\\", std::string(9000, 'x') + "\n"};
    StreamWriter writer(path("log"), path("metrics"));
    std::string stream;
    for (int round = random.between(1, 40); round > 0; --round) {
      append("log", random.among(words));
      if (random.percent(30)) append("metrics", random.percent(50) ? "{\"a\":" : "1}\n");
      if (random.percent(60)) stream += writer.next();
    }
    append("metrics", "\n");
    stream += writer.next();
    return replace_all(stream + writer.last({.ending = Ending::Succeeded, .detail = "done"}), "\r\n", "\n");
  }

 private:
  std::string folder_ = fs::temp_directory_path() / ("cogway-test-" + random_hex(12));
};

TEST_F(Stream, GivesTheSameFilesHoweverOftenItsReaderIsCutOff) {
  for_some_seeds(20, [&](uint64_t seed) {
    Random random(seed);
    clear();
    const std::string stream = written_by_a_step(random);
    for (int crashes = random.between(0, 3); crashes > 0; --crashes)
      StreamReader(path("log copy"), path("metrics copy"))
          .take(stream.substr(0, random.below(stream.size())));
    StreamReader reader(path("log copy"), path("metrics copy"));
    for (size_t at = 0, size = 0; at < stream.size(); at += size)
      reader.take(stream.substr(at, size = 1 + random.below(5000)));
    EXPECT_EQ(content("log copy"), content("log"));
    EXPECT_EQ(content("metrics copy"), content("metrics"));
    EXPECT_EQ(reader.exit().value().detail, "done");
    EXPECT_FALSE(reader.has_gap());
  });
}

TEST_F(Stream, SaysWhatARotationTookAndGoesOnFromThere) {
  clear();
  for (int line = 0; line < 20'000; ++line) append("log", std::format("line {}\n", line));
  const std::string stream = StreamWriter(path("log"), path("metrics")).next();
  const std::string rotated = stream.substr(stream.find("line 15000\n"));
  StreamReader(path("copy"), path("none")).take(stream.substr(0, stream.find("line 2\n")));
  for (int resumes = 0; resumes < 2; ++resumes) StreamReader(path("copy"), path("none")).take(rotated);
  const std::string copy = content("copy");
  EXPECT_TRUE(copy.starts_with("line 0\nline 1\n\ncogway: the cluster no longer had "));
  EXPECT_TRUE(content("log").ends_with(copy.substr(copy.find("here\n") + 5)));
  EXPECT_TRUE(copy.ends_with("line 19999\n"));
}

TEST_F(Stream, TakesNoStepsWordForItsExit) {
  clear();
  append("log", StreamWriter("", "").last({.ending = Ending::Succeeded}));
  StreamReader reader(path("copy"), path("none"));
  reader.take(StreamWriter(path("log"), path("metrics")).next());
  EXPECT_FALSE(reader.exit());
  EXPECT_EQ(content("copy").size(), content("log").size());
}

TEST(Orders, OpenOnlyWholeAndWithTheirKey) {
  const std::string key = new_order_key();
  const std::string sealed = seal({{.request = {.secrets = {"hunter2\xff"}}}}, key);
  EXPECT_FALSE(contains(sealed, "hunter2"));
  EXPECT_EQ(unseal(sealed, key).at(0).request.secrets, Strings{"hunter2\xff"});
  for (const auto& other : {new_order_key(), std::string()}) EXPECT_THROW(unseal(sealed, other), Error);
  for (const size_t size : {size_t{0}, sealed.size() - 1})
    EXPECT_THROW(unseal(sealed.substr(0, size), key), Error);
}

TEST(ImageName, IsReadAsKubernetesReadsIt) {
  for (const auto& [name, parts] :
       std::map<std::string, std::string>{{"python", "docker.io library/python latest"},
                                          {"team/app:1.2", "docker.io team/app 1.2"},
                                          {"localhost:5000/a/b", "localhost:5000 a/b latest"},
                                          {"gcr.io/p/i:v@sha256:ab", "gcr.io p/i sha256:ab"}}) {
    const targets::ImageName read(name);
    EXPECT_EQ(join({read.registry, read.repository, read.reference}, " "), parts);
  }
  EXPECT_THROW(targets::ImageName("a?b"), Error);
}

TEST(VertexMachine, IsTheSmallestThatHoldsTheRequest) {
  for (const auto& [gpus, type] : std::map<std::string, std::string>{{":0", "e2-standard-4"},
                                                                     {":1", "n1-standard-4"},
                                                                     {"L4:2", "g2-standard-24"},
                                                                     {"A100:3", "a2-highgpu-4g"},
                                                                     {"A100-80GB:1", "a2-ultragpu-1g"},
                                                                     {"H100:8", "a3-highgpu-8g"}})
    EXPECT_EQ(targets::vertex::machine_for({.gpus = plan::parse_gpu_request(gpus)})["machineType"], type);
  EXPECT_THROW(targets::vertex::machine_for({.gpus = plan::parse_gpu_request("T4:64")}), Error);
}

}  // namespace
}  // namespace cogway::tests
