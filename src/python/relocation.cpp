#include "python/relocation.hpp"

#include "base/error.hpp"
#include "base/files.hpp"
#include "store/location.hpp"

namespace cogway::python {
namespace {

constexpr uintmax_t kMaxScriptBytes = 1 << 20;
constexpr size_t kMaxShebangLength = 127;

// A shebang has no quoting and a limited length. pip and uv then use this form, which is both shell and
// Python.
std::string make_shebang(const std::string& interpreter) {
  if (interpreter.size() + 2 <= kMaxShebangLength && !contains(interpreter, " ")) return "#!" + interpreter;
  return std::format("#!/bin/sh\n'''exec' '{}' \"$0\" \"$@\"\n' '''", replace_all(interpreter, "'", "'\\''"));
}

void relocate_script(const std::string& path, const std::string& from, const std::string& to) {
  if (!fs::is_regular_file(fs::symlink_status(path)) || fs::file_size(path) > kMaxScriptBytes) return;
  const std::string original = read_file(path);
  if (original.contains('\0')) return;
  std::string_view body = original;
  std::string text;
  if (consume(body, "#!" + from + "/") && body.contains('\n')) {
    text = make_shebang(to + "/" + std::string(body.substr(0, body.find('\n'))));
    body.remove_prefix(body.find('\n'));
  } else {
    body = original;
  }
  text += store::replace_directory(body, from, to);
  // A new file, since the old one may be a hard link into uv's cache or the original of a copy.
  if (text != original) publish_file(path, text, static_cast<mode_t>(fs::status(path).permissions()));
}

}  // namespace

void relocate_environments(const std::string& directory, const std::string& previous_directory) {
  // Scripts name an environment by its real path, which has not changed if `directory` is a symlink.
  if (fs::is_symlink(directory)) return;
  for (const auto& name : list_folder(directory)) {
    const std::string environment = directory + "/" + name;
    const std::string previous_environment = previous_directory + "/" + name;
    if (!is_folder(environment)) continue;
    relocate_script(environment + "/pyvenv.cfg", previous_environment, environment);
    for (const auto& script : list_folder(environment + "/bin"))
      relocate_script(environment + "/bin/" + script, previous_environment, environment);
  }
}

}  // namespace cogway::python
