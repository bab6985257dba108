#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "plan/artifact.hpp"
#include "store/runs.hpp"

namespace cogway::store {

// An execution is named by this many hexadecimal digits, which also end the name of its folder.
constexpr size_t kExecutionDigits = 12;

struct Step {
  int64_t id = 0;
  int64_t run = 0;
  std::string path;
  std::string name;
  std::string execution;  // Names the execution that made its result, which may be another step's.
  std::string folder;     // Where that execution's outputs are.
  int64_t source = 0;
  // These three are JSON. They stay text because most readers only compare or pass them on.
  std::string cache_key = "{}";
  std::string parameters = "{}";
  std::string outputs = "{}";
  std::string cache_note;  // Why the cache did not serve, if the key alone would not tell.
  bool is_cacheable = false;
  plan::State state = plan::State::Pending;
  std::string detail;  // Why it failed, was skipped or waits.
  int64_t attempts = 0;
  int64_t failures = 0;
  int64_t interruptions = 0;  // In a row, each soon after the start.
  std::string attempt;
  Millis not_before = 0;
  Millis started = 0;
  Millis ended = 0;

  bool is_cached() const { return source != 0; }
  // Its attempt waits in a cluster's queue, for the reason in `detail`.
  bool is_queued() const { return state == plan::State::Running && !detail.empty(); }
  plan::State shown_state() const { return is_queued() ? plan::State::Pending : state; }
};

struct Attempt {
  int64_t number = 0;
  std::string token;
  std::string gpus;
  std::string ending;  // Empty while it runs.
  std::string detail;
  Millis started = 0;
  Millis ended = 0;
};

struct Link {
  bool is_output = false;
  std::string port;
  plan::Artifact artifact;
};

// Adds the step, or updates it if it has an id.
void save(Database& database, Step& step);
// Hides a step that its run no longer has. Other runs may still use its result.
void retire(Database& database, int64_t step);

Step step_with_id(Database& database, int64_t id);
std::optional<Step> step_at(Database& database, int64_t run, const std::string& path);
// In the order that the run came to them. `visit` must not write to the store.
void visit_steps(Database& database, int64_t run, const std::function<void(const Step&)>& visit);
// The same for those after the step `after`, and those among `others`.
void visit_later_steps(Database& database, int64_t run, int64_t after, const std::vector<int64_t>& others,
                       const std::function<void(const Step&)>& visit);
// Newest first.
std::vector<Step> latest_steps(Database& database, int64_t run, int64_t most);
// By the name of the state that users see.
std::map<std::string, int64_t> count_steps(Database& database, int64_t run);
std::vector<Step> steps_in(Database& database, int64_t run, plan::State state);
// The running steps of other runs at the path of `step`, with its cache key.
std::vector<Step> find_running_duplicates(Database& database, const Step& step);
// Saves the source, execution and output directory of a step that became a cache hit while it waited.
void save_source(Database& database, const Step& step);
int64_t count_retired_work(Database& database, const Step& step);
std::vector<int64_t> step_ids_of(Database& database, int64_t run);
// The last time before this that a run of the same pipeline computed a key at the same path.
std::optional<Step> earlier_step(Database& database, const Run& run, const Step& step);
// Gives the failed and canceled steps of a run that ended their retries back.
void reopen_steps(Database& database, int64_t run);

void add_attempt(Database& database, const Step& step, const Attempt& attempt);
void end_attempt(Database& database, const Step& step, std::string_view ending, const std::string& detail,
                 Millis ended);
void forget_attempt(Database& database, const Step& step);
std::vector<Attempt> attempts_of(Database& database, int64_t step);
// With those at steps that a resume has replaced.
std::vector<Attempt> attempts_in_run(Database& database, int64_t run);

void add_lineage(Database& database, int64_t step, const std::vector<Link>& links);
std::optional<Step> step_with_execution(Database& database, int64_t run, const std::string& execution);
std::vector<Link> lineage_of(Database& database, int64_t step);
// The steps of listed runs that were given the artifact, newest first.
std::vector<Step> readers_of(Database& database, const std::string& uri, int64_t most);

}  // namespace cogway::store
