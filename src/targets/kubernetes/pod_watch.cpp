#include "targets/kubernetes/pod_watch.hpp"

#include <algorithm>

#include "targets/kubernetes/manifests.hpp"

namespace cogway::targets::kubernetes {
namespace {

// The server ends each watch after this long. One that lasts much longer is on a dead connection.
constexpr int kWatchSeconds = 480;
constexpr Millis kShortestWatch = 1000;
constexpr Millis kNodePatience = 30'000;

}  // namespace

bool Pod::is_over() const {
  const std::string phase = text_at(object, "status.phase");
  const Json& containers = at(object, "status.containerStatuses");
  const auto has_ended = [](const Json& container) { return !at(container, "state.terminated").is_null(); };
  return is_gone || phase == "Succeeded" || phase == "Failed" || is_stranded() ||
         (!containers.empty() && std::all_of(containers.begin(), containers.end(), has_ended));
}

bool Pod::is_stranded() const {
  const Millis grace =
      parse_integer(text_at(object, "metadata.deletionGracePeriodSeconds")).value_or(0) * 1000;
  return !is_gone && deleted_at != 0 && now() > deleted_at + grace + kNodePatience;
}

bool PodWatch::is_empty() const {
  return std::ranges::all_of(pods_, [](const auto& attempt) {
    return std::ranges::all_of(attempt.second, [](const auto& pod) { return pod.second.is_gone; });
  });
}

std::optional<Millis> PodWatch::keep_up() {
  if (watch_ && !watch_->has_ended && !version_.empty()) return std::nullopt;
  // A list also tells why a watch failed, and renews the credentials.
  if (watch_ && !watch_->response.is_good()) version_.clear();
  if (watch_ && now() - opened_at_ < kShortestWatch) return opened_at_ + kShortestWatch - now();
  watch_.reset();
  if (version_.empty()) list();
  line_.clear();
  opened_at_ = now();
  watch_ =
      api_.stream(std::format("{}?{}&watch=1&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
                              api_.path("pods"), selector_, kWatchSeconds, version_),
                  Millis{kWatchSeconds + 30} * 1000, [this](std::string_view bytes) { take(bytes); });
  return std::nullopt;
}

void PodWatch::list() {
  Json listed = api_.list(api_.path("pods") + "?" + selector_);
  for (auto& attempt : pods_) {
    for (auto& pod : attempt.second) pod.second.is_gone = true;
  }
  for (Json& object : listed["items"]) see(std::move(object), false);
  version_ = text_at(listed, "metadata.resourceVersion");
}

void PodWatch::take(std::string_view bytes) {
  for (size_t end = bytes.find('\n'); end != std::string_view::npos && !version_.empty();
       end = bytes.find('\n')) {
    Json event = Json::parse(std::exchange(line_, "").append(bytes.substr(0, end)), nullptr, false);
    bytes.remove_prefix(end + 1);
    const std::string type = text_at(event, "type");
    // An error, such as that the version has expired, has none.
    version_ = text_at(event, "object.metadata.resourceVersion");
    if (type == "ADDED" || type == "MODIFIED" || type == "DELETED")
      see(std::move(event["object"]), type == "DELETED");
  }
  line_ += bytes;
}

void PodWatch::see(Json object, bool is_gone) {
  object["metadata"].erase("managedFields");
  const std::string token = text_of(member(at(object, "metadata.labels"), kAttemptLabel));
  if (is_gone && !pods_.contains(token)) return;
  Pod& pod = pods_[token][text_at(object, "metadata.name")];
  if (pod.deleted_at == 0 && !at(object, "metadata.deletionTimestamp").is_null()) pod.deleted_at = now();
  pod.object = std::move(object);
  pod.is_gone = is_gone;
}

}  // namespace cogway::targets::kubernetes
