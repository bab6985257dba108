#include "server/health.hpp"

#include <thread>

namespace cogway::server {
namespace {

constexpr Millis kProbePatience = 10'000;
constexpr Millis kVerifyPatience = 600'000;
constexpr auto kHealthyInterval = std::chrono::seconds(1);
constexpr auto kUnhealthyInterval = std::chrono::milliseconds(50);
// One slow answer under load is no reason to take a replica's traffic away.
constexpr int kMostMisses = 3;

Request request_to(const std::string& path, const std::string& body) {
  return {.method = body.empty() ? "GET" : "POST",
          .path = path,
          .headers = {{"content-type", "application/json"}},
          .body = body};
}

// An answer may say more than is expected of it, such as which model gave it.
bool meets(const Json& answer, const Json& expected) {
  if (!expected.is_object()) return answer == expected;
  for (const auto& [key, value] : expected.items()) {
    if (!answer.contains(key) || !meets(answer[key], value)) return false;
  }
  return true;
}

}  // namespace

struct HealthWatch::Shared {
  std::shared_ptr<Backend> backend;
  Request probe;
  std::optional<Request> test;
  Json expected;
  std::atomic<bool> is_wanted = true;
  std::mutex mutex;
  std::string objection;

  bool answers() const {
    try {
      return backend->client->fetch(probe, kProbePatience).status == 200;
    } catch (const Refusal&) {
      return false;
    }
  }

  std::string verify(const Request& request) const {
    try {
      const Response response = backend->client->fetch(request, kVerifyPatience);
      if (response.status == 200 && meets(parse_foreign_json(response.body), expected)) return "";
      return std::format("its answer was {} {}, not {}", response.status, excerpt(response.body, 300),
                         excerpt(dump(expected), 300));
    } catch (const std::runtime_error& failure) {
      return std::format("it gave no JSON answer: {}", failure.what());
    }
  }

  void watch(const std::function<void()>& on_news) {
    for (int misses = kMostMisses; is_wanted;) {
      misses = answers() ? 0 : std::min(misses + 1, kMostMisses);
      if (misses == 0 && test) {
        std::string found = verify(*std::exchange(test, std::nullopt));
        is_wanted = is_wanted && found.empty();
        const std::lock_guard lock(mutex);
        objection = std::move(found);
      }
      const bool is_healthy = is_wanted && (misses == 0 || (backend->is_healthy && misses < kMostMisses));
      if (backend->is_healthy.exchange(is_healthy) != is_healthy || !is_wanted) on_news();
      std::this_thread::sleep_for(is_healthy && misses == 0 ? kHealthyInterval : kUnhealthyInterval);
    }
  }
};

HealthWatch::HealthWatch(const serving::Deployment& deployment, int port, const std::string& guard_directory,
                         bool must_verify, std::function<void()> on_news)
    : shared_(std::make_shared<Shared>()) {
  shared_->backend = std::make_shared<Backend>(port, guard_directory);
  shared_->probe = request_to(deployment.health_path, deployment.health_body);
  if (must_verify && !deployment.verify.is_null()) {
    shared_->test = request_to(deployment.predict_path, dump(deployment.verify.at("request")));
    shared_->expected = deployment.verify.at("expected");
  }
  std::thread([shared = shared_, tell = std::move(on_news)] { shared->watch(tell); }).detach();
}

HealthWatch::~HealthWatch() {
  shared_->is_wanted = false;
}

const std::shared_ptr<Backend>& HealthWatch::backend() const {
  return shared_->backend;
}

std::string HealthWatch::objection() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->objection;
}

}  // namespace cogway::server
