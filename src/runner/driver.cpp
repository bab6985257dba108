#include "runner/driver.hpp"

#include <algorithm>
#include <deque>
#include <map>

#include "base/files.hpp"
#include "base/hash.hpp"
#include "launcher/diagnosis.hpp"
#include "runner/admission.hpp"
#include "runner/attempt_rules.hpp"
#include "runner/conclusion.hpp"
#include "runner/leases.hpp"
#include "runner/slots.hpp"
#include "store/leases.hpp"

namespace cogway::runner {
namespace {

using launcher::Ending;
using launcher::Exit;
using plan::State;
using store::Step;

// How far past steps that wait for resources the driver looks for ones that can start.
constexpr size_t kMostWaiting = 256;
// After this many steps in a row, other processes get the store and finished steps get a look.
constexpr size_t kMostAdmissionsAtOnce = 500;
constexpr Millis kOtherRunsInterval = 200;
// The result of an attempt that took longer is made safe from a power cut at once.
constexpr Millis kShortestFlushedAttempt = 1000;
constexpr size_t kTokenDigits = 16;

// A step that has been admitted or adopted, and has not ended.
struct Active : Admitted {
  Millis attempt_started = 0;
  Strings gpus;
  Slots::Kind slot = Slots::Kind::Here;
  bool is_dismissed = false;  // The steps that it served have ended.
  Millis waits_until = 0;     // For resources; 0 for ever.
  // An adopted step has no job until the engine comes to it. If it ends before that, this keeps the news.
  std::optional<Exit> unclaimed_exit;
  // What takes the place of an outdated step, once that has let go of its checkpoint and GPUs.
  std::optional<plan::Call> successor;
};

// A cluster shares out its own resources.
bool needs_lease(const plan::Job& job) {
  return !job.is_elsewhere && !job.resources.is_empty();
}

class Driver {
 public:
  explicit Driver(Context& context)
      : context_(context),
        database_(context.database),
        target_(context.target),
        engine_(context.plan, context.facts, plan::values_from(context.run.parameters)),
        admission_(context),
        cancels_before_(context.start != Start::Fresh && store::is_canceling(database_, context.run) ? 1
                                                                                                     : 0) {}

  void run() {
    if (context_.start != Start::Fresh) adopt_running_steps();
    while (true) {
      heed_cancel();
      wake_sleepers();
      start_waiting();
      const bool has_more = pull_steps() || std::exchange(has_reused_, false);
      if (dismiss_servants()) continue;
      if (engine_.result()) drop_unclaimed();
      if (engine_.result() && active_.empty()) break;
      database_.commit(std::exchange(must_flush_, false));
      const auto timeout = longest_wait();
      const auto ended =
          refused_.empty() ? target_.wait(has_more ? 0 : timeout) : std::exchange(refused_, {});
      heed_cancel();
      for (const auto& [token, reason] : target_.take_waiting()) {
        if (running_.contains(token))
          explain_wait(active_.at(running_[token]), reason.empty() ? "" : "waiting: " + reason);
      }
      for (const auto& [token, exit] : ended) on_exit(token, exit);
    }
    if (!stop_) admission_.retire_unvisited();
    // Should this process die in between, the run is still there to be resumed, and tidied.
    database_.commit();
    target_.finish();
    conclude_run(context_, engine_.result().value(), stop_);
    database_.commit(must_flush_);
  }

 private:
  Millis now() const { return context_.world.now(); }
  bool is_stopping() const { return stop_.has_value(); }

  void adopt_running_steps() {
    store::drop_waiting_leases(database_, context_.run.id);
    database_.commit();
    for (auto& step : store::steps_in(database_, context_.run.number, State::Running)) {
      if (step.attempt.empty()) continue;
      const store::Attempt attempt = store::attempts_of(database_, step.id).back();
      Active& active = active_[step.id];
      active.step = std::move(step);
      active.attempt_started = attempt.started;
      active.gpus = split(attempt.gpus, ',');
      ++unclaimed_;
      target_.adopt(attempt.token);
      mark_running(active, target_.is_elsewhere(attempt.token));
      if (!context_.plan.has_step(active.step.path)) target_.cancel(attempt.token, false);
      context_.observer.step_changed(active.step, true);
    }
  }

  // Returns whether it stopped only to let other things happen.
  bool pull_steps() {
    for (size_t count = 0; count < kMostAdmissionsAtOnce; ++count) {
      const bool has_room = waiting_.size() < kMostWaiting && (slots_.has_any_room() || unclaimed_ > 0);
      if (!has_room && !is_stopping()) return false;
      const auto call = engine_.next();
      for (const auto& notice : engine_.take_notices()) {
        // A step from before a resume may keep its state. One that has not ended is no news.
        const Step step = admission_.record(notice);
        if (plan::is_final(step.state)) context_.observer.step_changed(step, step.state != notice.state);
      }
      if (!call) return false;
      admit(*call);
      heed_cancel();
      start_waiting();
    }
    return true;
  }

