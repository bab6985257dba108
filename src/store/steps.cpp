#include "store/steps.hpp"

#include "base/error.hpp"

#define SELECT_STEPS                                                                                        \
  "SELECT steps.id, run, path, steps.name, execution, steps.folder, source, cache_key, steps.parameters, "  \
  "steps.outputs, "                                                                                         \
  "cache_note, is_cacheable, steps.state, detail, attempts, failures, interruptions, attempt, not_before, " \
  "started, "                                                                                               \
  "steps.ended FROM "

namespace cogway::store {
namespace {

Step read_step(Row& row) {
  return {row.integer(),
          row.integer(),
          row.text(),
          row.text(),
          row.text(),
          row.text(),
          row.integer(),
          row.text(),
          row.text(),
          row.text(),
          row.text(),
          row.integer() != 0,
          plan::state_named(row.text()),
          row.text(),
          row.integer(),
          row.integer(),
          row.integer(),
          row.text(),
          row.integer(),
          row.integer(),
          row.integer()};
}

Attempt read_attempt(Row& row) {
  return {row.integer(), row.text(), row.text(), row.text(), row.text(), row.integer(), row.integer()};
}

}  // namespace

void save(Database& database, Step& step) {
  if (step.id != 0) {
    database.write(
        "UPDATE steps SET cache_key = ?, outputs = ?, cache_note = ?, is_cacheable = ?, state = ?, detail = "
        "?, attempts = ?, "
        "failures = ?, interruptions = ?, attempt = ?, not_before = ?, started = ?, ended = ? WHERE id = ?",
        {step.cache_key, step.outputs, step.cache_note, step.is_cacheable ? 1 : 0, name_of(step.state),
         step.detail, step.attempts, step.failures, step.interruptions, step.attempt, step.not_before,
         step.started, step.ended, step.id});
    return;
  }
  step.id = database.insert(
      "INSERT INTO steps (is_current, run, path, name, execution, folder, source, cache_key, parameters, "
      "outputs, "
      "cache_note, is_cacheable, state, detail, attempts, failures, interruptions, attempt, not_before, "
      "started, ended) "
      "VALUES (1, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      {step.run,
       step.path,
       step.name,
       step.execution,
       step.folder,
       step.source,
       step.cache_key,
       step.parameters,
       step.outputs,
       step.cache_note,
       step.is_cacheable ? 1 : 0,
       name_of(step.state),
       step.detail,
       step.attempts,
       step.failures,
       step.interruptions,
       step.attempt,
       step.not_before,
       step.started,
       step.ended});
}

void retire(Database& database, int64_t step) {
  database.write("UPDATE steps SET is_current = 0 WHERE id = ?", {step});
}

Step step_with_id(Database& database, int64_t id) {
  auto step = database.first(SELECT_STEPS "steps WHERE id = ?", {id}, read_step);
  if (!step) bad_environment("a step's record has been removed");
  return std::move(*step);
}

std::optional<Step> step_at(Database& database, int64_t run, const std::string& path) {
  return database.first(SELECT_STEPS "steps WHERE run = ? AND path = ? AND is_current", {run, path},
                        read_step);
}

void visit_steps(Database& database, int64_t run, const std::function<void(const Step&)>& visit) {
  database.each(SELECT_STEPS
                "steps WHERE id IN (SELECT id FROM steps WHERE run = ?) AND is_current ORDER BY id",
                {run}, [&](Row& row) { visit(read_step(row)); });
}

void visit_later_steps(Database& database, int64_t run, int64_t after, const std::vector<int64_t>& others,
                       const std::function<void(const Step&)>& visit) {
  const std::string list = dump(others);
  database.each(SELECT_STEPS
                "steps WHERE id IN (SELECT id FROM steps WHERE run = ?1 AND id > ?2 UNION SELECT value FROM "
                "json_each(?3)) AND +run = ?1 AND is_current ORDER BY id",
                {run, after, list}, [&](Row& row) { visit(read_step(row)); });
}

std::vector<Step> latest_steps(Database& database, int64_t run, int64_t most) {
  return database.rows(SELECT_STEPS
                       "steps WHERE id IN (SELECT id FROM steps WHERE run = ? ORDER BY id DESC LIMIT ?) AND "
                       "is_current ORDER BY id DESC",
                       {run, most}, read_step);
}

std::map<std::string, int64_t> count_steps(Database& database, int64_t run) {
  std::map<std::string, int64_t> counts;
  database.each(
      "SELECT iif(state = 'RUNNING' AND detail != '', 'PENDING', state) FROM steps WHERE run = ? AND "
      "is_current",
      {run}, [&](Row& row) { ++counts[row.text()]; });
  return counts;
}

std::vector<Step> steps_in(Database& database, int64_t run, plan::State state) {
  return database.rows(SELECT_STEPS "steps WHERE run = ? AND is_current AND state = ? ORDER BY id",
                       {run, name_of(state)}, read_step);
}

