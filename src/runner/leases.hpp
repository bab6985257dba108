#pragma once

#include <map>

#include "runner/context.hpp"

namespace cogway::runner {

struct LeaseRound {
  std::map<int64_t, engine::Allocator::Answer> answers;  // For this run's waiting steps, by id.
  bool has_other_runs = false;                           // Their leases end without a word to us.
};

// Goes through the machine's queue, dropping what dead runs no longer need. The answers hold until the
// transaction is committed. `waiting_jobs` are this run's, by step id.
LeaseRound decide_leases(Context& context, const std::map<int64_t, const plan::Job*>& waiting_jobs);

// What the target of `job`, which runs on this machine, may use of it.
const engine::Capacity& get_capacity(const plan::Job& job, Context& context);

// The job's request, shrunk if the run has --fit. Throws if the machine could never meet it.
// Returns what was changed, in words.
std::string fit_request(plan::Job& job, Context& context);

}  // namespace cogway::runner
