#include "storage/upload_list.hpp"

#include <fnmatch.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/process.hpp"

namespace cogway::storage {
namespace {

struct Rule {
  std::string base;  // The folder of the file that has it.
  std::string pattern;
  bool is_anchored = false;
  bool wants_folder = false;
  bool keeps = false;

  bool matches(const std::string& path, bool is_folder) const {
    const std::string subject = path.substr((is_anchored ? base.size() : path.rfind('/')) + 1);
    const auto fits = [&](const std::string& glob, int flags) {
      return fnmatch(glob.c_str(), subject.c_str(), flags) == 0;
    };
    if (wants_folder && !is_folder) return false;
    return fits(replace_all(pattern, "**/", ""), FNM_PATHNAME) ||
           (contains(pattern, "**") && fits(pattern, 0));
  }
};

class Lister {
 public:
  Lister(const std::string& root, const Strings& left_out)
      : root_(root), left_out_(left_out), follows_git_(!exists(root + "/.skyignore")) {}

  UploadList list(bool inherits_git_rules) {
    if (is_folder(root_) && !(follows_git_ && inherits_git_rules && add_repository_rules()))
      add_rules(root_, root_ + (follows_git_ ? "/.git/info/exclude" : "/.skyignore"));
    visit("");
    return std::move(list_);
  }

 private:
  // The output of a git command in `directory`; empty if git is missing or fails.
  static std::string query_git(const std::string& directory, Strings arguments) {
    if (!find_program("git")) return "";
    arguments.insert(arguments.begin(), {"git", "-C", directory});
    const Finished git = run_program(arguments, caller_environment());
    return git.status == 0 ? std::string(trim(git.output)) : "";
  }

  // Adds the rules that git applies to root_ from outside it. Returns false if there is no repository, or if
  // it ignores root_ as a whole, which the user has asked to upload nevertheless.
  bool add_repository_rules() {
    Strings directories{root_};
    while (!exists(directories.back() + "/.git")) {
      if (directories.back().rfind('/') == 0) return false;
      directories.push_back(parent_of(directories.back()));
    }
    const std::string& top = directories.back();
    const std::string global_file = query_git(top, {"config", "--path", "core.excludesFile"});
    const std::string config_home = caller_variable("XDG_CONFIG_HOME");
    add_rules(top, !global_file.empty()
                       ? absolute_path(global_file, top)
                       : (config_home.empty() ? caller_variable("HOME") + "/.config" : config_home) +
                             "/git/ignore");
    // In a linked worktree, .git is a file.
    const std::string exclude_file = query_git(top, {"rev-parse", "--git-path", "info/exclude"});
    add_rules(top, absolute_path(exclude_file.empty() ? ".git/info/exclude" : exclude_file, top));
    for (size_t index = directories.size() - 1; index > 0; --index) {
      add_rules(directories[index], directories[index] + "/.gitignore");
      if (!is_ignored(directories[index - 1], true)) continue;
      rules_.clear();
      return false;
    }
    return true;
  }

  bool is_ignored(const std::string& path, bool is_directory) const {
    const auto rule = std::find_if(rules_.rbegin(), rules_.rend(),
                                   [&](const Rule& each) { return each.matches(path, is_directory); });
    return rule != rules_.rend() && !rule->keeps;
  }

  // The patterns in the file at `path` are relative to the absolute path `folder`.
  void add_rules(const std::string& folder, const std::string& path) {
    for (const auto& whole : split(exists(path) ? read_file(path) : "", '\n')) {
      std::string_view line = whole;
      consume(line, "\xEF\xBB\xBF");
      line = trim(line);
      if (line.empty() || line.starts_with('#')) continue;
      Rule rule{.base = folder, .wants_folder = line.ends_with('/'), .keeps = consume(line, "!")};
      if (rule.wants_folder) line.remove_suffix(1);
      rule.is_anchored = contains(line, "/");
      consume(line, "/");
      rule.pattern = line;
      rules_.push_back(std::move(rule));
    }
  }

  void visit(const std::string& path) {
    throw_if_interrupted();
    struct stat status{};
    if (lstat((root_ + path).c_str(), &status) != 0) return;
    const bool is_folder = S_ISDIR(status.st_mode);
    if (!path.empty() &&
        (is_ignored(root_ + path, is_folder) || std::ranges::contains(left_out_, root_ + path)))
      return;
    (is_folder ? list_.folders : list_.files).push_back(path);
    if (!is_folder) {
      list_.bytes += status.st_size;
      return;
    }
    const size_t outer_rules = rules_.size();
    if (follows_git_) add_rules(root_ + path, root_ + path + "/.gitignore");
    for (const auto& name : list_folder(root_ + path)) visit(path + "/" + name);
    rules_.resize(outer_rules);
  }

  const std::string& root_;
  const Strings& left_out_;
  bool follows_git_;
  std::vector<Rule> rules_;
  UploadList list_;
};

}  // namespace

UploadList list_for_upload(const std::string& path, const Strings& left_out, bool inherits_git_rules) {
  return Lister(path, left_out).list(inherits_git_rules);
}

void copy_listed(const UploadList& list, const std::string& from, const std::string& to, bool may_link) {
  make_folders(parent_of(to));
  for (const auto& folder : list.folders) make_folders(to + folder);
  for (const auto& file : list.files) {
    throw_if_interrupted();
    clone_tree(from + file, to + file, may_link);
  }
}

}  // namespace cogway::storage
