#include "launcher/attempt.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "launcher/attempt_observer.hpp"
#include "launcher/bucket_mounts.hpp"
#include "launcher/diagnosis.hpp"
#include "launcher/guard.hpp"
#include "launcher/outputs.hpp"
#include "launcher/retained_files.hpp"
#include "launcher/transfers.hpp"
#include "plan/artifact.hpp"
#include "storage/content.hpp"
#include "storage/sibling_files.hpp"

namespace cogway::launcher {
namespace {

class Attempt {
 public:
  Attempt(const Request& request, Supervisor& supervisor, Log& log)
      : request_(request), supervisor_(supervisor), log_(log), transfers_(request, supervisor, log) {}

  Exit run() {
    Exit exit;
    try {
      stage();
      if (!request_.observation.scopes.empty()) observer_.emplace(request_);
      exit = work();
    } catch (const Stopped&) {
      exit = supervisor_.stop().value_or(exit);
    } catch (const std::exception& error) {
      exit.detail = error.what();
    }
    if (observer_) add_accesses(exit);
    const std::string problem = unmount_buckets(request_, supervisor_, log_);
    if (!problem.empty() && exit.ending == Ending::Succeeded)
      exit = supervisor_.stop().value_or(Exit{.detail = problem});
    report_dropped_changes();
    prune_retained_files(request_, log_);
    return exit;
  }

 private:
  void stage() {
    const Staging& staging = request_.staging;
    if (!request_.output_folder.empty())
      remove_tree(request_.output_folder);  // What an earlier attempt left half done.
    transfers_.clear_publication();
    for (const auto& folder : staging.private_folders) make_folders(folder, 0700);
    for (const auto& folder : staging.folders) make_folders(folder);
    for (const auto& download : staging.downloads) transfers_.download(download);
    for (const auto& [from, to, keeps_links] : staging.copies) {
      make_folders(parent_of(to));
      keeps_links ? clone_tree(fs::canonical(from), to) : copy_tree(from, to);
    }
    for (const auto& [path, content] : staging.files) {
      make_folders(parent_of(path));
      write_file(path, content);
    }
    for (const auto& [path, target] : staging.links) {
      make_folders(parent_of(path));
      fs::create_symlink(target, path);
    }
    for (const auto& path : staging.executables)
      fs::permissions(path, fs::perms::owner_exec | fs::perms::group_exec | fs::perms::others_exec,
                      fs::perm_options::add);
    mount_buckets(request_, supervisor_);
  }

  Supervised run_processes() {
    const Millis deadline = request_.time_limit > 0 ? now() + request_.time_limit : 0;
    const AttemptObserver* observer = observer_ ? &*observer_ : nullptr;
    std::vector<const Process*> together;
    for (const auto& process : request_.processes) {
      if (process.role != plan::Role::Before) {
        together.push_back(&process);
      } else if (Supervised end = supervisor_.run({&process}, deadline, observer);
                 end.stop || end.status != 0) {
        return end;
      }
    }
    return supervisor_.run(together, deadline, observer);
  }

  Exit work() {
    const Diagnosis diagnosis;
    const Supervised end = run_processes();
    // An engine removes a container itself, unless its client failed or was killed.
    if (end.status >= kEngineFailed || end.stop || request_.processes.size() > 1) remove_containers();
    if (end.stop) return *end.stop;
    log_.close();
    if (!request_.stop_marker.empty() && exists(request_.stop_marker))
      return {.ending = Ending::Interrupted, .detail = "its container was stopped"};
    if (end.status != 0) {
      const bool asks_for_restart = std::ranges::count(request_.restart_codes, end.status) > 0;
      return {.ending = asks_for_restart ? Ending::Interrupted : Ending::Failed,
              .detail = diagnosis.explain(end.status, request_, log_) +
                        (end.name.empty() ? "" : " in " + end.name)};
    }
    Json outputs = collect_outputs(request_);
    add_sibling_digest(outputs);
    transfers_.publish(outputs);
    return {.ending = Ending::Succeeded, .outputs = std::move(outputs)};
  }

  void add_sibling_digest(Json& outputs) const {
    // Only the artifacts themselves go to a bucket.
    if (!request_.publication.uri.empty()) return;
    const std::string digest = storage::digest_sibling_files(
        request_.output_folder, outputs, [](const std::string& path) { return storage::seal(path).digest; });
    for (Json& value : outputs) {
      if (digest.empty() || !plan::holds_artifacts(value)) continue;
      for (Json& artifact : value) artifact[storage::kSiblingDigestKey] = digest;
    }
  }

  void add_accesses(Exit& exit) {
    observation::AccessList list;
    try {
      list = observer_->finish(exit.ending == Ending::Succeeded);
    } catch (const std::exception& error) {
      list.uncacheable_reason = std::format("its file accesses could not be recorded: {}", error.what());
    }
    if (list.must_run_unobserved && !supervisor_.stop()) {
      exit = {.ending = Ending::Interrupted,
              .detail = "it uses a setuid program or an interval timer, so it restarts unobserved"};
    } else if (exit.ending == Ending::Succeeded) {
      exit.accesses = serialize_access_list(list);
    }
  }

  void remove_containers() const {
    const auto container = std::ranges::find_if(request_.processes, &Process::is_container);
    for (const auto& command : request_.traces.remove_containers)
      run_program(command, container->environment);
  }

  void report_dropped_changes() {
    for (const auto& process : request_.processes) {
      for (size_t i = 0; i < process.guard.covers.size(); ++i) {
        const Cover& cover = process.guard.covers[i];
        if (cover.source != cover.view || list_folder(changes_of(process.guard, i)).empty()) continue;
        log_.say(
            std::format("what the step changed under {} was for itself only, and is dropped", cover.source));
      }
    }
  }

  const Request& request_;
  Supervisor& supervisor_;
  Log& log_;
  Transfers transfers_;
  std::optional<AttemptObserver> observer_;
};

}  // namespace

Exit run_attempt(const Request& request, Supervisor& supervisor, Log& log) {
  return Attempt(request, supervisor, log).run();
}

}  // namespace cogway::launcher
