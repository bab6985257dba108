#include "runner/garbage.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "launcher/bucket_mounts.hpp"
#include "python/environments.hpp"
#include "storage/link_graph.hpp"
#include "store/retained_files.hpp"
#include "store/retention.hpp"

namespace cogway::runner {
namespace {

// A run's folder is made just before its row, so a younger one without a row may be starting.
constexpr Millis kStrayAge = 60'000;

Millis modified(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? status.st_mtim.tv_sec * 1000 : 0;
}

// The state directory may be one in which the user has a runs/ or downloads/ too.
bool is_generated_name(std::string_view name) {
  constexpr size_t kMinLength = 16;
  name = name.substr(0, name.find(".gone"));
  return name.size() >= kMinLength && name.find_first_not_of("0123456789abcdef-") == std::string_view::npos;
}

std::string get_real_path(const std::string& path) {
  return storage::trace_path(path).back();
}

// A directory of a run's that outlives the run for as long as something refers to it: a step's outputs,
// checkpoint or retained files, the workspace, or a bucket mount's upload cache.
struct DataDirectory {
  std::string path;
  int64_t run = 0;
  int64_t step = 0;  // Set for outputs.
  int64_t bytes = 0;
  size_t reference_count = 0;
  bool is_external = false;  // Not gc's to delete.
  bool is_freed = false;
};

class GarbageCollector {
 public:
  GarbageCollector(StateStore& state, const GarbageRules& rules)
      : home_(state.home), database_(state.database), rules_(rules), links_(home_.root()) {}

  GarbageReport collect() {
    for (const auto& reference : rules_.keep) kept_.insert(store::find_run(database_, reference).number);
    for (const auto& root : rules_.roots) named_roots_.push_back(get_real_path(root));
    // Sizes and links take long to read, so they are cached before the store is locked.
    read_references();
    database_.begin();
    read_references();
    choose_runs();
    if (!rules_.is_dry_run) remove_runs();
    database_.roll_back();
    collect_environments();
    collect_downloads();
    return std::move(report_);
  }

 private:
  using References = std::set<DataDirectory*>;

  int64_t get_size(const std::string& path) {
    const auto [entry, is_new] = sizes_.try_emplace(path);
    return is_new ? entry->second = disk_usage(path) : entry->second;
  }

  void read_references() {
    retention_ = store::read_retention(database_);
    directories_.clear();
    run_directories_.clear();
    results_.clear();
    references_.clear();
    report_ = {};
    for (const auto& run : retention_.runs) add_directories(run);

    for (const auto& run : retention_.runs) {
      if (run.is_removed) continue;
      std::set<std::string> paths;
      for (const DataDirectory* directory : run_directories_[run.number])
        links_.add_reachable(directory->path, paths);
      add_results(run.uses, paths);
      for (const auto& path : run.paths) add_named_path(path, paths);
      references_[run.number] = add_references(paths);
    }
    std::set<std::string> permanent_paths;
    add_results(retention_.models, permanent_paths);
    for (const auto& path : retention_.model_paths) links_.add_reachable(path, permanent_paths);
    for (const auto& [path, directory] : directories_) {
      if (directory.is_external) links_.add_reachable(path, permanent_paths);
    }
    for (const auto& run : retention_.runs) {
      for (const auto& cache : find_pending_uploads(run.id)) permanent_paths.insert(get_real_path(cache));
    }
    add_references(permanent_paths);
  }

