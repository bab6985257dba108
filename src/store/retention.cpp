#include "store/retention.hpp"

#include <climits>
#include <map>
#include <unordered_map>

#include "base/files.hpp"
#include "store/catalog.hpp"
#include "store/steps.hpp"

namespace cogway::store {
namespace {

// Any text can carry a path, so this looks for the names of results' folders in all of it.
void find_results(std::string_view text, const std::unordered_map<std::string, int64_t>& results,
                  std::set<int64_t>& found) {
  for (size_t at = text.find('-'); at != std::string_view::npos; at = text.find('-', at + 1)) {
    const auto result = results.find(std::string(text.substr(at + 1, kExecutionDigits)));
    if (result != results.end()) found.insert(result->second);
  }
}

void find_paths(const Json& value, std::set<std::string>& paths) {
  if (value.is_structured()) {
    for (const Json& element : value) find_paths(element, paths);
  } else if (value.is_string()) {
    std::string_view text = value.get_ref<const std::string&>();
    consume(text, "file://");
    if (text.starts_with('/') && text.size() < PATH_MAX) paths.emplace(text);
  }
}

}  // namespace

Retention read_retention(Database& database) {
  Retention retention;
  retention.runs = database.rows(
      "SELECT number, id, name, ended, state IN ('PENDING', 'RUNNING'), is_removed FROM runs ORDER BY number",
      {}, [](Row& row) {
        return RetainedRun{row.integer(), row.text(),         row.text(),
                           row.integer(), row.integer() != 0, row.integer() != 0};
      });
  std::map<int64_t, RetainedRun*> runs;
  for (auto& run : retention.runs) runs[run.number] = &run;

  std::unordered_map<std::string, int64_t> results;
  database.each("SELECT run, id, execution, folder FROM steps WHERE source = 0 AND folder != ''", {},
                [&](Row& row) {
                  const auto run = runs.find(row.integer());
                  const int64_t step = row.integer();
                  results[row.text()] = step;
                  if (run != runs.end()) run->second->results.push_back({step, row.text()});
                });
  database.each(
      "SELECT run, source, json_extract(cache_key, '$.outside.packages'), "
      "'[' || parameters || ',' || outputs || ']' FROM steps "
      "UNION ALL SELECT number, 0, '', parameters FROM runs "
      "UNION ALL SELECT run, 0, '', json_quote(uri) FROM lineage JOIN steps ON id = step WHERE NOT is_output",
      {}, [&](Row& row) {
        const auto found = runs.find(row.integer());
        if (found == runs.end()) return;
        RetainedRun& run = *found->second;
        if (const int64_t source = row.integer(); source != 0) run.uses.insert(source);
        run.packages.insert(row.text());
        const std::string values = row.text();
        find_results(values, results, run.uses);
        if (values.contains('/')) find_paths(Json::parse(values, nullptr, false), run.paths);
      });
  database.each("SELECT json_extract(body, '$.uri') FROM catalog WHERE kind = ?", {kModelVersion},
                [&](Row& row) {
                  const std::string uri = row.text();
                  find_results(uri, results, retention.models);
                  if (uri.starts_with('/')) retention.model_paths.push_back(uri);
                });
  return retention;
}

Strings list_output_and_model_uris(Database& database, int64_t run) {
  return database.rows(
      "SELECT uri FROM steps JOIN lineage ON step = id WHERE run = ? AND is_output "
      "UNION SELECT json_extract(body, '$.uri') FROM catalog WHERE kind = ? AND created >= "
      "(SELECT created FROM runs WHERE number = ?1)",
      {run, kModelVersion}, text_in);
}

void hide_run(Database& database, int64_t run, const std::set<int64_t>& freed) {
  database.write("UPDATE runs SET is_removed = 1, parameters = '{}' WHERE number = ?", {run});
  for (const int64_t step : database.rows("SELECT id FROM steps WHERE run = ?", {run}, integer_of)) {
    if (freed.contains(step)) database.write("UPDATE steps SET is_cacheable = 0 WHERE id = ?", {step});
  }
}

void drop_unkept_results(Database& database) {
  database.write("DELETE FROM cache WHERE NOT EXISTS (SELECT 1 FROM steps WHERE id = step AND is_cacheable)");
}

void delete_steps(Database& database, int64_t run, const std::set<int64_t>& remaining) {
  for (const int64_t step : database.rows("SELECT id FROM steps WHERE run = ?", {run}, integer_of)) {
    if (remaining.contains(step)) continue;
    database.write("DELETE FROM attempts WHERE step = ?", {step});
    database.write("DELETE FROM lineage WHERE step = ?", {step});
    database.write("DELETE FROM steps WHERE id = ?", {step});
  }
}

void delete_run(Database& database, int64_t run) {
  database.write("DELETE FROM runs WHERE number = ?", {run});
}

void prune_pipelines_and_digests(Database& database) {
  database.write(
      "DELETE FROM pipelines WHERE digest NOT IN (SELECT pipeline FROM runs WHERE NOT is_removed)");
  for (const auto& path : database.rows("SELECT path FROM digests", {}, text_in)) {
    if (!exists(path)) database.write("DELETE FROM digests WHERE path = ?", {path});
  }
}

}  // namespace cogway::store
