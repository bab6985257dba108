#pragma once

#include <string>

#include "store/steps.hpp"

namespace cogway::store {

// Makes a step's result findable by its key. `input_places` is empty unless it only holds for those. It
// replaces the earlier result with the same `access_list`, and the oldest of too many with others.
void index_result(Database& database, const std::string& key, const Step& step,
                  const std::string& input_places, int64_t access_list);

// The steps of other runs than that of `step` that have this key at its path, newest first.
std::vector<int64_t> find_results_at_path(Database& database, const std::string& key, const Step& step,
                                          const std::string& input_places);
// Those at any path, newest first.
std::vector<int64_t> find_results(Database& database, const std::string& key, int64_t run,
                                  const std::string& input_places);
// Whether another run is live, or has ended since `run` was created, and so may have added results.
bool has_run_since(Database& database, const Run& run);
bool is_indexed(Database& database, const std::string& key, int64_t step);
void drop_result(Database& database, const std::string& key, int64_t step);

// Digests that are known for files with these attributes.
std::optional<std::string> recall_digest(Database& database, const std::string& path,
                                         const std::string& signature);
void remember_digest(Database& database, const std::string& path, const std::string& signature,
                     const std::string& digest);

}  // namespace cogway::store
