#include "python/requirements_file.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <memory>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/process.hpp"
#include "formats/source.hpp"
#include "python/component.hpp"

namespace cogway::python {
namespace {

constexpr int kDeepestInclude = 8;
constexpr size_t kMostLines = 10'000;

// Takes "-r x", "-rx", "--requirement x" or "--requirement=x" off the line, and leaves the x.
bool consume_option(std::string_view& line, std::string_view letter, std::string_view word) {
  if (!consume(line, word) && !consume(line, letter)) return false;
  consume(line, "=");
  line = trim(line);
  return true;
}

// The path itself, unless it is a file's URL.
std::string path_in(std::string_view place) {
  if (!consume(place, "file://") && !consume(place, "file:")) return std::string(place);
  const std::unique_ptr<char, void (*)(void*)> path(
      curl_easy_unescape(nullptr, std::string(place).c_str(), 0, nullptr), curl_free);
  return path ? path.get() : "";
}

bool is_elsewhere(std::string_view place) {
  return contains(place, "://") && !place.starts_with("file:");
}

Strings logical_lines(const std::string& path) {
  const std::string whole = replace_all(formats::read_users_file(path), "\r", "\n");
  if (contains(whole, std::string_view("\0", 1)))
    bad_input("{}: is not UTF-8, as after `pip freeze >` in PowerShell. Save it as UTF-8", path);
  std::string_view text = whole;
  consume(text, "\xEF\xBB\xBF");
  Strings lines(1);
  for (const auto& written : split(text, '\n')) {
    std::string_view line = trim(written);
    line = line.starts_with('#') ? "" : trim(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
    const bool goes_on = line.ends_with('\\');
    lines.back().append(line.substr(0, line.size() - (goes_on ? 1 : 0))).append(" ");
    if (!goes_on) lines.emplace_back();
  }
  return lines;
}

// With a path in it made whole.
std::string placed(std::string_view line, const std::string& folder) {
  const bool is_named =
      !package_of(line).empty() && !line.substr(0, line.find_first_of(" ;@")).ends_with(".whl");
  const size_t at = is_named ? line.substr(0, line.find(';')).find('@') : 0;
  if (line.starts_with('-') || at == std::string_view::npos) return std::string(line);
  const std::string_view place = trim(line.substr(is_named ? at + 1 : 0));
  if (contains(place, "://")) return std::string(line);
  const std::string whole = absolute_path(path_in(place), folder);
  return is_named ? std::format("{}@ {}", line.substr(0, at), whole) : whole;
}

void read_into(Strings& lines, const std::string& path, int depth, std::string_view prefix) {
  if (depth > kDeepestInclude)
    bad_input("{}: includes go more than {} deep. Does the file include itself?", path, kDeepestInclude);
  const std::string folder = parent_of(path);
  for (const auto& written : logical_lines(path)) {
    const std::string expanded =
        contains(written, "://") && !contains(written, "file:") ? written : with_variables(written);
    std::string_view line = trim(expanded);
    // A changed project gets a new environment, so it need not be editable.
    consume_option(line, "-e", "--editable");
    if (line.empty()) continue;
    if (const bool is_constraint = consume_option(line, "-c", "--constraint");
        is_constraint || consume_option(line, "-r", "--requirement")) {
      if (is_elsewhere(line))
        bad_input(
            "{}: includes a file by its URL, where a change could not be seen. Save that file beside it",
            path);
      read_into(lines, absolute_path(path_in(line), folder), depth + 1, is_constraint ? kConstraint : prefix);
    } else if (consume_option(line, "-f", "--find-links")) {
      lines.push_back("-f " + (contains(line, "://") ? std::string(line) : absolute_path(line, folder)));
    } else {
      lines.push_back(std::string(line.starts_with('-') ? "" : prefix) + placed(line, folder));
    }
    if (lines.size() > kMostLines) bad_input("{}: more than the limit of {} requirements", path, kMostLines);
  }
}

}  // namespace

Strings read_requirements(const std::string& path) {
  Strings lines;
  read_into(lines, path, 0, "");
  return lines;
}

std::string with_variables(std::string_view line) {
  std::string expanded(line);
  if (!contains(line, "${")) return expanded;
  for (const auto& [name, value] : caller_environment())
    expanded = replace_all(expanded, "${" + name + "}", value);
  return expanded;
}

std::string local_package(std::string_view requirement) {
  consume(requirement, kConstraint);
  if (!package_of(requirement).empty()) requirement.remove_prefix(requirement.find('@') + 1);
  requirement = trim(requirement.substr(0, std::min(requirement.find(';'), requirement.find(" --"))));
  const std::string path = path_in(requirement.substr(0, requirement.find("#egg=")));
  for (const auto& candidate : {path, path.substr(0, path.rfind('['))}) {
    if (candidate.starts_with('/') && exists(candidate)) return candidate;
  }
  return "";
}

}  // namespace cogway::python
