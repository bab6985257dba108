#pragma once

#include "base/node.hpp"
#include "runner/orders.hpp"
#include "store/catalog.hpp"

// From what a request of KFP's says to a pending run.
namespace cogway::server {

// Throws NotFound.
store::Run require_run(runner::StateStore& state, const std::string& id);

// Refuses to start a run again whose secrets only its first caller had.
// `held_variables` are those that the server holds for it.
void require_secrets(runner::StateStore& state, const store::Run& run, const Environment& held_variables);

// What to run, from a request's pipeline_spec or pipeline_version_reference and its runtime_config. It may be
// stored, and has either "documents" or "pipeline_version_reference". The secrets that it held go to
// `secrets`.
Json read_order(const Node& request, formats::BakedSecrets& secrets);

// The caller commits. `secrets` has the values of the order's markers, and gets those of the run's.
store::Run enqueue_order(runner::StateStore& state, const Json& order, const runner::Origin& origin,
                         store::Filing filing, formats::BakedSecrets& secrets);

}  // namespace cogway::server
