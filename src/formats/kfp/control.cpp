#include "formats/kfp/cel.hpp"
#include "formats/kfp/placeholders.hpp"
#include "formats/kfp/task.hpp"

namespace cogway::formats::kfp {
namespace {

Millis read_duration(const Node& node, Millis fallback) {
  if (!node) return fallback;
  const auto duration = parse_duration(node.spelling());
  if (!duration) node.fail("'{}' is not a duration. Give one such as 30s", excerpt(node.spelling()));
  return *duration;
}

int64_t read_count(const Node& node) {
  const int64_t count = node.integer();
  if (count < 0 || count > INT32_MAX)
    node.fail("{} is out of range. Give a count from 0 to {}", count, INT32_MAX);
  return count;
}

plan::RetryPolicy read_retry(const Node& node, const std::string& task, Findings& findings) {
  node.only({"maxRetryCount", "backoffDuration", "backoffFactor", "backoffMaxDuration", "policy"});
  plan::RetryPolicy retry{.retries = static_cast<int>(read_count(node["maxRetryCount"]))};
  retry.backoff = read_duration(node["backoffDuration"], retry.backoff);
  retry.longest_backoff = read_duration(node["backoffMaxDuration"], retry.longest_backoff);
  if (const double factor = node["backoffFactor"].number(); factor > 0) retry.factor = factor;
  constexpr size_t kOnError = 3;
  if (node["policy"].choice({"POLICY_UNSPECIFIED", "POLICY_ALWAYS", "POLICY_ON_FAILURE", "POLICY_ON_ERROR",
                             "POLICY_ON_TRANSIENT_ERROR"}) >= kOnError) {
    retry.retries = 0;
    findings.note(Blame::Input, task,
                  "retries on platform errors need no policy: an interrupted step always restarts");
  }
  return retry;
}

std::optional<plan::Loop> read_loop(const Node& task) {
  const bool over_artifacts = static_cast<bool>(task["artifactIterator"]);
  const Node iterator = task[over_artifacts ? "artifactIterator" : "parameterIterator"];
  const auto limit = read_count(task["iteratorPolicy"].only({"parallelismLimit"})["parallelismLimit"]);
  if (!iterator) return std::nullopt;
  const Node items = iterator.only({"items", "itemInput"})["items"];
  items.only({"raw", "inputParameter", "inputArtifact"});
  plan::Loop loop{.item_name = iterator["itemInput"].required_string(),
                  .over_artifacts = over_artifacts,
                  .limit = static_cast<size_t>(limit)};
  if (const Node raw = items["raw"]; raw && !over_artifacts) {
    try {
      // The items are JSON text, which unlike the file's other constants distinguishes 1.0 from 1.
      const Json list = plan::parse_as(text_of(raw.json()), plan::Type::List);
      loop.items = raw.json().is_string() ? parse_exact_constant(list) : parse_constant(list);
    } catch (const Error& error) {
      raw.fail("the loop {}", error.what());
    }
  } else {
    loop.items_input = items[over_artifacts ? "inputArtifact" : "inputParameter"].required_string();
  }
  return loop;
}

}  // namespace

void read_control(const Node& node, plan::Task& task, Findings& findings) {
  node.only({"taskInfo", "inputs", "dependentTasks", "cachingOptions", "componentRef", "triggerPolicy",
             "artifactIterator", "parameterIterator", "retryPolicy", "iteratorPolicy"});
  task.display_name = node["taskInfo"].only({"name", "taskName"})["name"].spelling();
  if (task.display_name.empty()) task.display_name = task.name;

  const Node caching = node["cachingOptions"];
  task.use_cache = caching.only({"enableCache", "cacheKey"})["enableCache"].boolean();
  task.cache_key = caching["cacheKey"].spelling();

  const Node trigger = node["triggerPolicy"];
  trigger.only({"condition", "strategy"});
  task.runs_after_failure =
      trigger["strategy"].choice({"TRIGGER_STRATEGY_UNSPECIFIED", "ALL_UPSTREAM_TASKS_SUCCEEDED",
                                  "ALL_UPSTREAM_TASKS_COMPLETED"}) == 2;
  if (const std::string condition = trigger["condition"].spelling(); !condition.empty()) {
    task.condition = trigger["condition"].locate([&] { return parse_condition(condition); });
  }
  task.loop = read_loop(node);
  if (const Node retry = node["retryPolicy"]) task.retry = read_retry(retry, task.name, findings);
}

bool is_group(const plan::Task& task) {
  return task.loop || task.condition || task.name.starts_with("condition-branches-") ||
         task.name.starts_with("exit-handler-");
}

}  // namespace cogway::formats::kfp
