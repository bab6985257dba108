#include "store/schema.hpp"

#include <array>

#include "base/error.hpp"

namespace cogway::store {
namespace {

// Entry N takes the state from version N to N + 1. A released entry never changes.
constexpr std::array kMigrations{R"(
CREATE TABLE pipelines (digest TEXT PRIMARY KEY, text BLOB NOT NULL);

CREATE TABLE runs (
  number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, name TEXT NOT NULL, file TEXT NOT NULL,
  pipeline TEXT NOT NULL, folder TEXT NOT NULL, options TEXT NOT NULL, parameters TEXT NOT NULL,
  state TEXT NOT NULL, error TEXT NOT NULL, outputs TEXT NOT NULL,
  created INTEGER NOT NULL, deadline INTEGER NOT NULL, ended INTEGER NOT NULL,
  defaults TEXT NOT NULL,  -- The values of the parameters that were not given.
  title TEXT NOT NULL, description TEXT NOT NULL, experiment TEXT NOT NULL, schedule TEXT NOT NULL,
  origin TEXT NOT NULL,  -- JSON: what an API is to repeat of how it was submitted.
  is_served INTEGER NOT NULL,  -- A server starts it, and resumes it if it is abandoned.
  storage TEXT NOT NULL,  -- AVAILABLE or ARCHIVED.
  is_canceling INTEGER NOT NULL DEFAULT 0,
  is_removed INTEGER NOT NULL DEFAULT 0  -- Collected, but for the steps that other runs still use.
);
CREATE INDEX runs_by_name ON runs (name, number);
CREATE INDEX runs_by_creation ON runs (is_removed, created, number, storage, state);
CREATE INDEX runs_by_end ON runs (is_removed, ended);
CREATE INDEX runs_by_title ON runs (is_removed, title);
CREATE INDEX runs_by_state ON runs (is_removed, state, created);
CREATE INDEX runs_by_experiment ON runs (is_removed, experiment, created, number, storage, state);
CREATE INDEX runs_by_schedule ON runs (is_removed, schedule, state);

-- Experiments, pipelines, schedules, models, endpoints and the like; see catalog.hpp.
CREATE TABLE catalog (
  number INTEGER PRIMARY KEY, kind TEXT NOT NULL, id TEXT NOT NULL UNIQUE, parent TEXT NOT NULL,
  title TEXT NOT NULL, description TEXT NOT NULL, state TEXT NOT NULL, created INTEGER NOT NULL, body TEXT NOT NULL
);
CREATE INDEX catalog_by_title ON catalog (kind, title, parent);
CREATE INDEX catalog_by_state ON catalog (kind, state);
CREATE INDEX catalog_by_parent ON catalog (kind, parent, created);
INSERT INTO catalog VALUES (1, 'experiment', '00000000-0000-0000-0000-000000000000', '', 'Default',
  'Runs that name no experiment', 'AVAILABLE', strftime('%s') * 1000, '{}');
INSERT INTO catalog VALUES (2, 'experiment', '00000000-0000-0000-0000-000000000001', '', 'Endpoints',
  'The replicas of deployed models', 'AVAILABLE', strftime('%s') * 1000, '{}');

-- One row for each execution or reuse of a step. A resume that must redo a step adds a row.
CREATE TABLE steps (
  id INTEGER PRIMARY KEY, run INTEGER NOT NULL, path TEXT NOT NULL, name TEXT NOT NULL, is_current INTEGER NOT NULL,
  execution TEXT NOT NULL, folder TEXT NOT NULL,
  source INTEGER NOT NULL,  -- The step whose result it reuses, or 0.
  cache_key TEXT NOT NULL, cache_note TEXT NOT NULL, is_cacheable INTEGER NOT NULL, parameters TEXT NOT NULL,
  state TEXT NOT NULL, detail TEXT NOT NULL, outputs TEXT NOT NULL,
  attempts INTEGER NOT NULL, failures INTEGER NOT NULL, interruptions INTEGER NOT NULL,
  attempt TEXT NOT NULL,  -- The latest one's token.
  not_before INTEGER NOT NULL, started INTEGER NOT NULL, ended INTEGER NOT NULL
);
CREATE INDEX steps_by_path ON steps (run, path);

CREATE TABLE attempts (
  step INTEGER NOT NULL, number INTEGER NOT NULL, token TEXT NOT NULL, gpus TEXT NOT NULL,
  ending TEXT NOT NULL, detail TEXT NOT NULL, started INTEGER NOT NULL, ended INTEGER NOT NULL,
  PRIMARY KEY (step, number)
) WITHOUT ROWID;

CREATE TABLE lineage (
  step INTEGER NOT NULL, is_output INTEGER NOT NULL, port TEXT NOT NULL, position INTEGER NOT NULL,
  uri TEXT NOT NULL, type TEXT NOT NULL, digest TEXT NOT NULL, producer TEXT NOT NULL,
  PRIMARY KEY (step, is_output, port, position)
) WITHOUT ROWID;

CREATE TABLE cache (
  key TEXT NOT NULL, path TEXT NOT NULL, step INTEGER NOT NULL,
  input_places TEXT NOT NULL,  -- Set if the result names its inputs' URIs, and so only holds for those.
  PRIMARY KEY (key, path)
) WITHOUT ROWID;

CREATE TABLE digests (path TEXT PRIMARY KEY, signature TEXT NOT NULL, digest TEXT NOT NULL) WITHOUT ROWID;

-- The machine's queue: what steps hold (attempt is set) or wait for, oldest first.
CREATE TABLE leases (
  ticket INTEGER PRIMARY KEY, step INTEGER NOT NULL UNIQUE, run TEXT NOT NULL, attempt TEXT NOT NULL,
  millicpus INTEGER NOT NULL, memory INTEGER NOT NULL, gpu_count INTEGER NOT NULL, gpu_model TEXT NOT NULL,
  gpus TEXT NOT NULL
);
)",
                                 R"(
-- How many runs there are of each sort, so that no list has to count them.
CREATE TABLE run_counts (
  is_removed INTEGER NOT NULL, experiment TEXT NOT NULL, storage TEXT NOT NULL, state TEXT NOT NULL,
  runs INTEGER NOT NULL, PRIMARY KEY (is_removed, experiment, storage, state)
) WITHOUT ROWID;
INSERT INTO run_counts SELECT is_removed, experiment, storage, state, count(*) FROM runs GROUP BY 1, 2, 3, 4;
CREATE TRIGGER run_added AFTER INSERT ON runs BEGIN
  INSERT INTO run_counts VALUES (new.is_removed, new.experiment, new.storage, new.state, 1)
    ON CONFLICT (is_removed, experiment, storage, state) DO UPDATE SET runs = runs + 1;
END;
CREATE TRIGGER run_deleted AFTER DELETE ON runs BEGIN
  UPDATE run_counts SET runs = runs - 1
    WHERE (is_removed, experiment, storage, state) = (old.is_removed, old.experiment, old.storage, old.state);
END;
CREATE TRIGGER run_changed AFTER UPDATE OF is_removed, experiment, storage, state ON runs BEGIN
  UPDATE run_counts SET runs = runs - 1
    WHERE (is_removed, experiment, storage, state) = (old.is_removed, old.experiment, old.storage, old.state);
  INSERT INTO run_counts VALUES (new.is_removed, new.experiment, new.storage, new.state, 1)
    ON CONFLICT (is_removed, experiment, storage, state) DO UPDATE SET runs = runs + 1;
END;
CREATE INDEX runs_by_state_and_number ON runs (state, number);
)",
                                 R"(
-- Earlier results have no access lists, so none of them can be validated. One key now has several results.
DROP TABLE cache;
CREATE TABLE cache (
  key TEXT NOT NULL, path TEXT NOT NULL, step INTEGER NOT NULL,
  input_places TEXT NOT NULL,  -- Set if the result only holds for these input URIs.
  PRIMARY KEY (key, path, step)
) WITHOUT ROWID;

CREATE TABLE access_lists (id INTEGER PRIMARY KEY AUTOINCREMENT, digest TEXT NOT NULL UNIQUE, text TEXT NOT NULL);
CREATE TABLE observed_accesses (step INTEGER PRIMARY KEY, list INTEGER NOT NULL);
CREATE INDEX observed_accesses_by_list ON observed_accesses (list);

-- A step without a row has the id that its run and path give it.
CREATE TABLE step_instances (
  step INTEGER PRIMARY KEY, instance TEXT NOT NULL, generation INTEGER NOT NULL,
  previous_instance TEXT NOT NULL, previous_generation INTEGER NOT NULL
);

CREATE TRIGGER step_deleted AFTER DELETE ON steps BEGIN
  DELETE FROM observed_accesses WHERE step = old.id;
  DELETE FROM step_instances WHERE step = old.id;
END;
CREATE TRIGGER access_list_released AFTER DELETE ON observed_accesses BEGIN
  DELETE FROM access_lists WHERE id = old.list AND NOT EXISTS (SELECT 1 FROM observed_accesses WHERE list = old.list);
END;

CREATE INDEX running_steps ON steps (path) WHERE state = 'RUNNING';
)"};

int64_t version_of(Database& database) {
  return database.first("PRAGMA user_version", {}, integer_of).value_or(0);
}

}  // namespace

void migrate(Database& database) {
  if (version_of(database) == std::ssize(kMigrations)) return;
  database.begin();
  const int64_t version = version_of(database);
  if (version < 0 || version > std::ssize(kMigrations)) {
    bad_environment(
        "the state folder has format version {}, but this Cogway knows up to {}. Upgrade Cogway, or set "
        "COGWAY_HOME to another folder",
        version, kMigrations.size());
  }
  for (auto next = static_cast<size_t>(version); next < kMigrations.size(); ++next)
    database.script(kMigrations.at(next));
  database.script(std::format("PRAGMA user_version={}", kMigrations.size()).c_str());
  database.commit();
}

}  // namespace cogway::store
