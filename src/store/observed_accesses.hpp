#pragma once

#include <string>

#include "store/steps.hpp"

// The serialized access lists of steps that have succeeded. Steps with equal lists share one.
namespace cogway::store {

// Returns the list's id.
int64_t save_access_list(Database& database, int64_t step, const std::string& text);
// 0 if the step has none.
int64_t find_access_list(Database& database, int64_t step);
std::string load_access_list(Database& database, int64_t list);

// The list's id for each current step of `run` that has one, or whose source has, in the order of the steps.
std::vector<std::pair<int64_t, int64_t>> list_run_access_lists(Database& database, int64_t run);

// Whether a later run of the same pipeline has executed a step at the path of `step`.
bool has_later_execution(Database& database, const Step& step);

}  // namespace cogway::store
