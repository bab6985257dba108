#pragma once

#include <map>
#include <mutex>

#include "runner/orders.hpp"
#include "server/rollouts.hpp"

namespace cogway::server {

// The variable by which a driver gets the secrets that its pipeline held, as JSON.
constexpr const char* kSecretsVariable = "COGWAY_PIPELINE_SECRETS";

// Starts the server's runs, each in a `cogway` process of its own that outlives the server.
class Dispatcher {
 public:
  Dispatcher(const store::Home& home, const runner::Origin& origin, Proxy& proxy, size_t most_runs);

  // With `ends_when_idle`, it ends the process once nothing needs a server.
  [[noreturn]] void run(bool ends_when_idle);

  // Any thread may call these: the first after a change to the store, the second before a new run is
  // committed. `owner_id` is that of a run, a recurring run, a pipeline version or an origin.
  void wake() const;
  void hold_secrets(const std::string& owner_id, const formats::BakedSecrets& secrets);
  // Those held for the run, its recurring run and its pipeline version.
  formats::BakedSecrets get_secrets(const store::Run& run);
  // Those held for the command that the run came from.
  Environment get_variables(const store::Run& run);

 private:
  struct Driver {
    pid_t id;
    Fd end;
  };

  // Returns how long it may sleep.
  Millis tend();
  void reap();
  // Unless it has a driver, or had one that has just failed.
  void start(const std::string& run_id);
  void end_if_idle();

  runner::StateStore state_;
  const runner::Origin& origin_;
  size_t most_runs_;
  Fd wakes_;
  Rollouts rollouts_;
  std::mutex mutex_;
  std::map<std::string, formats::BakedSecrets> secrets_;  // By owner. Never stored.
  std::map<std::string, Driver> drivers_;                 // By run, as is the next.
  std::map<std::string, Millis> not_before_;              // For runs that their last driver left unfinished.
};

}  // namespace cogway::server