  void admit(const plan::Call& call) {
    Admitted admitted;
    try {
      admitted = admission_.admit(call);
    } catch (const Interrupted&) {
      engine_.finish(call.path, {.state = State::Canceled});
      return;
    }
    const int64_t id = admitted.step.id;
    if (plan::is_final(admitted.step.state)) {
      report_end(admitted.step, admitted.is_old);
    } else if (admitted.step.state == State::Running) {
      claim(active_.at(id), std::move(admitted), call);
    } else {
      static_cast<Admitted&>(active_[id]) = std::move(admitted);
      queue(active_[id]);
    }
  }

  void claim(Active& active, Admitted admitted, const plan::Call& call) {
    --unclaimed_;
    if (admitted.is_outdated) {
      context_.observer.say(call.path + " has changed, so its earlier form is stopped");
      active.successor = call;
      target_.cancel(active.step.attempt, false);
    } else {
      static_cast<Admitted&>(active) = std::move(admitted);
    }
    if (const auto exit = std::exchange(active.unclaimed_exit, std::nullopt)) settle(active, *exit);
  }

  // Adopted steps that the finished engine never came to.
  void drop_unclaimed() {
    for (const int64_t id : active_ids()) {
      Active& active = active_.at(id);
      if (active.unclaimed_exit) {
        settle(active, *active.unclaimed_exit);
      } else if (!std::exchange(active.is_outdated, true) && !is_stopping()) {
        target_.cancel(active.step.attempt, false);
      }
    }
  }

  void queue(Active& active) {
    if (is_stopping()) {
      end_pending(active, State::Canceled, stop_->reason);
    } else if (active.step.not_before > now()) {
      sleepers_.emplace(active.step.not_before, active.step.id);
    } else {
      waiting_.push_back(active.step.id);
      const Millis limit = active.job.value().longest_wait;
      active.waits_until = limit > 0 ? now() + limit : 0;
      if (const plan::Job& job = active.job.value(); needs_lease(job))
        store::queue_lease(database_,
                           {.step = active.step.id, .run = context_.run.id, .request = job.resources});
    }
  }

  // Returns whether a step has ended by it.
  bool dismiss_servants() {
    for (auto& [path, delay] : engine_.take_dismissals()) dismissals_.emplace(now() + delay, std::move(path));
    while (!dismissals_.empty() && dismissals_.begin()->first <= now()) {
      const std::string path = dismissals_.extract(dismissals_.begin()).mapped();
      const auto found =
          std::ranges::find(active_, path, [](const auto& entry) { return entry.second.step.path; });
      if (found == active_.end()) continue;
      Active& active = found->second;
      active.is_dismissed = true;
      if (active.step.state == State::Pending) {
        end_pending(active, State::Succeeded, kDismissed);
        return true;
      }
      target_.cancel(active.step.attempt, false);
    }
    return false;
  }

  void wake_sleepers() {
    while (!sleepers_.empty() && sleepers_.begin()->first <= now())
      queue(active_.at(sleepers_.extract(sleepers_.begin()).mapped()));
  }

  void start_waiting() {
    std::map<int64_t, const plan::Job*> requests;
    for (const int64_t id : waiting_) {
      if (const plan::Job& job = active_.at(id).job.value(); needs_lease(job)) requests[id] = &job;
    }
    LeaseRound round = requests.empty() ? LeaseRound() : decide_leases(context_, requests);
    watches_other_runs_ = round.has_other_runs;
    std::vector<int64_t> started;
    std::vector<int64_t> overdue;
    std::vector<int64_t> reused;
    std::vector<int64_t> duplicates;
    std::erase_if(waiting_, [&](int64_t id) {
      Active& active = active_.at(id);
      auto& answer = round.answers[id];
      if (!answer.waits_for.empty()) {
        explain_wait(active, "waiting for " + answer.waits_for);
        if (active.waits_until > 0 && now() >= active.waits_until) overdue.push_back(id);
        return false;
      }
      if (!slots_.has_room(Slots::kind_of(active.job.value().is_elsewhere, !answer.gpu_ids.empty())))
        return false;
      if (const auto sharing = share_execution(active); sharing != Admission::Sharing::None) {
        (sharing == Admission::Sharing::Reused ? reused : duplicates).push_back(id);
        return true;
      }
      record_attempt(active, std::move(answer.gpu_ids));
      started.push_back(id);
      return true;
    });
    for (const int64_t id : duplicates) {
      explain_wait(active_.at(id), "waiting for another run, which is executing the same step");
      store::drop_lease(database_, id);
      sleepers_.emplace(now() + kOtherRunsInterval, id);
    }
    for (const int64_t id : reused) {
      store::drop_lease(database_, id);
      report_end(active_.extract(id).mapped().step, false);
      has_reused_ = true;
    }
    for (const int64_t id : overdue) give_up_waiting(active_.at(id));
    if (started.empty()) return;
    database_.commit();
    for (const int64_t id : started) submit(active_.at(id));
  }

