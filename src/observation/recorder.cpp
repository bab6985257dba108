#include "observation/recorder.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/process.hpp"

namespace cogway::observation {
namespace {

using Type = PathState::Type;

// Importing PyTorch and transformers from an environment of the user's takes about a third of this.
constexpr size_t kMaxEntryCount = 20'000;
constexpr size_t kMaxKeptNameCount = 200'000;

bool is_read(Operation operation) {
  return operation == Operation::Read || operation == Operation::Execute || operation == Operation::Update ||
         operation == Operation::MoveAway || operation == Operation::HardLink;
}

bool is_write(Operation operation) {
  return operation >= Operation::Update;
}

std::string describe_concurrent_change(const std::string& path) {
  return std::format("{} changed while the step ran", excerpt(path, 300));
}

}  // namespace

Recorder::Recorder(const Scope& scope, bool is_inside_container)
    : scope_(scope), path_map_(scope, is_inside_container) {}

void Recorder::record(pid_t thread, Operation operation, const std::string& path) {
  Entry* entry = find_or_add_entry(path, is_write(operation));
  if (entry != nullptr) apply_operation(*entry, operation);
  if (entry != nullptr && path.ends_with(".py")) import_detector_.record_module(path);

  // The step may have created the directory.
  const auto is_directory = [&] {
    return (entry->is_written ? get_path_state(entry->local_path) : entry->initial_state).type ==
           Type::Directory;
  };
  if (operation == Operation::Probe) {
    mark_listed_by_step(import_detector_.record_probe(thread, path));
  } else if (operation == Operation::Read && entry == nullptr) {
    import_detector_.record_listing(thread, path);  // It may be an ignored directory of sys.path.
  } else if (operation != Operation::Read || !is_directory()) {
    mark_listed_by_step(import_detector_.record_other_call(thread));
  } else {
    if (!import_detector_.record_listing(thread, path)) entry->is_listed_by_import_only = false;
    if (!std::exchange(entry->is_listed, true)) {
      entry->initial_names = list_names(entry->local_path, Access::Kind::Listing);
      // A hash cannot be a name, since it is marked with a slash.
      if (name_count_ + entry->initial_names.size() > kMaxKeptNameCount)
        entry->initial_names = Strings(1, "/" + hash_names(entry->initial_names));
      name_count_ += entry->initial_names.size();
    }
  }
  if (entries_.size() > kMaxEntryCount) collapse_entries();
}

void Recorder::record_link(const std::string& link, const std::string& target) {
  if (!path_map_.map_path(link)) path_map_.add_link(link, target);
}

Recorder::Entry* Recorder::find_or_add_entry(const std::string& path, bool is_write) {
  auto mapped = path_map_.map_path(path);
  if (!mapped) return nullptr;
  if (mapped->stored.empty()) {
    reject(std::format("it used {}, in a volume that cannot be seen from this machine", excerpt(path, 300)));
    return nullptr;
  }
  if (const auto tree = find_innermost(trees_, mapped->stored); tree != trees_.end()) {
    tree->second.is_written = tree->second.is_written || is_write;
    return nullptr;
  }
  const auto [found, is_new] = entries_.try_emplace(std::move(mapped->stored));
  Entry& entry = found->second;
  if (!is_new) return &entry;
  entry = {
      .local_path = std::move(mapped->local), .step_path = path, .is_beside_input = mapped->is_beside_input};
  entry.initial_state = get_path_state(entry.local_path);
  // A link to a path such as /gcs/data dangles for everyone but the step.
  if (!scope_.mounts.empty() && entry.initial_state.type == Type::Absent) {
    std::error_code failure;
    const fs::path target = fs::read_symlink(entry.local_path, failure);
    if (!failure && target.is_absolute()) find_or_add_entry(target.lexically_normal(), is_write);
  }
  return &entry;
}

void Recorder::apply_operation(Entry& entry, Operation operation) {
  const bool has_initial_content =
      entry.initial_state.type == Type::File && entry.initial_state.size > 0 && !entry.is_replaced;
  // What it appended to would have been longer in a second run.
  const bool is_own_log = entry.is_written && entry.is_only_appended;
  entry.is_read = entry.is_read || (is_read(operation) && (has_initial_content || is_own_log));
  entry.is_opened = entry.is_opened || is_read(operation);
  entry.is_link_read = entry.is_link_read || operation == Operation::ReadLink;
  entry.has_new_attributes =
      entry.has_new_attributes || operation == Operation::ChangeMode || operation == Operation::HardLink;
  entry.is_executed = entry.is_executed || operation == Operation::Execute;
  if (!is_write(operation)) return;
  if (!entry.is_written) entry.is_temporary = operation == Operation::CreateExclusive;
  entry.is_written = true;
  entry.is_only_appended = entry.is_only_appended && operation == Operation::Append;
  entry.is_moved_here = entry.is_moved_here || operation == Operation::MoveHere;
  entry.is_replaced =
      entry.is_replaced || operation == Operation::Replace || operation == Operation::MoveHere;
}

void Recorder::mark_listed_by_step(const std::string& directory) {
  if (directory.empty()) return;
  if (Entry* entry = find_or_add_entry(directory, false)) entry->is_listed_by_import_only = false;
}

// Replaces the entries below the deepest directory that has a quarter of them.
void Recorder::collapse_entries() {
  std::map<std::string_view, size_t> counts;
  for (const auto& entry : entries_) {
    const std::string_view path = entry.first;
    for (size_t end = path.find('/', 1); end != std::string_view::npos; end = path.find('/', end + 1))
      ++counts[path.substr(0, end)];
  }
  std::string directory;
  for (const auto& [candidate, count] : counts) {
    if (count >= kMaxEntryCount / 4 && candidate.size() > directory.size()) directory = candidate;
  }
  if (directory.empty())
    reject(std::format("it used more than {} files all over the file system", kMaxEntryCount));
  Tree tree;
  std::erase_if(entries_, [&](const auto& item) {
    const auto& [path, entry] = item;
    if (!directory.empty() && !is_inside(path, directory)) return false;
    const size_t suffix_length = std::min(path.size() - directory.size(), entry.local_path.size());
    tree.local_path = entry.local_path.substr(0, entry.local_path.size() - suffix_length);
    tree.is_written = tree.is_written || entry.is_written;
    list_.uses_input_paths = list_.uses_input_paths || entry.is_beside_input;
    return true;
  });
  std::erase_if(trees_, [&](const auto& inner) {
    if (directory.empty() || !is_inside(inner.first, directory)) return false;
    tree.is_written = tree.is_written || inner.second.is_written;
    return true;
  });
  if (!directory.empty()) trees_[directory] = std::move(tree);
}

AccessList Recorder::finish() {
  for (const auto& [path, entry] : entries_) finish_entry(path, entry);
  for (const auto& [path, tree] : trees_) finish_tree(path, tree);
  return std::move(list_);
}

void Recorder::finish_entry(const std::string& path, const Entry& entry) {
  const PathState state = get_path_state(entry.local_path);
  const bool has_same_content = entry.has_new_attributes && state.type == Type::File &&
                                state.size == entry.initial_state.size &&
                                state.modification_time_ns == entry.initial_state.modification_time_ns;
  const bool has_changed = state.signature != entry.initial_state.signature && !has_same_content;
  if (const std::string target = entry.is_link_read ? read_link_target(entry.local_path) : "";
      !target.empty())
    list_.accesses.push_back({Access::Kind::Link, path, {target}});
  if (entry.is_temporary && !has_changed && state.type == Type::Absent) return;
  // Resolving the path of an input or output probes its ancestors, which differ from run to run.
  const auto is_below = [&](const std::string& other) { return is_inside(other, path); };
  if (state.type == Type::Directory && !has_changed && !entry.is_listed &&
      (std::ranges::any_of(scope_.ignored_paths, is_below) ||
       std::ranges::any_of(scope_.input_paths, is_below)))
    return;

  list_.uses_input_paths = list_.uses_input_paths || (entry.is_beside_input && !is_installed_software(path));
  if (has_changed && !entry.is_written) {
    // The step may have moved or removed a directory above it.
    const auto is_moved = [&](const auto& other) {
      return other.second.is_written && other.second.initial_state.type != Type::File &&
             (other.second.is_moved_here || !exists(other.second.local_path)) && is_inside(path, other.first);
    };
    if (entry.is_read || std::ranges::none_of(entries_, is_moved)) {
      reject(describe_concurrent_change(path));
      list_.accesses.push_back({Access::Kind::Path, path, {entry.initial_state.signature}});
    }
    return;
  }
  // `git status` refreshes the file times in the index.
  if (has_changed && entry.is_read && !path.ends_with("/.git/index"))
    reject(std::format("it modified {}, which it had read", excerpt(path, 300)));
  if (entry.is_written && entry.is_only_appended && state.type == Type::File) {
    list_.accesses.push_back(
        {Access::Kind::Appended, path, fingerprinter_.fingerprint_prefix(entry.local_path, state), true});
    return;
  }
  const bool is_written = has_changed || entry.is_replaced;
  // Of a file that it only probed, it may have used the times. Python only compares those with its
  // bytecode's.
  const bool may_digest =
      !is_installed_software(path) && (entry.is_opened || is_written || path.ends_with(".py"));
  list_.accesses.push_back({Access::Kind::Path, path,
                            fingerprinter_.fingerprint_path(entry.local_path, state, may_digest),
                            is_written});
  if (entry.is_executed && state.type == Type::File && !scope_.is_container &&
      find_program(fs::path(path).filename()) == path)
    list_.accesses.push_back({Access::Kind::Program, path});
  if (state.type == Type::Directory && entry.is_moved_here) finish_tree(path, {entry.local_path, true});
  if (state.type == Type::Directory && entry.is_listed && !entry.is_moved_here) finish_listing(path, entry);
}

void Recorder::finish_listing(const std::string& path, const Entry& entry) {
  const bool is_import =
      entry.is_listed_by_import_only &&
      import_detector_.is_confirmed(entry.step_path, entry.step_path == scope_.working_directory);
  const Access::Kind kind = is_import ? Access::Kind::ImportListing : Access::Kind::Listing;
  const Strings names = list_names(entry.local_path, kind);
  list_.accesses.push_back({kind, path, {hash_names(names)}});
  if (entry.initial_names == Strings(1, "/" + hash_names(names))) return;

  Strings changed_names;
  if (is_import) {
    std::ranges::set_difference(names, entry.initial_names, std::back_inserter(changed_names));
  } else {
    std::ranges::set_symmetric_difference(names, entry.initial_names, std::back_inserter(changed_names));
  }
  for (const auto& name : changed_names) {
    const std::string child = (fs::path(path) / name.substr(0, name.find('/'))).string();
    const auto found = entries_.find(child);
    const auto tree = trees_.find(child);
    if ((found == entries_.end() || !found->second.is_written) &&
        (tree == trees_.end() || !tree->second.is_written))
      return reject(describe_concurrent_change("the directory " + path));
  }
}

void Recorder::finish_tree(const std::string& path, const Tree& tree) {
  const auto state = fingerprinter_.scan_tree(tree.local_path, kMaxTreeEntries);
  if (!state) return reject(std::format("{} has more than {} files", excerpt(path, 300), kMaxTreeEntries));
  if (!tree.is_written && state->change_time_ns > start_time_ns_) reject(describe_concurrent_change(path));
  list_.accesses.push_back({Access::Kind::Tree, path, state->fingerprint, tree.is_written});
}

void Recorder::reject(std::string reason) {
  if (list_.uncacheable_reason.empty()) list_.uncacheable_reason = std::move(reason);
}

}  // namespace cogway::observation
