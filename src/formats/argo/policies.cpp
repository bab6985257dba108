#include "formats/argo/policies.hpp"

#include <algorithm>

namespace cogway::formats::argo {
namespace {

// Go's "1h30m", or a number of seconds.
Millis read_duration(const Node& node) {
  const std::string whole = node.spelling();
  Millis total = 0;
  for (std::string_view rest = trim(whole); !rest.empty();) {
    const size_t end = rest.find_first_of("0123456789", rest.find_first_not_of("0123456789."));
    const auto part = parse_duration(rest.substr(0, end));
    if (!part || total > INT64_MAX / 2 - *part)
      node.fail("'{}' is not a duration. Give one such as 30s or 1h30m", excerpt(whole));
    total += *part;
    rest.remove_prefix(std::min(end, rest.size()));
  }
  return total;
}

// ISO 8601's "P30D" or "PT1H30M".
Millis read_staleness(const Node& node) {
  constexpr double kDay = 86400;
  const std::string whole = lowercase(trim(node.spelling()));
  std::string_view rest = whole;
  bool is_valid = consume(rest, "p") && !rest.empty();
  double seconds = 0;
  for (bool in_time = false; is_valid && !rest.empty();) {
    in_time = consume(rest, "t") || in_time;
    const size_t end = std::min(rest.find_first_not_of("0123456789."), rest.size());
    const auto amount = parse_double(rest.substr(0, end));
    const size_t unit = end < rest.size() ? std::string_view(in_time ? "hms" : "ymwd").find(rest[end])
                                          : std::string_view::npos;
    is_valid = amount && unit != std::string_view::npos;
    if (!is_valid) break;
    seconds += amount.value_or(0) *
               (in_time ? std::array{3600., 60., 1.}.at(unit) : kDay * std::array{365, 30, 7, 1}.at(unit));
    rest.remove_prefix(end + 1);
  }
  if (!is_valid)
    node.fail("'{}' is not an ISO 8601 duration. Give one such as P30D or PT12H", excerpt(node.spelling()));
  return static_cast<Millis>(std::min(seconds, 1e12) * 1000);
}

void read_retries(const Node& node, plan::Task& task) {
  node.only({"limit", "retryPolicy", "backoff"});
  const Node backoff = node["backoff"];
  backoff.only({"duration", "factor", "maxDuration"});
  // The others are about the platform's faults, after which a step always starts again.
  const bool covers_program =
      node["retryPolicy"].choice({"OnFailure", "Always", "OnError", "OnTransientError"}) < 2;
  int64_t limit = INT32_MAX;
  const std::string written = node["limit"].spelling();
  if (std::string_view name = written; consume(name, "{{inputs.parameters.") && name.ends_with("}}")) {
    name.remove_suffix(2);
    node["limit"].locate([&] { require_input(*task.component, std::string(name)); });
    if (covers_program) task.retries_input = name;
  } else if (node["limit"]) {
    limit = std::clamp<int64_t>(node["limit"].integer(), 0, INT32_MAX);
  }
  task.retry = plan::RetryPolicy{.retries = covers_program ? static_cast<int>(limit) : 0,
                                 .backoff = read_duration(backoff["duration"]),
                                 .factor = std::max(backoff["factor"].number(), 1.0),
                                 .longest_backoff = INT32_MAX,
                                 .give_up_after = read_duration(backoff["maxDuration"])};
}

}  // namespace

void read_policies(const Node& node, const Workflow& workflow, plan::Task& task) {
  const Node annotations = node["metadata"]["annotations"];
  const Node shown = annotations["pipelines.kubeflow.org/task_display_name"];
  task.display_name = shown ? shown.spelling() : task.name;
  if (const Node retries = node["retryStrategy"]) {
    read_retries(retries, task);
    if (node["dag"])
      workflow.findings.note(Blame::Input, task.name,
                             "a dag's retryStrategy retries its failed steps, not the whole dag");
  }
  task.use_cache =
      lowercase(node["metadata"]["labels"]["pipelines.kubeflow.org/enable_caching"].spelling()) != "false";
  if (const Node staleness = annotations["pipelines.kubeflow.org/max_cache_staleness"]) {
    task.max_staleness = read_staleness(staleness);
    task.use_cache = task.use_cache && task.max_staleness > 0;
  }
}

}  // namespace cogway::formats::argo
