#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "base/units.hpp"
#include "store/database.hpp"

// Which runs use which results, and the removal of their rows.
namespace cogway::store {

struct RetainedRun {
  struct Result {
    int64_t step;
    std::string folder;
  };

  int64_t number = 0;
  std::string id;
  std::string name;
  Millis ended = 0;
  bool is_live = false;
  bool is_removed = false;
  std::vector<Result> results;     // Of its own executions.
  std::set<int64_t> uses;          // Other runs' results that it reused, was given or passed on.
  std::set<std::string> paths;     // The absolute paths among its values.
  std::set<std::string> packages;  // That part of its steps' keys.
};

struct Retention {
  std::vector<RetainedRun> runs;  // Oldest first.
  std::set<int64_t> models;       // Results that are registered as models.
  Strings model_paths;
};

Retention read_retention(Database& database);

// Of the run's output artifacts, and of the models that were registered since it started.
Strings list_output_and_model_uris(Database& database, int64_t run);

// Takes the run off the lists, and marks those of its steps that are in `freed` as no longer kept.
void hide_run(Database& database, int64_t run, const std::set<int64_t>& freed);
// Takes the steps so marked out of the cache.
void drop_unkept_results(Database& database);
// Deletes the run's steps but those in `remaining`.
void delete_steps(Database& database, int64_t run, const std::set<int64_t>& remaining);
void delete_run(Database& database, int64_t run);
void prune_pipelines_and_digests(Database& database);

}  // namespace cogway::store
