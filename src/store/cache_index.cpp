#include "store/cache_index.hpp"

namespace cogway::store {

void index_result(Database& database, const std::string& key, const Step& step,
                  const std::string& input_places, int64_t access_list) {
  constexpr int64_t kMaxResultsPerKey = 8;
  database.write(
      "DELETE FROM cache WHERE key = ?1 AND path = ?2 AND (?3 = coalesce((SELECT list FROM observed_accesses "
      "WHERE observed_accesses.step = cache.step), 0) OR ?4 <= (SELECT count(*) FROM cache AS newer WHERE "
      "newer.key = ?1 AND newer.path = ?2 AND newer.step >= cache.step))",
      {key, step.path, access_list, kMaxResultsPerKey});
  database.write("INSERT OR REPLACE INTO cache VALUES (?, ?, ?, ?)", {key, step.path, step.id, input_places});
}

#define USABLE_RESULTS                                                                                   \
  "SELECT step FROM cache CROSS JOIN steps ON id = step WHERE key = ? AND run != ? AND input_places IN " \
  "('', ?) "

std::vector<int64_t> find_results_at_path(Database& database, const std::string& key, const Step& step,
                                          const std::string& input_places) {
  return database.rows(USABLE_RESULTS "AND cache.path = ? ORDER BY step DESC",
                       {key, step.run, input_places, step.path}, integer_of);
}

std::vector<int64_t> find_results(Database& database, const std::string& key, int64_t run,
                                  const std::string& input_places) {
  return database.rows(USABLE_RESULTS "ORDER BY step DESC", {key, run, input_places}, integer_of);
}

bool has_run_since(Database& database, const Run& run) {
  return database
      .first(
          "SELECT 1 FROM runs WHERE state = 'RUNNING' AND number != ?1 UNION ALL "
          "SELECT 1 FROM runs WHERE is_removed = 0 AND ended >= ?2 AND number != ?1 LIMIT 1",
          {run.number, run.created}, integer_of)
      .has_value();
}

bool is_indexed(Database& database, const std::string& key, int64_t step) {
  return database
      .first(
          "SELECT 1 FROM cache WHERE key = ?1 AND path = (SELECT path FROM steps WHERE id = ?2) AND step = "
          "?2",
          {key, step}, integer_of)
      .has_value();
}

void drop_result(Database& database, const std::string& key, int64_t step) {
  database.write(
      "DELETE FROM cache WHERE key = ?1 AND path = (SELECT path FROM steps WHERE id = ?2) AND step = ?2",
      {key, step});
}

std::optional<std::string> recall_digest(Database& database, const std::string& path,
                                         const std::string& signature) {
  return database.first("SELECT digest FROM digests WHERE path = ? AND signature = ?", {path, signature},
                        text_in);
}

void remember_digest(Database& database, const std::string& path, const std::string& signature,
                     const std::string& digest) {
  database.write("INSERT OR REPLACE INTO digests VALUES (?, ?, ?)", {path, signature, digest});
}

}  // namespace cogway::store