  Admission::Sharing share_execution(Active& active) {
    try {
      return admission_.share_execution(active);
    } catch (const Error&) {
      return Admission::Sharing::None;
    } catch (const Interrupted&) {
      return Admission::Sharing::Waiting;  // The cancel ends it.
    }
  }

  void give_up_waiting(Active& active) {
    const std::string waited = format_duration(active.job.value().longest_wait);
    if (!target_.move_on(active.job.value(), false)) {
      end_pending(active, State::Failed,
                  std::format("after its limit of {}, it was still {}", waited, active.step.detail));
      return;
    }
    std::erase(waiting_, active.step.id);
    store::drop_lease(database_, active.step.id);
    sleepers_.emplace(now(), active.step.id);
  }

  void explain_wait(Active& active, std::string reason) {
    if (active.step.detail == reason) return;
    active.step.detail = std::move(reason);
    save(database_, active.step);
    context_.observer.step_changed(active.step, false);
  }

  void record_attempt(Active& active, Strings gpus) {
    Step& step = active.step;
    const plan::Job& job = active.job.value();
    active.gpus = std::move(gpus);
    // Only their number is known of a cluster's.
    while (job.is_elsewhere && std::ssize(active.gpus) < job.resources.gpus.count)
      active.gpus.push_back(std::to_string(active.gpus.size()));
    active.attempt_started = now();
    step.state = State::Running;
    step.detail.clear();
    step.attempt = random_hex(kTokenDigits);
    if (step.attempts++ == 0) step.started = active.attempt_started;
    save(database_, step);
    store::add_attempt(database_, step,
                       {.number = step.attempts,
                        .token = step.attempt,
                        .gpus = join(active.gpus, ","),
                        .started = active.attempt_started});
    if (needs_lease(job)) store::grant_lease(database_, step.id, step.attempt, active.gpus);
    mark_running(active, job.is_elsewhere);
  }

  void mark_running(Active& active, bool is_elsewhere) {
    running_[active.step.attempt] = active.step.id;
    slots_.take(active.slot = Slots::kind_of(is_elsewhere, !active.gpus.empty()));
  }

  void submit(Active& active) {
    const Step& step = active.step;
    context_.observer.step_changed(step, false);
    try {
      target_.submit(active.job.value(), {step.attempt, step.attempts, step.failures, step.folder, "",
                                          active.gpus, context_.run.deadline});
      return;
    } catch (const Error& error) {
      active.job.value().retry.retries = 0;  // It would be refused again.
      refused_.push_back({step.attempt, {.detail = error.what(), .ended = now()}});
    } catch (const Interrupted&) {
      refused_.push_back({step.attempt, {.ending = Ending::NeverStarted, .ended = now()}});
    }
  }

  void on_exit(const std::string& token, Exit exit) {
    Active& active = active_.at(running_.extract(token).mapped());
    admission_.notify_attempt_ended();
    if (launcher::ran_out_of_space(exit)) {
      // Its partial outputs may hold the room that recording the failure needs.
      remove_tree(active.step.folder);
      // The full disk may have stopped the earlier driver too, and one resume must do for both.
      if (exit.ended < began_) exit.ending = Ending::Interrupted;
    }
    if (active.is_dismissed && exit.ending != Ending::Succeeded && exit.ending != Ending::NeverStarted)
      exit = {.ending = Ending::Succeeded, .detail = kDismissed, .ended = exit.ended};
    slots_.give_back(active.slot);
    if (!active.job || !active.job->resources.is_empty() || active.is_old)
      store::drop_lease(database_, active.step.id);
    if (active.job || active.successor) {
      settle(active, exit);
    } else {
      active.unclaimed_exit = exit;
    }
  }

