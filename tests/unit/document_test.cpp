#include "base/document.hpp"

#include <bit>
#include <cmath>

#include "plan/value.hpp"
#include "refusal.hpp"
#include "seeds.hpp"

namespace cogway::tests {
namespace {

using Pairs = std::vector<std::pair<const char*, const char*>>;

Json read(const std::string& text, Scalars scalars = Scalars::PyYaml) {
  return Document("file.yaml", text, scalars).roots().at(0);
}

// As JSON text, which tells 1 from 1.0.
std::string scalar(const std::string& text, Scalars scalars) {
  return dump(read("key: " + text, scalars).at("key"));
}

TEST(Yaml, ScalarsInPipelinesHaveTheTypesThatPyYamlGivesThem) {
  for (const auto& [text, json] : Pairs{{"", "null"},       {"~", "null"},
                                        {"yes", "true"},    {"No", "false"},
                                        {"on", "true"},     {"+7", "7"},
                                        {"010", "8"},       {"0x1F", "31"},
                                        {"-0x1", "-1"},     {"0b101", "5"},
                                        {"1_000", "1000"},  {"1:30", "90"},
                                        {"1.", "1.0"},      {".5", "0.5"},
                                        {"3.10", "3.1"},    {"1.0e+3", "1000.0"},
                                        {"1.e-3", "0.001"}, {"9223372036854775807", "9223372036854775807"},
                                        {"'1'", R"("1")"},  {"!!str yes", R"("yes")"}})
    EXPECT_EQ(scalar(text, Scalars::PyYaml), json) << text;
}

// PyYAML writes these strings without quotes.
TEST(Yaml, StringsThatOnlyLookLikeNumbersStayStrings) {
  for (const char* text :
       {"y", "08", "0o7", "0x", "1:60", "1e3", "1e-3", "1.0e3", "inf", "1.2.3", ".", "_1", "-.5", "._5"})
    EXPECT_EQ(scalar(text, Scalars::PyYaml), dump(text));
}

TEST(Yaml, ScalarsThatPeopleTypeMeanWhatTheySay) {
  for (const auto& [text, json] : Pairs{{"no", R"("no")"},
                                        {"007", R"("007")"},
                                        {"1:30", R"("1:30")"},
                                        {"1e-3", "0.001"},
                                        {"-.5", "-0.5"},
                                        {"0", "0"},
                                        {"-12", "-12"},
                                        {"True", "true"},
                                        {"1e999", R"("1e999")"}})
    EXPECT_EQ(scalar(text, Scalars::Typed), json) << text;
}

TEST(Yaml, AMapsOwnKeysWinOverMergedOnes) {
  EXPECT_EQ(dump(read("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}").at("c")),
            R"({"x":3,"y":1,"z":2})");
}

TEST(Yaml, AValueKnowsItsPlaceAndSpelling) {
  const Document document("file.yaml", "---\n---\nlist:\n  - a\n  - python: 3.10\n", Scalars::PyYaml);
  const Json& version = document.roots().at(0).at("list").at(1).at("python");
  EXPECT_EQ(document.place_of(version), "file.yaml:5:5");
  EXPECT_EQ(document.spelling_of(version), "3.10");
}

TEST(Yaml, FaultsAreNamedWithTheirPlace) {
  for (const auto& row : Pairs{{"a: 1\nb: [1\nc: 2", "file.yaml:3:2: broken YAML"},
                               {"a: 1\na: 2", "file.yaml:2:1: the key 'a' appears twice"},
                               {R"({"a": 1, "a": 2})", "file.yaml:1:10: the key 'a' appears twice"},
                               {"a: *b", "file.yaml:1:4: the alias *b has no anchor"},
                               {"a: &a [*a]", "file.yaml:1:8: the alias *a has no anchor"},
                               {"a: !Ref b", "file.yaml:1:4: the YAML tag !Ref"},
                               {"[a]: 1", "file.yaml:1:1: a key must be plain text"},
                               {"a: 1\nb: \xFF", "file.yaml:2: not text"}})
    EXPECT_TRUE(is_refused_with(row.second, [&] { read(row.first); })) << row.first;
}

std::string nested(size_t depth, const std::string& inside = "") {
  return std::string(depth, '[') + inside + std::string(depth, ']');
}

TEST(Limits, NestingIsRefusedJustPastTheLimitHoweverItIsWritten) {
  EXPECT_EQ(dump(read(nested(kMaxNesting))), nested(kMaxNesting));
  EXPECT_EQ(dump(parse_foreign_json(nested(kMaxNesting))), nested(kMaxNesting));
  EXPECT_TRUE(is_refused_with("nested deeper", [] { parse_foreign_json(nested(kMaxNesting + 1)); }));
  for (const std::string& text :
       {nested(kMaxNesting + 1), nested(100'000), R"({"a": )" + nested(kMaxNesting) + "}",
        "a: &a " + nested(60) + "\nb: " + nested(60, "*a")})
    EXPECT_TRUE(is_refused_with("nested deeper", [&] { read(text); })) << excerpt(text);
}

TEST(Limits, AliasesOfAliasesAreRefusedBeforeTheyFillMemory) {
  const auto bomb = [](int levels) {
    std::string text = "a0: &a0 " + std::string(1000, 'x') + "\n";
    for (int level = 1; level <= levels; ++level)
      text +=
          std::format("a{0}: &a{0} [{1}]\n", level, join(Strings(10, std::format("*a{}", level - 1)), ", "));
    return text;
  };
  EXPECT_EQ(read(bomb(3)).at("a3").flatten().size(), 1000);
  EXPECT_TRUE(is_refused_with("aliases expand past the limit", [&] { read(bomb(12)); }));
}

TEST(Json, EveryFiniteDoubleComesBackBitForBit) {
  const auto check = [](double number) {
    const std::string text = dump(number);
    for (const Json& back : {parse_foreign_json(text), plan::parse_as(text, plan::Type::Double),
                             read("key: " + text, Scalars::Typed).at("key"), with_whole_numbers(number)})
      EXPECT_EQ(back.get<double>(), number) << text;
  };
  for (const double edge :
       {0.1, 1.0 / 3, 1e-5, 1e23, 5e-324, 0x1p-1022, 0x1.fffffffffffffp1023, 0x1p53, 0x1p63, -0x1p63})
    check(edge);
  for_each_seed([&](uint64_t seed) {
    if (const auto number = std::bit_cast<double>(Random(seed).bits()); std::isfinite(number)) check(number);
  });
}

TEST(Json, WholeNumbersLoseTheirFractionAtAnyDepth) {
  EXPECT_EQ(dump(with_whole_numbers(Json::parse(R"([2.0, {"a": [-3.0, 2.5]}, "2.0", 1e15, 1e19])"))),
            R"([2,{"a":[-3,2.5]},"2.0",1000000000000000,1e+19])");
}

TEST(Json, PythonsBareNanAndInfinityBecomeStrings) {
  EXPECT_EQ(dump(parse_foreign_json(R"([NaN, {"a": -Infinity}, "\" NaN", Infinity])")),
            R"(["NaN",{"a":"-Infinity"},"\" NaN","Infinity"])");
  EXPECT_TRUE(is_refused_with("not valid JSON", [] { parse_foreign_json("[None]"); }));
}

TEST(Yaml, ALargeFileMeansWhatASmallOneDoesWhereverItIsCut) {
  const auto outcome = [](const std::string& text) -> std::string {
    try {
      return dump(Document("file.yaml", text, Scalars::PyYaml).roots());
    } catch (const Error& error) {
      return error.what();
    }
  };
  for (const char* text :
       {"a: 1 @\nb:\n  c: 2 @\nd:\n- 3", "a: &x [1] @\nb:\n  c: *x", "a: 1 @\na:\n  b: 2",
        "a: 1 @\nb:\n  c: [", "a: 1 @\nb:\n  c: 2\n---\nd: 1 @\ne:\n  f: 1", "a: [1, @\nb:\n  2]",
        "@\na:\n  b: 1", "---\na: 1 @\nb:\n  c: 2", "- 1 @\nb:\n  c: 2", "<<: {b: 1} @\nb:\n  c: 2"})
    EXPECT_EQ(outcome(replace_all(text, "@", "#" + std::string(70'000, 'x'))),
              outcome(replace_all(text, "@", "#")))
        << text;
}

}  // namespace
}  // namespace cogway::tests
