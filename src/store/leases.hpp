#pragma once

#include <string>
#include <vector>

#include "base/text.hpp"
#include "plan/resources.hpp"
#include "store/database.hpp"

namespace cogway::store {

struct Lease {
  int64_t step = 0;
  std::string run;
  std::string attempt;  // Empty while it waits.
  plan::Resources request;
  Strings gpus;
};

// Oldest first.
std::vector<Lease> all_leases(Database& database);
// Joins the end of the queue.
void queue_lease(Database& database, const Lease& lease);
void grant_lease(Database& database, int64_t step, const std::string& attempt, const Strings& gpus);
void drop_lease(Database& database, int64_t step);
void drop_waiting_leases(Database& database, const std::string& run);

}  // namespace cogway::store
