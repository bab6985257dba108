#include <set>

#include "plan/artifact.hpp"
#include "simulation/simulation.hpp"

namespace cogway::tests {
namespace {

using launcher::Ending;
using plan::State;
using Executions = std::vector<const Execution*>;

Executions executions_of(const History& history, const std::string& run, const std::string& path) {
  Executions executions;
  for (const Execution& execution : history.ledger) {
    if (execution.is_of_step(run, path)) executions.push_back(&execution);
  }
  return executions;
}

// Those that were under way just after this one was submitted, itself included.
Executions alongside(const History& history, const Execution& execution) {
  Executions executions;
  for (const Execution& other : history.ledger) {
    if (other.from <= execution.from && execution.from < other.until) executions.push_back(&other);
  }
  return executions;
}

void expect_no_attempt_started_twice(const History& history) {
  std::set<std::string> tokens;
  for (const Execution& execution : history.ledger)
    EXPECT_TRUE(tokens.insert(execution.attempt.token).second) << execution.path;
}

void expect_no_step_repeated(const History& history) {
  for (const Execution& later : history.ledger) {
    for (const Execution* earlier : executions_of(history, later.run, later.path)) {
      if (earlier == &later) break;
      EXPECT_LT(earlier->until, later.from) << later.path << " ran twice at once";
      EXPECT_FALSE(earlier->ended_as(Ending::Succeeded)) << later.path << " ran again after it had succeeded";
    }
  }
}

void expect_only_failures_use_retries_and_each_backs_off(const History& history) {
  for (const Execution& later : history.ledger) {
    int failures = 0;
    for (const Execution* earlier : executions_of(history, later.run, later.path)) {
      if (earlier == &later) break;
      if (!earlier->exit || earlier->exit->ending != Ending::Failed) continue;
      EXPECT_GE(later.submitted, earlier->exit->ended + (kBackoff << failures)) << later.path;
      ++failures;
    }
    EXPECT_EQ(later.attempt.failures, failures) << later.path;
  }
}

void expect_requests_met(const History& history) {
  for (const Execution& execution : history.ledger) {
    const Strings& given = execution.attempt.gpus;
    const auto suits = [&](const engine::Gpu& gpu) {
      const std::string& wanted = execution.request.gpus.model.family;
      return std::ranges::count(given, gpu.id) == 1 && (wanted.empty() || wanted == gpu.model.family);
    };
    EXPECT_EQ(std::ssize(given), execution.request.gpus.count) << execution.path;
    EXPECT_EQ(std::ranges::count_if(Machine::capacity().gpus, suits), std::ssize(given)) << execution.path;
  }
}

void expect_nothing_over_allocated(const History& history, Coverage& coverage) {
  for (const Execution& execution : history.ledger) {
    std::set<std::string> gpus;
    int64_t millicpus = 0;
    for (const Execution* other : alongside(history, execution)) {
      for (const auto& gpu : other->attempt.gpus)
        EXPECT_TRUE(gpus.insert(gpu).second) << execution.path << " shares GPU " << gpu;
      millicpus += other->request.millicpus;
      if (other->run != execution.run && !other->attempt.gpus.empty() && !execution.attempt.gpus.empty())
        ++coverage["two runs on GPUs at once"];
    }
    EXPECT_LE(millicpus, Machine::capacity().millicpus) << execution.path;
  }
}

void expect_job_limit_held(const History& history, const EndedRun& ended) {
  if (ended.submission.jobs == 0) return;
  for (const Execution& execution : history.ledger) {
    const size_t running = std::ranges::count(alongside(history, execution), ended.run.id, &Execution::run);
    EXPECT_LE(running, ended.submission.jobs) << execution.path;
  }
}

void expect_nothing_left_behind(const History& history) {
  EXPECT_EQ(history.leases_left, 0);
  for (const Execution& execution : history.ledger)
    EXPECT_TRUE(execution.exit) << execution.path << " still runs";
  for (const EndedRun& ended : history.runs) {
    EXPECT_TRUE(plan::is_final(ended.run.state));
    for (const store::Step& step : ended.steps) EXPECT_TRUE(plan::is_final(step.state)) << step.path;
  }
}

// The store and the machine agree on what has succeeded, and on how many attempts it took.
void expect_no_step_lost(const History& history, const EndedRun& ended) {
  for (const store::Step& step : ended.steps) {
    const Executions executions = executions_of(history, ended.run.id, step.path);
    const bool has_succeeded = !executions.empty() && executions.back()->ended_as(Ending::Succeeded);
    EXPECT_EQ(has_succeeded, step.state == State::Succeeded && !step.is_cached()) << step.path;
    if (!has_succeeded) continue;
    EXPECT_EQ(step.attempts, std::ranges::count_if(executions, &Execution::has_started)) << step.path;
  }
}

void expect_result_of_a_run_without_faults(const History& history, const EndedRun& ended,
                                           Coverage& coverage) {
  const Workload& workload = *ended.submission.workload;
  RunResult expected = workload.expected;
  if (const Type type = workload.pipeline.root.type(); type.is_artifact && type.depth > 0)
    expected.output = plan::marked_as_list(expected.output);

  RunResult actual{ended.run.state, member(ended.run.outputs, "out")};
  for (const store::Step& step : ended.steps) {
    StepResult& result = actual.steps[step.path];
    result = {
        step.state, {}, member(store::stored_json(step.outputs), "out"), static_cast<int>(step.failures)};
    const Executions executions = executions_of(history, ended.run.id, step.path);
    if (!executions.empty()) {
      result.inputs = executions.back()->inputs;
    } else if (const auto same = expected.steps.find(step.path); same != expected.steps.end()) {
      // The machine never saw a cached or refused step.
      same->second.inputs = nullptr;
      if (step.is_cached()) same->second.failures = 0;
    }
    if (step.is_cached()) ++coverage["result from the other run"];
    if (step.state == State::Succeeded && step.failures > 0) ++coverage["success after a retry"];
  }
  const Strings wrong = differences(actual, expected);
  EXPECT_TRUE(wrong.empty()) << join(wrong, "\n");
}

void expect_nothing_started_after(const History& history, const EndedRun& ended, Millis cancel) {
  for (const Execution& execution : history.ledger)
    EXPECT_TRUE(execution.run != ended.run.id || execution.submitted < cancel) << execution.path;
}

void expect_invariants(const History& history, Coverage& coverage) {
  expect_no_attempt_started_twice(history);
  expect_no_step_repeated(history);
  expect_only_failures_use_retries_and_each_backs_off(history);
  expect_requests_met(history);
  expect_nothing_over_allocated(history, coverage);
  expect_nothing_left_behind(history);
  for (const EndedRun& ended : history.runs) {
    SCOPED_TRACE(ended.run.id);
    expect_no_step_lost(history, ended);
    expect_job_limit_held(history, ended);
    if (const auto cancel = ended.submission.cancel_at) expect_nothing_started_after(history, ended, *cancel);
    if (ended.submission.cancel_at && ended.run.state == State::Canceled) {
      ++coverage["canceled run"];
    } else {
      expect_result_of_a_run_without_faults(history, ended, coverage);
    }
  }
}

// One run, or two that share the machine and the store.
struct Scenario {
  explicit Scenario(uint64_t seed) : random(seed) {
    submissions.push_back({.workload = &workloads.emplace_back(random), .jobs = random.below(4)});
    if (!random.percent(30)) return;
    submissions.push_back(
        {.workload = random.percent(50) ? &workloads.front() : &workloads.emplace_back(random),
         .start = random.between(0, 1500),
         .jobs = random.below(4),
         .is_abandoned = random.percent(30)});
  }

