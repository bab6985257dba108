#pragma once

#include <set>

#include "server/health.hpp"
#include "server/held_secrets.hpp"

namespace cogway::server {

// Brings the endpoints to what the store says they should be. Each replica is a run with one step, and so
// has a launcher, a log and leased GPUs, and outlives the server. All that matters is in the store.
class Rollouts {
 public:
  Rollouts(runner::StateStore& state, Proxy& proxy, std::function<void()> wake, HoldSecrets hold_secrets)
      : state_(state), proxy_(proxy), wake_(std::move(wake)), hold_secrets_(std::move(hold_secrets)) {}

  // Returns whether any is between two states.
  bool tend();

 private:
  void tend_starting(store::Entry& entry, serving::Deployment& deployment);
  void tend_serving(store::Entry& entry, serving::Deployment& deployment);
  void tend_draining(store::Entry& entry, const serving::Deployment& deployment);
  serving::Replica start_replica(const store::Entry& entry, const serving::Deployment& deployment);
  const HealthWatch& watch(const store::Entry& entry, const serving::Deployment& deployment,
                           const serving::Replica& replica);
  std::string last_words(const store::Run& run) const;
  // Changes the deployment under the store's lock, unless another has changed its state meanwhile.
  void change(store::Entry& entry, const std::function<void()>& edit);
  void publish();

  runner::StateStore& state_;
  Proxy& proxy_;
  std::function<void()> wake_;
  HoldSecrets hold_secrets_;
  std::map<std::string, HealthWatch> watches_;  // By run.
  std::set<std::string> routed_;                // The deployments in the proxy's table.
};

}  // namespace cogway::server
