#include "targets/slurm/batch_scheduler.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "launcher/remote/order.hpp"
#include "targets/cluster/http.hpp"
#include "targets/cluster/network_errors.hpp"

namespace cogway::targets::slurm {
namespace {

using launcher::Ending;
using launcher::Exit;

// Below the usual MaxArraySize of 1001.
constexpr size_t kLargestArray = 500;
// The controller serves a whole cluster, so it is asked less and less often while nothing changes.
constexpr Millis kShortestQueryInterval = 2000;
constexpr Millis kLongestQueryInterval = 60'000;
constexpr Millis kLeavingQueryInterval = 500;
constexpr Millis kShortestLookInterval = 20;
constexpr Millis kLongestLookInterval = 3000;
// For a file that a node has written to show up here. NFS caches a folder for up to a minute.
constexpr Millis kFileDelay = 70'000;
constexpr Millis kLongestSweep = 30'000;

struct Row {
  std::string id;  // Such as 17 or 17_3.
  std::string state;
  std::string reason;

  bool is_waiting() const {
    return state == "PENDING" || state == "CONFIGURING" || state.starts_with("REQUEUE") ||
           state == "RESV_DEL_HOLD";
  }
  bool is_over() const {
    constexpr std::array kEnds{"COMPLETED", "FAILED",        "CANCELLED", "TIMEOUT",  "NODE_FAIL",
                               "PREEMPTED", "OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE", "SPECIAL_EXIT"};
    return state.empty() || std::ranges::count(kEnds, state) > 0;
  }
  // Limits on all of a user's jobs pass. Those on one job do not.
  bool is_hopeless() const {
    return says_any(
        reason, {"PartitionConfig", "PartitionTimeLimit", "BadConstraints", "InvalidAccount", "InvalidQOS",
                 "NotAllowed", "PerJob", "PerNode", "QOSMin", "MaxMemPerLimit", "DependencyNeverSatisfied"});
  }
};

class BatchScheduler final : public Scheduler {
 public:
  BatchScheduler(const store::Home& home, const std::string& run_id)
      : mailbox_(home, run_id), prefix_("cogway-" + run_id.substr(0, 8) + "-") {}

  void start(const std::vector<Followed*>& batch) override {
    std::map<Json, std::vector<Followed*>> alike;
    for (Followed* attempt : batch) alike[attempt->launch].push_back(attempt);
    for (const auto& entry : alike) {
      for (std::span rest(entry.second); !rest.empty();) {
        const std::span part = rest.first(std::min(rest.size(), largest_array_));
        if (submit(part)) rest = rest.subspan(part.size());
      }
    }
  }

  void find(Followed& attempt) override {
    if (!has_queried_ || attempt.was_tried) query();
    if (!row_of(attempt).state.empty() || exists(mailbox_.claim(attempt.token))) return;
    // Should an sbatch still be under way, its job finds the claim taken.
    make_folders(mailbox_.folder);
    if (!attempt.ticket.contains("is_submitted") &&
        try_open(mailbox_.claim(attempt.token), O_WRONLY | O_CREAT | O_EXCL))
      attempt.exit = Exit{.ending = Ending::NeverStarted};
  }

  Millis look(const std::vector<Followed*>& live) override {
    Strings names = list_folder(mailbox_.folder);
    if (names != names_) changed_at_ = now();
    names_ = std::move(names);
    if (live.empty()) return kLongestQueryInterval * 60;
    const Millis quiet = now() - changed_at_;
    const bool is_due = now() - std::max(queried_at_, submitted_at_ - kShortestQueryInterval / 2) >=
                        std::clamp(quiet / 4, kShortestQueryInterval, kLongestQueryInterval);
    if (is_due) query();
    for (Followed* attempt : live) look_at(*attempt);
    return std::clamp(quiet / 40, kShortestLookInterval, kLongestLookInterval);
  }

  void stop(Followed& attempt, bool at_once) override {
    if (now() - queried_at_ > kLeavingQueryInterval || !is_known(attempt)) query();
    const Row row = row_of(attempt);
    changed_at_ = now();
    if (row.is_over()) return;
    // A signal for the launcher alone gives the step its own grace period, rather than the cluster's.
    const bool is_running = row.state == "RUNNING" && exists(mailbox_.claim(attempt.token));
    const Finished done =
        is_running ? run_slurm({"scancel", "--batch", at_once ? "--signal=USR2" : "--signal=USR1", row.id})
                   : run_slurm({"scancel", row.id});
    if (done.status != 0 && !says_any(done.errors, {"Invalid job id", "already complet"}))
      throw Outage("scancel failed: " + complaint_of(done));
  }

  bool clear(Followed& attempt) override {
    // One that was requeued must not start again, and one that was stopped may still write its checkpoint.
    if (attempt.exit->ending != Ending::Succeeded) {
      if (now() - queried_at_ >= kLeavingQueryInterval || !is_known(attempt)) query();
      const Row row = row_of(attempt);
      if (!row.is_over() && canceled_.insert(row.id + row.state).second &&
          (row.is_waiting() || attempt.exit->ending != Ending::Failed))
        run_slurm({"scancel", row.id});
      if (!row.is_over()) return false;
    }
    for (const auto& path :
         {mailbox_.orders(attempt.token), mailbox_.exit(attempt.token), mailbox_.output(attempt.token),
          mailbox_.claim(attempt.token), mailbox_.job(attempt.token)})
      unlink(path.c_str());
    return true;
  }

