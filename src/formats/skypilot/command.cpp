#include "formats/skypilot/task.hpp"

namespace cogway::formats::skypilot {
namespace {

// Most ~/.bashrc files do nothing unless the shell is interactive, but such a shell ignores SIGTERM and
// complains of the missing terminal. So one reads the file quietly, and hands what it got to a plain one.
constexpr const char* kRunner =
    R"sh(mkdir -p ~/sky_workdir ~/.sky && touch ~/.bashrc && cd ~/sky_workdir || exit
set -- "$COGWAY_SETUP" "$COGWAY_RUN" "$COGWAY_GIT_URL" "$COGWAY_GIT_REF"
unset COGWAY_SETUP COGWAY_RUN COGWAY_GIT_URL COGWAY_GIT_REF
if [ -n "$3" ]; then
  git clone --quiet -- "$3" . && { [ -z "$4" ] || git checkout --quiet "$4" --; } || exit
fi
printf '%s\n' "$1" >~/.sky/setup
printf '%s\n' "$2" >~/.sky/run
start='if grep -q conda "$0" && type -P conda; then . "$(conda info --base)/etc/profile.d/conda.sh"; fi
for name in $(compgen -A function); do export -f "$name"; done
cd ~/sky_workdir && exec bash "$0" >&3 2>&3 3>&-'
if [ -n "$1" ]; then
  SKYPILOT_SETUP_NODE_RANK=$SKYPILOT_NODE_RANK SKYPILOT_SETUP_NODE_IPS=$SKYPILOT_NODE_IPS \
    SKYPILOT_SETUP_NUM_GPUS_PER_NODE=$SKYPILOT_NUM_GPUS_PER_NODE \
    bash +m -ic "$start" ~/.sky/setup 3>&1 >/dev/null 2>&1 ||
    { status=$?; echo "cogway: setup failed with exit status $status"; exit $status; }
  eval "$COGWAY_BARRIER"
fi
exec bash +m -ic "$start" ~/.sky/run 3>&1 >/dev/null 2>&1)sh";

}  // namespace

void read_scripts(const TaskFile& file, plan::Program& program) {
  for (const char* word : {"bash", "-c", kRunner, "sky"})
    program.command.push_back({.text = plan::Text::literal(word)});
  // Not as arguments: a script that ends its server with `pkill -f` would match its own command line.
  const auto pass = [&](const char* name, const std::string& value) {
    if (!value.empty()) program.environment.emplace_back(name, plan::Text::literal(value));
  };
  pass("COGWAY_SETUP", file.node["setup"].spelling());
  pass("COGWAY_RUN", file.node["run"].spelling());
  if (const Node source = file.node["workdir"]; source.json().is_object()) {
    source.only({"url", "ref"})["url"].required_string();
    const std::string revision = file.expanded(source["ref"]);
    if (revision.starts_with('-'))
      source["ref"].fail("'{}' is not a branch, tag or commit", excerpt(revision));
    pass("COGWAY_GIT_URL", file.expanded(source["url"]));
    pass("COGWAY_GIT_REF", revision);
  }
}

}  // namespace cogway::formats::skypilot