  void settle(Active& active, Exit exit) {
    Step& step = active.step;
    const bool lacks_room = exit.ending == Ending::Unplaced || exit.ending == Ending::Interrupted;
    if (lacks_room && active.job && !is_stopping() &&
        target_.move_on(*active.job, exit.ending == Ending::Unplaced)) {
      exit.ending = Ending::Interrupted;
      exit.detail += "; next is " + active.job->target;
    }
    const Step before{.id = step.id, .attempts = step.attempts};
    apply_exit(step, exit, active.job ? active.job->retry : plan::RetryPolicy(), active.attempt_started,
               active.job && !is_stopping());
    // First, since it may commit: the attempt must not be seen to have ended while its step still runs.
    if (step.state == State::Succeeded && active.job) {
      admission_.record_success(active, exit.accesses);
    } else {
      if (active.successor && step.state == State::Failed) step.state = State::Canceled;
      save(database_, step);
    }
    if (exit.ending == Ending::NeverStarted) {
      store::forget_attempt(database_, before);
    } else {
      store::end_attempt(database_, before, name_of(exit.ending), exit.detail, exit.ended);
    }
    must_flush_ = must_flush_ || exit.ended - active.attempt_started >= kShortestFlushedAttempt;

    if (step.state == State::Pending) {
      if (exit.ending != Ending::NeverStarted) context_.observer.step_changed(step, false);
      queue(active);
      return;
    }
    const Active ended = std::move(active_.extract(step.id).mapped());
    if (ended.job) {
      report_end(ended.step, false);
      return;
    }
    context_.observer.step_changed(ended.step, false);
    if (ended.successor) admit(*ended.successor);
  }

  void end_pending(Active& active, State state, std::string detail) {
    Step step = std::move(active_.extract(active.step.id).mapped().step);
    std::erase(waiting_, step.id);
    std::erase_if(sleepers_, [&](const auto& sleeper) { return sleeper.second == step.id; });
    store::drop_lease(database_, step.id);
    step.state = state;
    step.detail = std::move(detail);
    step.ended = now();
    save(database_, step);
    report_end(step, false);
  }

  void report_end(const Step& step, bool is_old) {
    context_.observer.step_changed(step, is_old);
    engine_.finish(step.path, outcome_of(step));
  }

  void heed_cancel() {
    const int asked = std::min(context_.world.interrupts() + cancels_before_, 2);
    const bool is_late = context_.run.deadline > 0 && now() >= context_.run.deadline;
    const int level = std::max(asked, is_late ? 1 : 0);
    if (level <= stop_level_) return;
    if (std::exchange(stop_level_, level) == 0) {
      stop_ = asked == 0 ? Stop{true, "the run passed its time limit"} : Stop{false, "the run was canceled"};
      if (!stop_->is_timeout) store::set_canceling(database_, context_.run, true);
      engine_.cancel();
      waiting_.clear();
      sleepers_.clear();
      for (const int64_t id : active_ids()) {
        if (active_.at(id).step.state == State::Pending)
          end_pending(active_.at(id), State::Canceled, stop_->reason);
      }
      database_.commit();
    }
    if (running_.empty()) return;
    context_.observer.say(
        level > 1 ? "killing the running steps"
                  : std::format("{}: {} get{} {} to save a checkpoint; a second cancel kills", stop_->reason,
                                counted(running_.size(), "step"), running_.size() == 1 ? "s" : "",
                                format_duration(context_.settings.grace)));
    for (const auto& entry : running_) target_.cancel(entry.first, level > 1);
  }

  std::optional<Millis> longest_wait() {
    std::optional<Millis> longest = context_.observer.refresh(engine_);
    const auto at_most = [&](Millis time) { longest = std::min(longest.value_or(time), time); };
    if (!sleepers_.empty()) at_most(sleepers_.begin()->first - now());
    if (context_.run.deadline > 0 && !is_stopping()) at_most(context_.run.deadline - now());
    if (!dismissals_.empty()) at_most(dismissals_.begin()->first - now());
    for (const int64_t id : waiting_) {
      if (const Millis until = active_.at(id).waits_until; until > now()) at_most(until - now());
    }
    if (watches_other_runs_) at_most(kOtherRunsInterval);
    return longest;
  }

  std::vector<int64_t> active_ids() const {
    std::vector<int64_t> ids;
    ids.reserve(active_.size());
    for (const auto& entry : active_) ids.push_back(entry.first);
    return ids;
  }

  Context& context_;
  store::Database& database_;
  targets::Target& target_;
  engine::Engine engine_;
  Admission admission_;
  Millis began_ = now();
  Slots slots_{context_};

  std::map<int64_t, Active> active_;  // By step id, as are the next three.
  std::map<std::string, int64_t> running_;
  std::deque<int64_t> waiting_;
  std::multimap<Millis, int64_t> sleepers_;
  std::vector<targets::Ended> refused_;            // Attempts that the target would not take.
  std::multimap<Millis, std::string> dismissals_;  // Paths.
  size_t unclaimed_ = 0;
  bool watches_other_runs_ = false;
  bool must_flush_ = false;
  bool has_reused_ = false;  // A waiting step became a cache hit, which may have made others ready.

  int cancels_before_;
  int stop_level_ = 0;
  std::optional<Stop> stop_;
};

}  // namespace

void drive(Context& context) {
  Driver(context).run();
}

}  // namespace cogway::runner