  void sweep() override {
    for (const Millis deadline = now() + kLongestSweep; now() < deadline; usleep(100'000)) {
      query();
      std::erase_if(rows_, [](const auto& entry) { return entry.second.is_over(); });
      if (rows_.empty()) break;
      for (const auto& [key, row] : rows_) {
        if (row.is_waiting()) run_slurm({"scancel", row.id});
      }
    }
    remove_tree(mailbox_.folder);
  }

 private:
  // Returns false if it is to be tried again in smaller arrays.
  bool submit(std::span<Followed* const> part) {
    const Json launch = part.front()->launch;
    const std::string name = prefix_ + text_of(launch["name"]) + "-" + part.front()->token.substr(0, 8);
    Strings tokens;
    for (Followed* attempt : part) {
      // Before Slurm hears of it, for whoever has to find it again.
      write_file(mailbox_.job(attempt->token),
                 std::format("{}|{}", name, part.size() == 1 ? "N/A" : std::to_string(tokens.size())));
      tokens.push_back(attempt->token);
      attempt->was_tried = true;
    }
    const std::string script = mailbox_.folder + "/script";
    write_file(script, std::format("#!/bin/sh\nset -- {0}\nshift \"${{SLURM_ARRAY_TASK_ID:-0}}\"\nexec {1} "
                                   "{2}/\"$1\".orders 0 >>{2}/\"$1\".output 2>&1\n",
                                   join(tokens, " "), shell_quote(text_of(launch["launcher"])),
                                   shell_quote(mailbox_.folder)));
    Strings command{"sbatch",    "--parsable",         "--job-name=" + name,
                    "--chdir=/", "--output=/dev/null", "--export=ALL"};
    for (const Json& option : launch["options"]) command.push_back(option);
    if (part.size() > 1) command.push_back(std::format("--array=0-{}", part.size() - 1));
    command.push_back(script);
    // Until it has answered, they are as if adopted.
    for (Followed* attempt : part) {
      attempt->launch = nullptr;
      attempt->is_found = false;
    }
    const Finished done = run_slurm(command, {{launcher::kKeyVariable, launch["key"]}});
    const std::string complaint = complaint_of(done);
    if (done.status > 128 ||
        (done.status != 0 && (is_transient_failure(complaint) || contains(complaint, "Connection"))))
      throw Outage("sbatch failed: " + complaint);
    const bool is_full = done.status != 0 && says_any(complaint, {"MaxSubmit", "GrpSubmit", "temporarily"});
    const bool is_too_wide = done.status != 0 && part.size() > 1 && (is_full || contains(complaint, "array"));
    if (is_too_wide) largest_array_ = part.size() / 2;
    for (Followed* attempt : part) {
      attempt->is_found = true;
      keys_.erase(attempt->token);
      if (is_full || is_too_wide) {
        attempt->launch = launch;
        attempt->reason = complaint;
      } else if (done.status != 0) {
        attempt->exit = Exit{.ending = Ending::Unplaced, .detail = "Slurm refused it: " + complaint};
      } else {
        attempt->reason.clear();
        const std::string id(trim(done.output.substr(0, done.output.find(';'))));
        attempt->ticket["job"] =
            part.size() == 1 ? id : std::format("{}_{}", id, std::ranges::find(part, attempt) - part.begin());
        unlisted_.insert(attempt->token);
      }
    }
    changed_at_ = submitted_at_ = now();
    return !is_too_wide;
  }

  // One query for all of the run's jobs. Those that ended stay in the list for some minutes.
  void query() {
    const Finished done = run_slurm({"squeue", "--noheader", "--all", "--array", "--states=all",
                                     std::format("--user={}", getuid()), "--format=%j|%K|%i|%T|%r"});
    if (done.status != 0) throw Outage("squeue failed: " + complaint_of(done));
    rows_.clear();
    rows_by_id_.clear();
    for (const auto& line : split(done.output, '\n')) {
      const Strings fields = split(line, '|');
      if (fields.size() < 4) continue;
      const Row& row = rows_by_id_[fields[2]] = {fields[2], fields[3], fields.size() > 4 ? fields[4] : ""};
      if (line.starts_with(prefix_)) rows_[fields[0] + "|" + fields[1]] = row;
    }
    unlisted_.clear();
    queried_at_ = now();
    has_queried_ = true;
  }

  bool is_known(const Followed& attempt) const { return has_queried_ && !unlisted_.contains(attempt.token); }

  Row row_of(const Followed& attempt) {
    const auto [key, is_new] = keys_.try_emplace(attempt.token);
    if (is_new) key->second = read_file_if_present(mailbox_.job(attempt.token)).value_or("");
    const auto found = rows_.find(key->second);
    if (found != rows_.end()) return found->second;
    // A site's plug-in may rename jobs.
    const auto renamed = rows_by_id_.find(text_at(attempt.ticket, "job"));
    return renamed == rows_by_id_.end() ? Row() : renamed->second;
  }

  void look_at(Followed& attempt) {
    const auto has = [&](const char* ending) {
      return std::ranges::binary_search(names_, attempt.token + ending);
    };
    attempt.has_started = attempt.has_started || has(".claim");
    if (has(".exit")) attempt.exit = launcher::decode_exit(read_file(mailbox_.exit(attempt.token)));
    if (attempt.exit || !is_known(attempt)) return;
    const Row row = row_of(attempt);
    if (row.state == "PENDING" && !attempt.has_started) {
      if (row.reason != "None") attempt.reason = "Slurm says " + row.reason;
      if (row.is_hopeless()) attempt.give_up("it can never start: " + attempt.reason);
    }
    // As after a node's failure. The list must be newer than the start.
    const bool was_requeued = attempt.has_started && row.is_waiting() &&
                              queried_at_ > claimed_at_.try_emplace(attempt.token, now()).first->second;
    if (!row.is_over() && !was_requeued) return;
    // The listing came before the query.
    attempt.exit = launcher::decode_exit(read_file_if_present(mailbox_.exit(attempt.token)).value_or(""));
    const Millis since = over_since_.try_emplace(attempt.token, now()).first->second;
    const bool may_have_written = row.state == "COMPLETED" || (row.state == "FAILED" && attempt.has_started);
    if (!attempt.exit && (!may_have_written || now() - since > kFileDelay)) attempt.exit = lost(attempt, row);
  }

  Exit lost(const Followed& attempt, Row row) const {
    // Without accounting, this fails, and only the reason is missing.
    if (const std::string id = text_at(attempt.ticket, "job");
        row.state.empty() && !id.empty() && find_program("sacct")) {
      const Finished told = run_slurm(
          {"sacct", "--noheader", "--allocations", "--parsable2", "--format=State", "--jobs=" + id});
      // It lags behind the queue.
      if (const Row recorded{.state = told.output.substr(0, told.output.find_first_of(" \n"))};
          recorded.is_over())
        row = recorded;
    }
    if (row.is_waiting())
      return {.ending = Ending::Interrupted, .detail = "Slurm requeued its job: " + row.reason};
    const std::string output = excerpt(join(last_lines(mailbox_.output(attempt.token), 2), " "), 400);
    if (row.state == "OUT_OF_MEMORY")
      return {.detail = "out of memory: Slurm says OUT_OF_MEMORY. Raise its memory request"};
    if (row.state == "FAILED" && !exists(mailbox_.claim(attempt.token)))
      return {.ending = Ending::Unplaced,
              .detail = std::format("its launcher could not start on the node{}. The nodes must see {}, and "
                                    "be of this machine's architecture",
                                    output.empty() ? "" : std::format(" ({})", output), mailbox_.folder)};
    return {.ending = Ending::Interrupted,
            .detail = row.state.empty() ? "its job left Slurm's queue without a word"
                                        : "Slurm ended its job as " + row.state};
  }

  Mailbox mailbox_;
  std::string prefix_;  // Of the names of this run's jobs.
  size_t largest_array_ = kLargestArray;
  std::map<std::string, std::string> keys_;  // NAME|INDEX, by token.
  std::map<std::string, Row> rows_;          // By that.
  std::map<std::string, Row> rows_by_id_;
  std::map<std::string, Millis> claimed_at_;
  std::set<std::string> unlisted_;  // Submitted since the last query.
  std::set<std::string> canceled_;
  std::map<std::string, Millis> over_since_;
  Strings names_;
  bool has_queried_ = false;
  Millis queried_at_ = 0;
  Millis submitted_at_ = 0;
  Millis changed_at_ = now();
};

}  // namespace

Finished run_slurm(const Strings& command, const Environment& more) {
  Environment variables = caller_environment();
  std::erase_if(variables, [](const auto& entry) {
    constexpr std::array kKept{"PATH",
                               "HOME",
                               "USER",
                               "LOGNAME",
                               "LD_LIBRARY_PATH",
                               "KRB5CCNAME",
                               "SLURM_CONF",
                               "SLURM_CONF_SERVER",
                               "SBATCH_ACCOUNT",
                               "SBATCH_PARTITION",
                               "SBATCH_QOS",
                               "SBATCH_RESERVATION",
                               "SBATCH_TIMELIMIT"};
    return std::ranges::count(kKept, entry.first) == 0;
  });
  variables.insert(more.begin(), more.end());
  return run_program(command, variables);
}

std::string complaint_of(const Finished& finished) {
  std::string text = join(split(finished.errors, '\n'), "; ");
  for (const auto* noise : {"sbatch: error: ", "squeue: error: ", "sinfo: error: ",
                            "Batch job submission failed: ", "allocation failure: "})
    text = replace_all(text, noise, "");
  return excerpt(text, 600);
}

std::unique_ptr<Scheduler> make_scheduler(const store::Home& home, const std::string& run_id) {
  return std::make_unique<BatchScheduler>(home, run_id);
}

}  // namespace cogway::targets::slurm
