#include "store/step_instances.hpp"

namespace cogway::store {

void save_instance(Database& database, int64_t step, const InstanceRecord& record) {
  database.write(
      "INSERT OR REPLACE INTO step_instances VALUES (?, ?, ?, ?, ?)",
      {step, record.current.id, record.current.generation, record.previous.id, record.previous.generation});
}

std::optional<InstanceRecord> find_instance(Database& database, int64_t step) {
  return database.first(
      "SELECT instance, generation, previous_instance, previous_generation FROM step_instances WHERE step = "
      "?",
      {step},
      [](Row& row) { return InstanceRecord{{row.text(), row.integer()}, {row.text(), row.integer()}}; });
}

std::vector<InstanceUse> list_instance_uses(Database& database, int64_t run) {
  return database.rows(
      "SELECT id, path, coalesce(instance, ''), state FROM steps LEFT JOIN step_instances ON step = id "
      "WHERE run = ? AND (attempts > 0 OR source != 0 OR instance IS NOT NULL) ORDER BY id",
      {run}, [](Row& row) {
        return InstanceUse{row.integer(), row.text(), row.text(), plan::state_named(row.text())};
      });
}

}  // namespace cogway::store