  void add_directories(const store::RetainedRun& run) {
    const auto add = [&](const std::string& path, int64_t step) -> DataDirectory& {
      const std::string parent = parent_of(path);
      std::string& real_parent = real_parents_[parent];
      if (real_parent.empty()) real_parent = get_real_path(parent);
      DataDirectory& directory = directories_[real_parent + path.substr(parent.size())];
      directory = {.path = path, .run = run.number, .step = step};
      run_directories_[run.number].push_back(&directory);
      return directory;
    };
    for (const auto& [step, path] : run.results) {
      DataDirectory& directory = *(results_[step] = &add(path, step));
      const auto is_under = [&](const std::string& root) { return is_inside(get_real_path(path), root); };
      directory.is_external = parent_of(parent_of(path)) != home_.artifacts() &&
                              std::ranges::none_of(named_roots_, is_under) && exists(path);
      if (!directory.is_external) report_.kept_bytes += directory.bytes = get_size(path);
    }
    Strings paths;
    if (exists(home_.workspace(run.id))) paths.push_back(home_.workspace(run.id));
    for (const auto& parent :
         {home_.checkpoints(run.id), store::get_retained_files_root(home_, run.id), home_.uploads(run.id)}) {
      for (const auto& name : list_folder(parent)) paths.push_back(parent + "/" + name);
    }
    int64_t& other_bytes = other_bytes_[run.number] = get_size(home_.run(run.id));
    report_.kept_bytes += other_bytes;
    for (const auto& path : paths) other_bytes -= add(path, 0).bytes = get_size(path);
    other_bytes = std::max<int64_t>(other_bytes, 0);
  }

  Strings find_pending_uploads(const std::string& run_id) const {
    Strings caches;
    for (const auto& name : list_folder(home_.uploads(run_id))) {
      if (std::string cache = home_.uploads(run_id) + "/" + name; launcher::has_pending_uploads(cache))
        caches.push_back(std::move(cache));
    }
    return caches;
  }

  void add_results(const std::set<int64_t>& steps, std::set<std::string>& paths) {
    for (const int64_t step : steps) {
      if (const auto result = results_.find(step); result != results_.end())
        links_.add_reachable(result->second->path, paths);
    }
  }

  // A parameter may name a dataset of any size, so only the run's own kind of directory is scanned.
  void add_named_path(const std::string& path, std::set<std::string>& paths) {
    for (const auto& real_path :
         find_directory(path) != nullptr ? Strings{path} : storage::trace_path(path)) {
      if (const DataDirectory* directory = find_directory(real_path); directory != nullptr)
        links_.add_reachable(directory->path, paths);
    }
  }

  DataDirectory* find_directory(std::string path) {
    for (; path.size() > 1; path = parent_of(path)) {
      if (const auto found = directories_.find(path); found != directories_.end()) return &found->second;
    }
    return nullptr;
  }

  References add_references(const std::set<std::string>& real_paths) {
    References references;
    for (const auto& path : real_paths) {
      if (DataDirectory* directory = find_directory(path)) {
        references.insert(directory);
      } else if (!is_inside(home_.root(), path)) {
        for (auto inner = directories_.lower_bound(path + "/");
             inner != directories_.end() && is_inside(inner->first, path); ++inner)
          references.insert(&inner->second);
      }
    }
    for (DataDirectory* directory : references) ++directory->reference_count;
    return references;
  }

  void choose_runs() {
    for (const auto& run : retention_.runs) {
      const bool is_old = rules_.older_than && now() - run.ended >= *rules_.older_than;
      const bool is_too_much = rules_.max_bytes && report_.kept_bytes > *rules_.max_bytes;
      if (!run.is_removed && (!(is_old || is_too_much) || run.is_live || kept_.contains(run.number)))
        continue;

      if (home_.is_driven(run.id)) continue;
      const int64_t bytes = drop(run);
      report_.kept_bytes -= bytes;
      if (!run.is_removed || bytes > 0) report_.removals.push_back({"run", run.id, run.name, bytes});
      note_pending_uploads(run.id);
    }
    if (rules_.max_bytes && report_.kept_bytes > *rules_.max_bytes) {
      report_.notes.emplace_back(
          "what remains is used by runs that are live or kept, or by registered models");
    }
    std::set<std::string> external_roots;
    for (const auto& [path, directory] : directories_) {
      if (directory.is_external && dropped_.contains(directory.run))
        external_roots.insert(parent_of(parent_of(path)));
    }
    for (const auto& root : external_roots) {
      report_.notes.push_back(
          std::format("the outputs of removed runs under {} are kept. `cogway gc --root {}` deletes them",
                      root, shell_quote(root)));
    }
  }

