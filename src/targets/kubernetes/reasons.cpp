#include "targets/kubernetes/reasons.hpp"

#include <algorithm>
#include <csignal>

namespace cogway::targets::kubernetes {
namespace {

using launcher::Ending;
using launcher::Exit;

// What is missing may be on its way, as when objects are applied together.
constexpr Millis kObjectPatience = 10'000;
constexpr Millis kRegistryPatience = 300'000;
constexpr Millis kMountPatience = 900'000;

const Json& condition(const Json& pod, std::string_view type) {
  static const Json none;
  const Json& all = at(pod, "status.conditions");
  const auto found =
      std::find_if(all.begin(), all.end(), [&](const Json& each) { return text_at(each, "type") == type; });
  return found == all.end() ? none : *found;
}

std::string reason_and_message(const Json& holder) {
  const std::string message = excerpt(text_at(holder, "message"), 600);
  return text_at(holder, "reason") + (message.empty() ? "" : ": " + message);
}

std::vector<Json> all_statuses(const Json& pod) {
  std::vector<Json> statuses;
  for (const auto* list : {"status.initContainerStatuses", "status.containerStatuses"})
    statuses.insert(statuses.end(), at(pod, list).begin(), at(pod, list).end());
  return statuses;
}

// "exceeded quota: q, requested: pods=1, used: pods=0, limited: pods=0".
bool exceeds_idle_quota(const std::string& message) {
  const size_t start = message.find("used: ");
  const size_t end = message.find(", limited");
  return start != std::string::npos && end != std::string::npos &&
         std::ranges::all_of(split(message.substr(start, end - start), ','),
                             [](const std::string& part) { return part.ends_with("=0"); });
}

}  // namespace

const Json& container_status(const Json& pod, std::string_view name) {
  static const Json none;
  const Json& all = at(pod, "status.containerStatuses");
  const auto found =
      std::find_if(all.begin(), all.end(), [&](const Json& each) { return text_at(each, "name") == name; });
  return found == all.end() ? none : *found;
}

bool has_started(const Json& pod) {
  const Json& all = at(pod, "status.containerStatuses");
  return !all.empty() && std::all_of(all.begin(), all.end(),
                                     [](const Json& each) { return at(each, "state.waiting").is_null(); });
}

Obstacle obstacle_of(const Json& pod, bool is_probe) {
  if (const Json& scheduled = condition(pod, "PodScheduled"); text_at(scheduled, "status") == "False") {
    const std::string message = text_at(scheduled, "message");
    // The rest says that no other pod could be preempted.
    const std::string reason(
        trim(message.substr(0, std::min(message.find("preemption:"), message.find("no new claims")))));
    const bool lacks_claim = contains(reason, "persistentvolumeclaim") && contains(reason, "not found");
    return {excerpt(reason, 600), lacks_claim ? std::optional(kObjectPatience) : std::nullopt, true};
  }
  for (const Json& status : all_statuses(pod)) {
    const Json& waiting = at(status, "state.waiting");
    const std::string kind = text_at(waiting, "reason");
    const std::string reason = reason_and_message(waiting);
    if (kind == "InvalidImageName" || kind == "ErrImageNeverPull") return {reason, 0};
    if (kind.starts_with("CreateContainer") || kind == "RunContainerError") return {reason, kObjectPatience};
    if (kind != "ErrImagePull" && kind != "ImagePullBackOff") continue;
    if (says_any(lowercase(reason), {"not found", "manifest unknown", "denied", "unauthorized", "forbidden",
                                     "no match for platform"}))
      return {reason, 0};
    return {reason, is_probe && !contains(reason, "QPS") ? kObjectPatience / 2 : kRegistryPatience};
  }
  return {};
}

Obstacle obstacle_in(const Json& event) {
  const std::string kind = text_at(event, "reason");
  const std::string reason = reason_and_message(event);
  if (kind == "FailedCreate") {
    const bool may_pass = contains(reason, "exceeded quota")
                              ? !exceeds_idle_quota(reason)
                              : !says_any(reason, {"forbidden", "is invalid", "denied"});
    return {reason, may_pass ? std::nullopt : std::optional(kObjectPatience)};
  }
  if (kind == "FailedMount" && says_any(reason, {"not found", "non-existent", "type check failed"}))
    return {reason, kObjectPatience};
  if (kind == "FailedMount" || kind == "FailedAttachVolume") return {reason, kMountPatience};
  // The autoscaler has no kind of node for it, as opposed to none left.
  if (kind == "NotTriggerScaleUp" && !says_any(reason, {"max ", "backoff", "limit", "quota"}))
    return {reason, kRegistryPatience};
  return {kind == "FailedScheduling" ? "" : reason};
}

bool is_hopeless(const Json& pod, const std::string& reason, const Nodes& nodes) {
  if (nodes.can_grow()) return false;
  if (nodes.are_known()) return !nodes.why_never(member(pod, "spec")).empty();
  return says_any(reason, {"didn't match Pod's node affinity", "untolerated taint"}) &&
         !says_any(reason, {"Insufficient", "Too many", "unschedulable", "node.kubernetes.io/", "free ports",
                            "pod affinity", "anti-affinity"});
}

Exit exit_of(const Pods& pods, std::optional<Exit> told, const std::string& stray_line) {
  std::optional<Exit> fault;
  for (const auto& entry : pods) {
    const Json& pod = entry.second.object;
    const Json& disruption = condition(pod, "DisruptionTarget");
    const std::string stopped =
        reason_and_message(text_at(disruption, "status") == "True" ? disruption : member(pod, "status"));
    // An eviction for its own use of the disk would only happen again.
    if (says_any(stopped, {"exceeds the total limit", "exceeds the limit", "exceeded its local ephemeral"}))
      return {.detail = "its pod was evicted: " + stopped};
    if (text_at(pod, "status.reason") == "DeadlineExceeded")
      return {.detail = reason_and_message(member(pod, "status"))};
    if (!stopped.empty() && (!told || told->ending != Ending::Failed))
      return {.ending = Ending::Interrupted,
              .detail = std::format("it was preempted ({})", stopped),
              .is_suspect = contains(stopped, "was low on resource")};
    for (const Json& status : all_statuses(pod)) {
      const Json& ended = at(status, "state.terminated");
      const std::string name = text_at(status, "name");
      const std::string kind = text_at(ended, "reason");
      // On cgroup v1, a container has that reason if any of its processes was ever killed for memory.
      const bool was_stopped = told && told->ending == Ending::Interrupted &&
                               (entry.second.deleted_at != 0 || entry.second.is_gone);
      if (kind == "OOMKilled" && !was_stopped) {
        fault = Exit{.detail = "out of memory: Kubernetes says OOMKilled. Raise its memory limit"};
      } else if (!told && !fault && (kind == "StartError" || kind == "ContainerCannotRun")) {
        fault = Exit{.ending = Ending::Unplaced, .detail = reason_and_message(ended)};
      } else if (!told && !fault && kind == "Error" && entry.second.deleted_at == 0 &&
                 !entry.second.is_gone && member(ended, "exitCode") != 128 + SIGKILL) {
        fault = Exit{.detail = std::format("its container {} ended with status {}{}", name,
                                           text_at(ended, "exitCode"),
                                           stray_line.empty() ? "" : ": " + stray_line)};
      }
    }
  }
  return fault.value_or(
      told.value_or(Exit{.ending = Ending::Interrupted, .detail = "its pod was deleted or lost"}));
}

}  // namespace cogway::targets::kubernetes
