#pragma once

#include "base/node.hpp"
#include "runner/orders.hpp"
#include "server/held_secrets.hpp"
#include "store/catalog.hpp"

// A schedule's body has its "order", "timing", "max_concurrency", "no_catchup", and of the runs
// that it has started their number, "started", and the time that the latest stood for, "last".
namespace cogway::server {

// From KFP's trigger: "cron" or "interval", and "start" and "end" (0 for none).
Json read_timing(const Node& trigger);

// The order with [[Index]] and the like filled in.
Json order_for(const store::Entry& schedule, Millis due);

// Adds the runs that are due, each in one transaction with the note that it was. Returns when the next is.
std::optional<Millis> start_due_runs(runner::StateStore& state, const runner::Origin& origin,
                                     const HoldSecrets& hold_secrets);

}  // namespace cogway::server
