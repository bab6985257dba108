#pragma once

#include <algorithm>
#include <deque>

#include "pipelines/model.hpp"
#include "simulation/timeline.hpp"
#include "targets/target.hpp"

namespace cogway::tests {

// One submitted attempt, as the machine saw it and whatever any driver believes.
struct Execution {
  std::string run;
  std::string path;
  targets::Attempt attempt;
  plan::Resources request;
  Json inputs;
  Millis submitted = 0;
  Millis grace = 0;  // How long it takes to stop when asked.
  // Positions in the order of all submissions and endings, which is finer than the clock.
  size_t from = 0;
  size_t until = SIZE_MAX;
  bool has_started = false;
  std::optional<launcher::Exit> exit;

  bool is_of_step(const std::string& its_run, const std::string& its_path) const {
    return run == its_run && path == its_path;
  }
  bool ended_as(launcher::Ending ending) const { return exit && exit->ending == ending; }
};

using Ledger = std::deque<Execution>;

// Where attempts run. It outlives drivers, and keeps the ledger by which they are judged.
class Machine {
 public:
  // Each of its faults strikes `fault_percent` of the attempts.
  Machine(Timeline& timeline, Random& random, int fault_percent, Coverage& coverage)
      : timeline_(timeline), random_(random), fault_percent_(fault_percent), coverage_(coverage) {}

  static const engine::Capacity& capacity() {
    static const engine::Capacity four_gpus{
        .millicpus = 4000, .gpus = {{"0", {"A100"}}, {"1", {"T4"}}, {"2", {"A100"}}, {"3", {"T4"}}}};
    return four_gpus;
  }

  const Ledger& ledger() const { return ledger_; }

  void submit(const plan::Job& job, const targets::Attempt& attempt, Json inputs, Behaviour behaviour) {
    Execution& execution = ledger_.emplace_back(Execution{.run = job.run->id,
                                                          .path = job.path,
                                                          .attempt = attempt,
                                                          .request = job.resources,
                                                          .inputs = std::move(inputs),
                                                          .submitted = timeline_.now(),
                                                          .grace = random_.between(0, 500),
                                                          .from = ++position_});
    const Millis delay = random_.percent(fault_percent_) ? random_.between(1, 400) : 0;
    if (strikes("lost request")) {
      timeline_.after(delay, [&] { end(execution, {Ending::NeverStarted}); });
    } else {
      timeline_.after(delay,
                      [this, &execution, behaviour = std::move(behaviour)] { start(execution, behaviour); });
    }
  }

  // Null while it runs. As with a real record, asking keeps one that has not started from ever starting.
  const launcher::Exit* settle(const std::string& token) {
    Execution* execution = find(token);
    if (execution == nullptr) {
      ++coverage_["attempt recorded but never submitted"];
      unsubmitted_.try_emplace(token,
                               launcher::Exit{.ending = Ending::NeverStarted, .ended = timeline_.now()});
    } else if (!execution->has_started && !execution->exit) {
      ++coverage_["attempt settled on its way"];
      end(*execution, {Ending::NeverStarted});
    }
    return exit_of(token);
  }

  const launcher::Exit* exit_of(const std::string& token) {
    if (const auto found = unsubmitted_.find(token); found != unsubmitted_.end()) return &found->second;
    const Execution* execution = find(token);
    return execution != nullptr && execution->exit ? &*execution->exit : nullptr;
  }

  void cancel(const std::string& token) {
    Execution* execution = find(token);
    if (execution != nullptr)
      timeline_.after(execution->grace,
                      [this, execution] { end(*execution, {Ending::Canceled, "canceled"}); });
  }

 private:
  using Ending = launcher::Ending;

  bool strikes(const char* fault) {
    if (!random_.percent(fault_percent_)) return false;
    ++coverage_[fault];
    return true;
  }

  Execution* find(const std::string& token) {
    const auto found =
        std::ranges::find_if(ledger_, [&](const auto& one) { return one.attempt.token == token; });
    return found == ledger_.end() ? nullptr : &*found;
  }

  void start(Execution& execution, const Behaviour& behaviour) {
    if (execution.exit) return;
    execution.has_started = true;
    // Round numbers make steps end at the same instant.
    int duration = 100 * random_.between(0, 12);
    const auto failures = std::ranges::count_if(ledger_, [&](const Execution& earlier) {
      return earlier.is_of_step(execution.run, execution.path) && earlier.ended_as(Ending::Failed);
    });
    launcher::Exit exit{Ending::Failed, "exit status 1"};
    if (strikes("preemption")) {
      duration = random_.between(0, duration);
      exit = {Ending::Interrupted, "preempted"};
    } else if (strikes("lost attempt")) {
      exit = {Ending::Interrupted, "its launcher was killed"};
    } else if (failures >= behaviour.failures) {
      exit = {.ending = Ending::Succeeded, .accesses = {{"accesses", Json::array()}}};
      exit.outputs["out"] = behaviour.output;
    }
    timeline_.after(duration, [this, &execution, exit = std::move(exit)] { end(execution, exit); });
  }

  void end(Execution& execution, launcher::Exit exit) {
    if (execution.exit) return;
    exit.ended = timeline_.now();
    execution.exit = std::move(exit);
    execution.until = ++position_;
  }

  Timeline& timeline_;
  Random& random_;
  int fault_percent_;
  Coverage& coverage_;
  Ledger ledger_;
  std::map<std::string, launcher::Exit> unsubmitted_;
  size_t position_ = 0;
};

}  // namespace cogway::tests