  Faults random_faults() {
    return {.machine_percent = 5 * random.between(0, 3),
            .crashes_per_thousand_boundaries = 15 * random.between(0, 4)};
  }

  History run(const Faults& faults, Coverage& coverage) const {
    History history = simulate(submissions, faults, random, coverage);
    expect_invariants(history, coverage);
    return history;
  }

  Random random;
  std::deque<Workload> workloads;
  std::vector<Submission> submissions;
};

TEST(Simulation, RunsEndAsWithoutFaultsDespiteCrashesLostRepliesAndPreemptions) {
  Coverage coverage;
  for_each_seed([&](uint64_t seed) {
    Scenario scenario(seed);
    scenario.run(scenario.random_faults(), coverage);
  });
  expect_covered(coverage, {"crash before a commit",
                            "crash at a notice",
                            "crash before a submit",
                            "crash after a submit, whose reply is lost",
                            "crash before a wait",
                            "crash after a wait",
                            "crash after a wait, whose reply is lost",
                            "crash before an adoption",
                            "crash after an adoption",
                            "crash after asking about another run",
                            "preemption",
                            "lost attempt",
                            "lost request",
                            "refused submit",
                            "attempt recorded but never submitted",
                            "attempt settled on its way",
                            "adoption of a running attempt",
                            "adoption of an ended attempt",
                            "success after a retry",
                            "step that waits for its request",
                            "two runs on GPUs at once",
                            "lease of a dead run that is over",
                            "lease of a dead run that still holds",
                            "result from the other run"});
}

TEST(Simulation, RunsSurviveACrashAtEachBoundaryInTurn) {
  Coverage coverage;
  for_some_seeds(200, [&](uint64_t seed) {
    const Scenario scenario(seed);
    Faults faults{.machine_percent = 5};
    const size_t boundaries = scenario.run(faults, coverage).boundaries;
    for (size_t boundary = 0; boundary < boundaries && !HasFailure(); ++boundary) {
      SCOPED_TRACE(std::format("with a crash at boundary {}", boundary));
      faults.crash_at_boundary = boundary;
      EXPECT_EQ(scenario.run(faults, coverage).crashes, 1);
    }
  });
}

TEST(Simulation, ACancelHoldsThroughCrashesAndLeavesNothingRunning) {
  Coverage coverage;
  for_some_seeds(5, [&](uint64_t seed) {
    Scenario scenario(seed);
    scenario.submissions.front().cancel_at = scenario.random.between(2, 3000);
    scenario.run(scenario.random_faults(), coverage);
  });
  expect_covered(coverage, {"canceled run", "canceled attempt", "adoption of a running attempt"});
}

TEST(Simulation, ASeedAlwaysPlaysOutTheSameWay) {
  for_some_seeds(50, [](uint64_t seed) {
    Scenario scenario(seed);
    const Faults faults = scenario.random_faults();
    const auto story = [&] {
      Coverage unused;
      Strings lines;
      for (const Execution& one : simulate(scenario.submissions, faults, scenario.random, unused).ledger)
        lines.push_back(std::format("{} {} {} {}", one.run, one.path, one.submitted, one.until));
      return lines;
    };
    EXPECT_EQ(story(), story());
  });
}

}  // namespace
}  // namespace cogway::tests
