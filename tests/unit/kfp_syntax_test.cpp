#include "formats/kfp/cel.hpp"
#include "formats/kfp/placeholders.hpp"
#include "refusal.hpp"
#include "seeds.hpp"

namespace cogway::tests {
namespace {

using namespace formats::kfp;
using plan::Reference;
using Kind = Reference::Kind;
using Pairs = std::vector<std::pair<const char*, const char*>>;

// In `condition`, @n stands for the input n.
bool holds(std::string condition) {
  const Json inputs = Json::parse(R"({"n": 3, "x": -2.7, "s": "it's", "t": "a && b", "b": true, "d": "12"})");
  for (const auto& entry : inputs.items())
    condition = replace_all(condition, "@" + entry.key(), "inputs.parameter_values['" + entry.key() + "']");
  return parse_condition(condition).holds(plan::values_from(inputs));
}

TEST(Condition, HoldsInEachFormThatTheSdkWrites) {
  for (const char* condition : {"int(@n) == 3",
                                "int(@n) != 4",
                                "int(@n) < 4",
                                "int(@n) <= 3",
                                "int(@n) > -1",
                                "int(@n) >= 3",
                                "3 == int(@n)",
                                "int(@x) == -2",
                                "double(int(@n)) == 3.0",
                                "double(int(@n)) > 1e-05",
                                "@x < -2.5",
                                "@b == true",
                                "@b != false",
                                "@s == 'it's'",
                                "'it's' == @s",
                                "@t == 'a && b'",
                                "@s != ''",
                                "@s > 'a'",
                                "'@n' == '3'",
                                "int(@d) == 12",
                                "!(@s == 'no') && !(int(@n) == 2) && @s == 'it's'",
                                "inputs.parameters['n'].int_value == 3",
                                "inputs.parameters['x'].double_value == -2.7",
                                "inputs.parameters['s'].string_value == 'it's'"}) {
    EXPECT_TRUE(holds(condition)) << condition;
    EXPECT_FALSE(holds(std::format("!({})", condition))) << condition;
  }
}

TEST(Condition, IsFalseAtTheEdgesOfItsComparisons) {
  for (const char* condition :
       {"@n < 3", "@n > 3", "@n <= 2", "@n >= 4", "@n != 3.0", "@n == '4'", "@s == 'it'"})
    EXPECT_FALSE(holds(condition)) << condition;
}

TEST(Condition, BindsAndTighterThanOrAndStopsOnceDecided) {
  EXPECT_TRUE(holds("true || true && false"));
  EXPECT_FALSE(holds("(true || true) && false"));
  EXPECT_FALSE(holds("false && @s < 1"));
}

TEST(Condition, SaysWhatIsWrong) {
  for (const auto& row : Pairs{{"@n ==", "expected a value"},
                               {"@n = 3", "expected an operator or the end at `= 3`"},
                               {"(@n == 3", "expected )"},
                               {"@s == 'open", "expected a closing quote"},
                               {"@n == 1.2.3", "expected a number"},
                               {"size(@s) > 1", "expected a value at `size("},
                               {"inputs.parameter_values['n", "expected a closing bracket"},
                               {"@s < 1", "cannot order a string"},
                               {"int(@s) == 1", "needs a number"},
                               {"@n", "needs true or false"}})
    EXPECT_TRUE(is_refused_with(row.second, [&] { holds(row.first); })) << row.first;
}

TEST(Condition, RefusesDeepNestingOfAnyKindBeforeTheStackRunsOut) {
  const auto repeated = [](const char* piece) { return join(Strings(100'000, piece), ""); };
  for (const std::string& condition :
       {repeated("("), repeated("!"), repeated("int("), "@n" + repeated(".key")})
    EXPECT_TRUE(is_refused_with("nested deeper", [&] { holds(condition); })) << excerpt(condition);
}

TEST(Condition, MayBeFarLongerThanItMayBeDeep) {
  EXPECT_TRUE(holds(join(Strings(2000, "!(int(@n) == 2)"), " && ")));
}

TEST(Condition, EitherGivesAnAnswerOrAnErrorForRandomTokens) {
  const Strings tokens{"@n",   "@s",   "@b",   "3",          "-",
                       "1e",   "'",    "'a'",  "\"",         "(",
                       ")",    "[",    "]",    ".",          "!",
                       " ",    "==",   "<",    "&&",         "||",
                       "true", "null", "int(", "parseJson(", "inputs.parameters["};
  Coverage coverage;
  for_each_seed([&](uint64_t seed) {
    Random random(seed);
    std::string condition;
    for (int count = random.between(0, 6); count > 0; --count) condition += random.among(tokens);
    Findings findings;
    ++coverage[findings.attempt("", [&] { holds(condition); }) ? "answer" : "error"];
  });
  expect_covered(coverage, {"answer", "error"});
}

std::string selected(const char* selector, const Json& value) {
  return dump(*parse_selector(selector).evaluate({{"", plan::make_value(value)}}));
}

TEST(Selector, TakesAMemberOfAnObjectOrOfTextThatHoldsOne) {
  const std::string text = R"({"rate": 0.1, "a b": [1, 2], "inner": {"key": "v"}})";
  for (const Json& item : {Json(text), Json::parse(text)}) {
    EXPECT_EQ(selected(R"(parseJson(string_value)["rate"])", item), "0.1");
    EXPECT_EQ(selected(R"(parseJson(string_value)["a b"][1])", item), "2");
    EXPECT_EQ(selected("struct_value.inner.key", item), R"("v")");
    EXPECT_TRUE(is_refused_with("Did you mean 'rate'", [&] { selected("struct_value.rat", item); }));
    EXPECT_TRUE(is_refused_with("cannot take '2'", [&] { selected("struct_value['a b'][2]", item); }));
  }
}

TEST(Placeholder, IsKnownInEachForm) {
  struct Row {
    const char* text;
    Kind kind;
    const char* name = "";
    const char* key = "";
  };
  for (const Row& row :
       std::vector<Row>{{"{{$}}", Kind::ExecutorInput},
                        {"{{$.inputs.parameters['n']}}", Kind::Parameter, "n"},
                        {R"({{$.inputs.parameters["a.b"]}})", Kind::Parameter, "a.b"},
                        {"{{$.inputs.parameters[''n'']}}", Kind::Parameter, "n"},
                        {"{{$.inputs.artifacts['a']}}", Kind::InputList, "a"},
                        {"{{$.inputs.artifacts['a'].uri}}", Kind::InputUri, "a"},
                        {"{{$.inputs.artifacts['a'].path}}", Kind::InputPath, "a"},
                        {"{{$.inputs.artifacts['a'].metadata['k']}}", Kind::InputMetadata, "a", "k"},
                        {"{{$.outputs.artifacts['a']}}", Kind::OutputList, "a"},
                        {"{{$.outputs.artifacts['a'].uri}}", Kind::OutputUri, "a"},
                        {"{{$.outputs.artifacts['a'].path}}", Kind::OutputPath, "a"},
                        {"{{$.outputs.artifacts['a'].metadata}}", Kind::OutputMetadata, "a"},
                        {"{{$.outputs.parameters['p'].output_file}}", Kind::OutputParameterFile, "p"},
                        {"{{$.outputs.output_file}}", Kind::ExecutorOutputFile},
                        {"{{$.pipeline_job_uuid}}", Kind::RunId},
                        {"{{$.pipeline_task_name}}", Kind::TaskName},
                        {"{{$.workspace_path}}", Kind::Workspace}}) {
    const auto check = [&](const Reference& reference) {
      return reference.kind == row.kind && reference.name == row.name && reference.key == row.key ? "ok"
                                                                                                  : "wrong";
    };
    EXPECT_EQ(parse_text(std::format("{{{0}}}{0}{0}", row.text)).fill(check), "{ok}okok") << row.text;
  }
}

TEST(Placeholder, LookAlikesInSourceCodeAreLeftAlone) {
  for (const char* source :
       {"{{$", "{{$.", "{{$x}}", "{{ $.pipeline_root }}", "{{$.no_such_fact}}", "{{$.inputs.parameters[n]}}",
        "{{$.inputs.parameters['n'}}", "{{$.inputs.artifacts['a'].size}}", "f'{{{x}}}' ${{HOME}}"}) {
    const plan::Text text = parse_text(source);
    ASSERT_TRUE(text.is_literal()) << source;
    EXPECT_EQ(text.fill({}), source);
  }
}

// Its value has a quote, and looks like a placeholder itself.
std::string awkward_value(const Reference& /*reference*/) {
  return R"("{{$}})";
}

TEST(Placeholder, IsFilledOnceAndEscapedOnlyOnRequest) {
  EXPECT_EQ(parse_text("{{$.inputs.parameters['n']}}").fill(awkward_value), R"("{{$}})");
  EXPECT_EQ(parse_text("{{$.inputs.parameters['n'].json_escape[0]}}").fill(awkward_value), R"("{{$}})");
  EXPECT_EQ(parse_text("{{$.inputs.parameters['n'].json_escape[1]}}").fill(awkward_value), R"(\"{{$}})");
}

TEST(Placeholder, IsFilledThroughoutAConstantKeysIncluded) {
  const Json constant = Json::parse(R"({"{{$.pipeline_root}}": [2.0, null, "a{{$.pipeline_root}}"]})");
  EXPECT_EQ(dump(*parse_constant(constant).fill(awkward_value)), R"({"\"{{$}}":[2,null,"a\"{{$}}"]})");
}

TEST(Argument, ChoosesItsBranchBeforeFillingAndJoinsWhatConcatHolds) {
  const plan::Values inputs{{"given", plan::make_value(false)}, {"null", nullptr}};
  const auto fill = [&](const Reference& reference) { return text_of(*inputs.at(reference.name)); };
  const std::vector<std::pair<const char*, Strings>> rows{
      {R"({"IfPresent": {"InputName": "given", "Then": ["-g", "{{$.inputs.parameters['given']}}"]}})",
       {"-g", "false"}},
      {R"({"IfPresent": {"InputName": "absent", "Then": "{{$.inputs.parameters['absent']}}"}})", {}},
      {R"({"IfPresent": {"InputName": "null", "Then": "a", "Else": ["b", "c"]}})", {"b", "c"}},
      {R"({"Concat": ["a", {"IfPresent": {"InputName": "absent", "Then": "b"}}, {"Concat": ["c", "d"]}]})",
       {"acd"}},
      {R"({"Concat": []})", {""}},
      {R"({"Other": 1})", {R"({"Other": 1})"}},
      {"", {""}}};
  for (const auto& [source, expected] : rows) {
    Strings argv;
    parse_argument(source).fill(inputs, fill, argv);
    EXPECT_EQ(argv, expected) << source;
  }
  EXPECT_TRUE(is_refused_with("InputName", [] { parse_argument(R"({"IfPresent": {"Then": "a"}})"); }));
}

}  // namespace
}  // namespace cogway::tests
