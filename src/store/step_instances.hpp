#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/steps.hpp"

namespace cogway::store {

// The names under which a step keeps work in progress. A resume that changes the step gives it new ones.
struct Instance {
  std::string id;          // Its $COGWAY_STEP_ID, which names its checkpoint directory.
  int64_t generation = 0;  // With `id`, it gives a custom job its number.
};

struct InstanceRecord {
  Instance current;
  Instance previous;  // The one that `resume --keep-checkpoint` returns to. Its id is empty if there is none.
};

void save_instance(Database& database, int64_t step, const InstanceRecord& record);
// std::nullopt for a step that has the id of its run and path.
std::optional<InstanceRecord> find_instance(Database& database, int64_t step);

struct InstanceUse {
  int64_t step = 0;
  std::string path;
  std::string stored_id;  // Empty if it has no record.
  plan::State state = plan::State::Pending;
};

// The steps of `run`, retired ones included, that have started or have a record. Oldest first.
std::vector<InstanceUse> list_instance_uses(Database& database, int64_t run);

}  // namespace cogway::store
