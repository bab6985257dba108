#pragma once

#include "simulation/machine.hpp"
#include "store/steps.hpp"

// Runs of random pipelines, under the real driver and store, in a world that goes wrong.
namespace cogway::tests {

struct Workload {
  explicit Workload(Random& random);

  Pipeline pipeline;
  plan::Plan plan;
  RunResult expected;
};

struct Submission {
  const Workload* workload = nullptr;
  Millis start = 0;
  size_t jobs = 0;
  // After a crash nobody resumes it until the first run has ended, which must get by its leases.
  bool is_abandoned = false;
  std::optional<Millis> cancel_at;
};

struct Faults {
  int machine_percent = 0;
  // A boundary is either side of a call to the target, a commit, or a notice to the observer.
  int crashes_per_thousand_boundaries = 0;
  std::optional<size_t> crash_at_boundary;
};

struct EndedRun {
  Submission submission;
  store::Run run;
  std::vector<store::Step> steps;
};

struct History {
  std::vector<EndedRun> runs;
  Ledger ledger;
  size_t leases_left = 0;
  size_t boundaries = 0;
  size_t crashes = 0;
};

History simulate(const std::vector<Submission>& submissions, const Faults& faults, Random random,
                 Coverage& coverage);

}  // namespace cogway::tests
