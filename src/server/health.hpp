#pragma once

#include "server/proxy.hpp"
#include "serving/endpoints.hpp"

namespace cogway::server {

// Tests one replica again and again, on a thread of its own, so that a slow one delays no other.
class HealthWatch {
 public:
  // `on_news` is called from that thread. With `must_verify`, the first healthy answer is followed by the
  // deployment's own test.
  HealthWatch(const serving::Deployment& deployment, int port, const std::string& guard_directory,
              bool must_verify, std::function<void()> on_news);
  HealthWatch(const HealthWatch&) = delete;
  HealthWatch& operator=(const HealthWatch&) = delete;
  ~HealthWatch();

  const std::shared_ptr<Backend>& backend() const;
  // Why it failed that test; empty if it has not.
  std::string objection() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace cogway::server
