#include <gtest/gtest.h>

#include "python/component.hpp"

namespace cogway::tests {
namespace {

using python::Installs;

constexpr const char* kPip = "python3 -m pip install --quiet --no-warn-script-location ";

// The SDK's script around `commands`, in which PIP stands for its call of pip.
std::string preamble(const std::string& commands) {
  return "\nif ! [ -x \"$(command -v pip)\" ]; then\n"
         "    python3 -m ensurepip || python3 -m ensurepip --user || apt-get install python3-pip\nfi\n\n"
         "PIP_DISABLE_PIP_VERSION_CHECK=1 " +
         replace_all(commands, "PIP ", kPip) + " && \"$0\" \"$@\"\n";
}

TEST(Preamble, GivesTheArgumentsOfEachInstall) {
  const std::vector<std::pair<std::string, Installs>> rows{
      {preamble("PIP 'pandas' 'kfp==1.8.22'"), {{"pandas", "kfp==1.8.22"}}},
      {preamble(R"(PIP 'a>=1,<2' && PIP 'kfp==2.17.0' '--no-deps' 'b; python_version<"3.9"')"),
       {{"a>=1,<2"}, {"kfp==2.17.0", "--no-deps", R"(b; python_version<"3.9")"}}},
      {preamble("PIP --index-url https://index.test/simple --trusted-host index.test 'a'"),
       {{"--index-url", "https://index.test/simple", "--trusted-host", "index.test", "a"}}},
      {preamble("PIP 'a && b' '$(c)'"), {{"a && b", "$(c)"}}},
      {"export PIP_DISABLE_PIP_VERSION_CHECK=1\ntmp=$(mktemp -d)\n"
       "python3 -m venv \"$tmp/venv\" --system-site-packages\n. \"$tmp/venv/bin/activate\"\n" +
           std::string(kPip) + R"('a' && "$0" "$@")",
       {{"a"}}},
      {R"((python3 -m pip install 'a' || python3 -m pip install 'a' --user) && "$0" "$@")", {{"a"}}},
  };
  for (const auto& [script, installs] : rows) EXPECT_EQ(python::parse_preamble(script), installs) << script;
}

// Cogway does not run a script that it has recognised, so anything more in one would be lost.
TEST(Preamble, IsNotRecognisedIfItDoesMoreThanInstall) {
  for (const char* commands :
       {"PIP 'a' && make", "cd src && PIP 'a'", "PIP 'a'\nmake", "PIP 'a'; make", "PIP 'a' | tee log",
        "PIP 'a' > log", "PIP 'a' & make", "PIP $PACKAGES", "PIP \"$(cat list)\"", "PIP `cat list`",
        "PIP *.whl", "PIP 'open", "A=1 PIP 'a'", "python3 -m pip uninstall 'a'", "PIP 'a' || PIP 'b'",
        "PIP 'a' || make", "PIP 'a'==1", ""})
    EXPECT_EQ(python::parse_preamble(preamble(commands)), std::nullopt) << commands;
  EXPECT_EQ(python::parse_preamble("python3 -m pip install 'a'"), std::nullopt);
}

python::Wrapping wrapping_of(const Strings& command) {
  plan::Program program;
  for (const auto& word : command) program.command.push_back({.text = plan::Text::literal(word)});
  return python::recognise(program);
}

TEST(Wrapping, FindsTheLoaderWithOrWithoutAPreamble) {
  const std::string loader =
      "python3 -m kfp.dsl.executor_main --component_module_path ephemeral_component.py";
  const auto bare = wrapping_of({"sh", "-ec", loader, "def f(): pass"});
  EXPECT_EQ(bare.installs, std::nullopt);
  EXPECT_EQ(bare.executor, "kfp.dsl.executor_main");
  EXPECT_EQ(bare.loader_position, 2);

  const auto whole = wrapping_of({"sh", "-c", preamble("PIP 'a'"), "sh", "-ec", loader, "def f(): pass"});
  EXPECT_EQ(whole.installs, Installs{{"a"}});
  EXPECT_EQ(whole.executor, "kfp.dsl.executor_main");
  EXPECT_EQ(whole.loader_position, 5);
}

TEST(Wrapping, LeavesOtherCommandsAlone) {
  for (const Strings& command :
       std::vector<Strings>{{}, {"sh"}, {"sh", "-c", "echo hi"}, {"python3", "-m", "kfp.dsl.executor_main"}})
    EXPECT_FALSE(wrapping_of(command).is_python()) << join(command, " ");
}

TEST(Pin, ReplacesTheVersionOfItsPackageOnlyAndKeepsExtras) {
  const python::Pins pins{{"scikit-learn", "1.5"}, {"torch", "2.4"}};
  for (const auto& [requirement, expected] :
       std::vector<std::pair<std::string, std::string>>{{"Scikit_Learn>=1.0", "scikit-learn==1.5"},
                                                        {"torch", "torch==2.4"},
                                                        {"torch[cuda]<2", "torch[cuda]==2.4"},
                                                        {"torchvision", "torchvision"},
                                                        {"torch/wheel.whl", "torch/wheel.whl"},
                                                        {"--no-deps", "--no-deps"}})
    EXPECT_EQ(python::pinned(requirement, pins), expected);
}

TEST(Pin, DecidesWhetherTheSdkIsTooOldForPlainPaths) {
  const auto needs = [](const char* sdk, const python::Pins& pins = {}) {
    return python::needs_bucket_uris({.installs = Installs{{"a"}, {sdk}}}, pins);
  };
  for (const char* sdk : {"kfp==1.8.22", "kfp==2.0.0-rc.1", "kfp==2.4.0"}) EXPECT_TRUE(needs(sdk)) << sdk;
  for (const char* sdk : {"kfp==2.5.0", "kfp==2.17.0", "kfp-kubernetes==1.0"})
    EXPECT_FALSE(needs(sdk)) << sdk;
  EXPECT_FALSE(needs("kfp==2.4.0", {{"kfp", "2.17.0"}}));
}

}  // namespace
}  // namespace cogway::tests
