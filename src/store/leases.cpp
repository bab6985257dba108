#include "store/leases.hpp"

namespace cogway::store {

std::vector<Lease> all_leases(Database& database) {
  return database.rows(
      "SELECT step, run, attempt, millicpus, memory, gpu_count, gpu_model, gpus FROM leases ORDER BY ticket",
      {}, [](Row& row) {
        return Lease{row.integer(),
                     row.text(),
                     row.text(),
                     {row.integer(),
                      row.integer(),
                      {static_cast<int>(row.integer()), plan::gpu_model_named(row.text())}},
                     split(row.text(), ',')};
      });
}

void queue_lease(Database& database, const Lease& lease) {
  const auto& request = lease.request;
  database.write(
      "INSERT OR REPLACE INTO leases (step, run, attempt, millicpus, memory, gpu_count, gpu_model, gpus) "
      "VALUES (?, ?, '', ?, ?, ?, ?, '')",
      {lease.step, lease.run, request.millicpus, request.memory, request.gpus.count,
       request.gpus.model.name()});
}

void grant_lease(Database& database, int64_t step, const std::string& attempt, const Strings& gpus) {
  database.write("UPDATE leases SET attempt = ?, gpus = ? WHERE step = ?", {attempt, join(gpus, ","), step});
}

void drop_lease(Database& database, int64_t step) {
  database.write("DELETE FROM leases WHERE step = ?", {step});
}

void drop_waiting_leases(Database& database, const std::string& run) {
  database.write("DELETE FROM leases WHERE run = ? AND attempt = ''", {run});
}

}  // namespace cogway::store