std::vector<Step> find_running_duplicates(Database& database, const Step& step) {
  return database.rows(SELECT_STEPS
                       "steps INDEXED BY running_steps WHERE state = 'RUNNING' AND path = ? AND run != ? "
                       "AND cache_key = ? AND is_cacheable AND is_current AND attempt != ''",
                       {step.path, step.run, step.cache_key}, read_step);
}

void save_source(Database& database, const Step& step) {
  database.write("UPDATE steps SET source = ?, execution = ?, folder = ? WHERE id = ?",
                 {step.source, step.execution, step.folder, step.id});
}

int64_t count_retired_work(Database& database, const Step& step) {
  return database
      .first(
          "SELECT count(*) FROM steps WHERE run = ? AND path = ? AND NOT is_current AND (attempts > 0 OR "
          "source != 0) AND id < ?",
          {step.run, step.path, step.id}, integer_of)
      .value_or(0);
}

std::vector<int64_t> step_ids_of(Database& database, int64_t run) {
  return database.rows("SELECT id FROM steps WHERE run = ? AND is_current", {run}, integer_of);
}

std::optional<Step> earlier_step(Database& database, const Run& run, const Step& step) {
  return database.first(
      SELECT_STEPS
      "runs CROSS JOIN steps ON run = number WHERE runs.name = ? AND number <= ? AND path = ? AND "
      "steps.id < ? AND cache_key != '{}' ORDER BY number DESC, steps.id DESC LIMIT 1",
      {run.name, run.number, step.path, step.id}, read_step);
}

void reopen_steps(Database& database, int64_t run) {
  database.write(
      "UPDATE steps SET state = 'PENDING', detail = '', failures = 0, interruptions = 0, not_before = 0, "
      "ended = 0 "
      "WHERE run = ? AND is_current AND state IN ('FAILED', 'CANCELED')",
      {run});
}

void add_attempt(Database& database, const Step& step, const Attempt& attempt) {
  database.write("INSERT INTO attempts VALUES (?, ?, ?, ?, '', '', ?, 0)",
                 {step.id, attempt.number, attempt.token, attempt.gpus, attempt.started});
}

void end_attempt(Database& database, const Step& step, std::string_view ending, const std::string& detail,
                 Millis ended) {
  database.write("UPDATE attempts SET ending = ?, detail = ?, ended = ? WHERE step = ? AND number = ?",
                 {ending, detail, ended, step.id, step.attempts});
}

void forget_attempt(Database& database, const Step& step) {
  database.write("DELETE FROM attempts WHERE step = ? AND number = ?", {step.id, step.attempts});
}

std::vector<Attempt> attempts_of(Database& database, int64_t step) {
  return database.rows(
      "SELECT number, token, gpus, ending, detail, started, ended FROM attempts WHERE step = ? ORDER BY "
      "number",
      {step}, read_attempt);
}

std::vector<Attempt> attempts_in_run(Database& database, int64_t run) {
  return database.rows(
      "SELECT number, token, gpus, ending, detail, started, ended FROM attempts WHERE step IN (SELECT id "
      "FROM "
      "steps WHERE run = ?)",
      {run}, read_attempt);
}

void add_lineage(Database& database, int64_t step, const std::vector<Link>& links) {
  int64_t position = 0;
  for (const auto& [is_output, port, artifact] : links) {
    database.write("INSERT OR REPLACE INTO lineage VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                   {step, is_output ? 1 : 0, port, position++, artifact.uri, artifact.type, artifact.digest,
                    artifact.producer});
  }
}

std::optional<Step> step_with_execution(Database& database, int64_t run, const std::string& execution) {
  const auto id = database.first("SELECT id FROM steps WHERE run = ? AND execution = ? AND source = 0",
                                 {run, execution}, integer_of);
  return id ? std::optional(step_with_id(database, *id)) : std::nullopt;
}

std::vector<Link> lineage_of(Database& database, int64_t step) {
  return database.rows(
      "SELECT is_output, port, uri, type, digest, producer FROM lineage WHERE step = ? ORDER BY is_output, "
      "port, position",
      {step}, [](Row& row) {
        return Link{row.integer() != 0,
                    row.text(),
                    {.uri = row.text(), .type = row.text(), .digest = row.text(), .producer = row.text()}};
      });
}

std::vector<Step> readers_of(Database& database, const std::string& uri, int64_t most) {
  return database.rows(
      SELECT_STEPS
      "steps CROSS JOIN runs ON run = number WHERE steps.id IN (SELECT step FROM lineage WHERE "
      "uri = ? AND NOT is_output) AND is_current AND NOT is_removed ORDER BY steps.id DESC LIMIT ?",
      {uri, most}, read_step);
}

}  // namespace cogway::store
