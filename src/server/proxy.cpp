#include "server/proxy.hpp"

#include <thread>

#include "base/error.hpp"

namespace cogway::server {
namespace {

// A model may think this long before its next word.
constexpr Millis kPatience = 600'000;
// While a crashed replica restarts, or the server has just started, a request waits this long for one.
constexpr Millis kLongestWait = 5000;

}  // namespace

struct Proxy::Choice {
  std::shared_ptr<Backend> backend;  // Null if none is healthy. It counts the request while it is held.
  std::string deployment;
  std::string version;
  std::string predict_path;
};

void Proxy::publish(Table table) {
  const std::lock_guard lock(mutex_);
  table_ = std::move(table);
}

Proxy::Choice Proxy::choose(const std::string& endpoint) {
  const std::lock_guard lock(mutex_);
  const auto found = table_.find(endpoint);
  if (found == table_.end()) throw NotFound("there is no endpoint '{}'", excerpt(endpoint));
  if (found->second.empty()) bad_input("the endpoint '{}' serves no model. Deploy one", excerpt(endpoint));
  // A stride that shares no factor with 100 gives each its exact part of every hundred, well spread.
  const unsigned turn = turns_[endpoint]++;
  int ticket = static_cast<int>(turn % 100 * 61 % 100);
  const Share* owner = nullptr;
  std::shared_ptr<Backend> best;
  for (const Share& share : found->second) {
    std::shared_ptr<Backend> idlest;
    for (size_t i = 0; i < share.backends.size(); ++i) {
      const auto& backend = share.backends[(i + turn) % share.backends.size()];
      if (backend->is_healthy && (!idlest || backend->requests < idlest->requests)) idlest = backend;
    }
    // Another deployment stands in for one that is down.
    if (idlest && (!best || (ticket >= 0 && ticket < share.percent)))
      std::tie(best, owner) = std::pair(idlest, &share);
    ticket -= share.percent;
  }
  if (owner == nullptr) return {};
  ++best->requests;
  return {{best.get(), [best](Backend* /*same*/) { --best->requests; }},
          owner->deployment,
          owner->version,
          owner->predict_path};
}

Proxy::Answer Proxy::forward(const std::string& endpoint, Request request, bool wants_whole_body) {
  const bool is_prediction = request.path.empty();
  for (const Millis deadline = now() + kLongestWait; now() < deadline;) {
    Choice choice = choose(endpoint);
    if (!choice.backend) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      continue;
    }
    if (is_prediction) request.path = choice.predict_path;
    try {
      Client& client = *choice.backend->client;
      Response response =
          wants_whole_body ? client.fetch(request, kPatience) : client.send(request, kPatience);
      if (response.more)
        response.more = [more = std::move(response.more), held = choice.backend] { return more(); };
      return {std::move(response), std::move(choice.deployment), std::move(choice.version)};
    } catch (const Unreachable&) {
      choice.backend->is_healthy = false;
    }
  }
  throw Refusal(kUnavailable, "no replica of '{0}' is healthy. See `cogway endpoint show {0}`",
                excerpt(endpoint));
}

}  // namespace cogway::server
