#include "store/observed_accesses.hpp"

#include "base/hash.hpp"

namespace cogway::store {

int64_t save_access_list(Database& database, int64_t step, const std::string& text) {
  const std::string digest = hash_of(text);
  database.begin();
  const auto known = database.first("SELECT id FROM access_lists WHERE digest = ?", {digest}, integer_of);
  const int64_t list =
      known ? *known
            : database.insert("INSERT INTO access_lists (digest, text) VALUES (?, ?)", {digest, text});
  database.write("INSERT OR REPLACE INTO observed_accesses VALUES (?, ?)", {step, list});
  return list;
}

int64_t find_access_list(Database& database, int64_t step) {
  return database.first("SELECT list FROM observed_accesses WHERE step = ?", {step}, integer_of).value_or(0);
}

std::string load_access_list(Database& database, int64_t list) {
  return database.first("SELECT text FROM access_lists WHERE id = ?", {list}, text_in)
      .value_or(R"({"accesses":[]})");
}

std::vector<std::pair<int64_t, int64_t>> list_run_access_lists(Database& database, int64_t run) {
  return database.rows(
      "SELECT id, list FROM steps CROSS JOIN observed_accesses ON step = iif(source = 0, id, source) "
      "WHERE run = ? AND is_current ORDER BY id",
      {run}, [](Row& row) { return std::pair<int64_t, int64_t>{row.integer(), row.integer()}; });
}

bool has_later_execution(Database& database, const Step& step) {
  return database
      .first(
          "SELECT 1 FROM runs CROSS JOIN steps ON run = number WHERE runs.name = (SELECT name FROM runs "
          "WHERE "
          "number = ?1) AND number > ?1 AND path = ?2 AND attempts > 0 LIMIT 1",
          {step.run, step.path}, integer_of)
      .has_value();
}

}  // namespace cogway::store