  void note_pending_uploads(const std::string& run_id) {
    for (const auto& cache : find_pending_uploads(run_id)) {
      report_.notes.push_back(std::format(
          "{0}/vfs is kept: it has files that never reached their bucket. Upload them, then delete {0}",
          cache));
    }
  }

  // Returns the bytes that this frees, which may be those of a run dropped earlier.
  int64_t drop(const store::RetainedRun& run) {
    dropped_.insert(run.number);
    int64_t bytes = run.is_removed ? 0 : other_bytes_[run.number];
    const auto free_if_unused = [&](DataDirectory& directory) {
      if (directory.reference_count > 0 || directory.is_external || !dropped_.contains(directory.run)) return;
      if (!std::exchange(directory.is_freed, true)) bytes += directory.bytes;
    };
    for (DataDirectory* directory : references_[run.number]) {
      --directory->reference_count;
      free_if_unused(*directory);
    }
    for (DataDirectory* directory : run_directories_[run.number]) free_if_unused(*directory);
    return bytes;
  }

  // No record may point at a missing file, and no file may be forgotten. So the runs are hidden first,
  // then their files go, then their rows; the next gc finishes what a crash has left.
  void remove_runs() {
    std::set<int64_t> freed_steps;
    for (const auto& [step, directory] : results_) {
      if (directory->is_freed) freed_steps.insert(step);
    }
    for (const auto& run : retention_.runs) {
      if (dropped_.contains(run.number)) store::hide_run(database_, run.number, freed_steps);
    }
    store::drop_unkept_results(database_);
    database_.commit(true);
    for (const auto& run : retention_.runs) {
      if (dropped_.contains(run.number)) remove_files_and_rows(run);
    }
    store::prune_pipelines_and_digests(database_);
    database_.commit();
    std::set<std::string> known;
    for (const auto& run : retention_.runs) known.insert(run.id);
    for (const auto& id : list_folder(home_.runs())) {
      if (known.contains(id) || !is_generated_name(id) || home_.is_driven(id)) continue;
      note_pending_uploads(id);
      if (get_wall_time() - modified(home_.run(id)) > kStrayAge && find_pending_uploads(id).empty())
        remove_tree(home_.run(id));
    }
  }

  void remove_files_and_rows(const store::RetainedRun& run) {
    std::set<int64_t> remaining_steps;
    std::set<std::string> logs;
    bool has_remaining_directory = false;
    for (const DataDirectory* directory : run_directories_[run.number]) {
      if (directory->is_freed && remove_tree(directory->path)) {
        if (directory->step != 0) rmdir(parent_of(directory->path).c_str());
        continue;
      }
      if (directory->is_freed) report_.notes.push_back("cannot remove all of " + directory->path);
      has_remaining_directory = true;
      if (directory->step == 0) continue;
      remaining_steps.insert(directory->step);
      for (const auto& attempt : store::attempts_of(database_, directory->step))
        logs.insert(home_.log(run.id, attempt.token));
    }
    if (!has_remaining_directory) remove_tree(home_.run(run.id));
    for (const auto& name : list_folder(home_.attempts(run.id))) {
      if (!logs.contains(home_.attempts(run.id) + "/" + name))
        remove_tree(home_.attempts(run.id) + "/" + name);
    }
    for (const auto& folder : {home_.scratch(run.id), home_.snapshots(run.id)}) remove_tree(folder);
    store::delete_steps(database_, run.number, remaining_steps);
    if (!has_remaining_directory) store::delete_run(database_, run.number);
    database_.commit();
  }

  // Whether an output or a model that remains links into `directory`.
  bool is_link_target(const std::string& directory) {
    if (!remaining_paths_) {
      std::set<std::string>& paths = remaining_paths_.emplace();
      for (const auto& [step, result] : results_) {
        if (!result->is_freed) links_.add_reachable(result->path, paths);
      }
      for (const auto& path : retention_.model_paths) links_.add_reachable(path, paths);
    }
    const std::string real_path = get_real_path(directory);
    const auto inner = remaining_paths_->lower_bound(real_path + "/");
    return remaining_paths_->contains(real_path) ||
           (inner != remaining_paths_->end() && is_inside(*inner, real_path));
  }

  // They can be fetched again, so they only get the room that the runs leave, the last used first.
  void collect_downloads() {
    if (std::ranges::any_of(retention_.runs, &store::RetainedRun::is_live)) return;
    std::multimap<Millis, std::string> by_age;
    for (const auto& name : list_folder(home_.downloads())) {
      if (is_generated_name(name))
        by_age.emplace(get_wall_time() - modified(home_.downloads() + "/" + name), name);
    }
    for (const auto& [age, name] : by_age) {
      const std::string folder = home_.downloads() + "/" + name;
      const int64_t bytes = disk_usage(folder);
      const bool is_within_limits = age < rules_.older_than.value_or(INT64_MAX) &&
                                    report_.kept_bytes + bytes <= rules_.max_bytes.value_or(INT64_MAX);
      if ((is_within_limits && !name.ends_with(".gone")) || is_link_target(folder)) {
        report_.kept_bytes += bytes;
        continue;
      }
      report_.removals.push_back({"download", name, "copy from a bucket", bytes});
      // Under another name first, so that a part of it is never taken for the whole.
      if (!rules_.is_dry_run && rename(folder.c_str(), (folder + ".gone").c_str()) == 0)
        remove_tree(folder + ".gone");
    }
  }

  void collect_environments() {
    if (!rules_.older_than && !rules_.all_environments) return;
    const Fd lock = open_file(python::use_lock_of(home_), O_RDWR | O_CREAT);
    // An abandoned run holds no lock, but its steps may still be running in one.
    const bool has_live_run = std::ranges::any_of(retention_.runs, &store::RetainedRun::is_live);
    if (has_live_run || !try_lock(lock)) {
      report_.notes.emplace_back("Python environments are kept while a run is live");
      return;
    }
    // A run that stays would otherwise be resumed, or compared, with newly resolved packages.
    std::set<std::string> needed;
    for (const auto& run : retention_.runs) {
      if (!dropped_.contains(run.number) && !rules_.all_environments)
        needed.insert(run.packages.begin(), run.packages.end());
    }
    for (const auto& name : list_folder(home_.environments())) {
      const std::string folder = home_.environments() + "/" + name;
      const bool is_old = rules_.all_environments || get_wall_time() - modified(python::marker_of(folder)) >=
                                                         rules_.older_than.value_or(0);
      if (!is_folder(folder) || !is_generated_name(name) || !is_old ||
          needed.contains("#" + python::digest_of_environment(folder)) || is_link_target(folder))
        continue;
      report_.removals.push_back({"environment", name, "Python environment", disk_usage(folder)});
      if (rules_.is_dry_run) continue;
      for (const auto& path : {python::marker_of(folder), folder, folder + ".lock"}) remove_tree(path);
    }
  }

  const store::Home& home_;
  store::Database& database_;
  const GarbageRules& rules_;
  GarbageReport report_;
  store::Retention retention_;
  std::set<int64_t> kept_;     // Runs.
  std::set<int64_t> dropped_;  // Runs.
  Strings named_roots_;
  storage::LinkGraph links_;
  std::map<std::string, int64_t> sizes_;
  std::map<std::string, std::string> real_parents_;
  std::map<std::string, DataDirectory> directories_;  // By real path.
  std::map<int64_t, DataDirectory*> results_;         // By step.
  // These three are by run.
  std::map<int64_t, std::vector<DataDirectory*>> run_directories_;
  std::map<int64_t, References> references_;
  std::map<int64_t, int64_t> other_bytes_;  // Logs, records and the like.
  std::optional<std::set<std::string>> remaining_paths_;
};

}  // namespace

GarbageReport collect_garbage(StateStore& state, const GarbageRules& rules) {
  return GarbageCollector(state, rules).collect();
}

}  // namespace cogway::runner
