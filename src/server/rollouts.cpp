#include "server/rollouts.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/hash.hpp"
#include "launcher/replica_guard.hpp"

namespace cogway::server {
namespace {

using namespace serving;

// A stream that goes on for longer than this after its deployment was replaced is cut.
constexpr Millis kLongestDrain = 600'000;
constexpr plan::RetryPolicy kRestarts{.backoff = 250, .longest_backoff = 30'000};
constexpr Millis kHealthyLife = 60'000;
constexpr size_t kQuotedLines = 10;

Millis first_tended() {
  static const Millis kInstant = now();
  return kInstant;
}

bool is_free(int port) {
  const Fd probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(static_cast<uint16_t>(port))};
  return bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

// Below the range that the kernel hands out, so that no connection takes it while a model loads.
int pick_port(const std::set<int>& promised) {
  for (int tries = 0; tries < 1000; ++tries) {
    const auto port = static_cast<int>(20'000 + short_hash_of(random_hex(8)) % 10'000);
    if (!promised.contains(port) && is_free(port)) return port;
  }
  bad_environment("no port from 20000 to 29999 is free");
}

}  // namespace

bool Rollouts::tend() {
  first_tended();
  bool is_busy = false;
  std::set<std::string> runs;
  for (auto& entry : live_deployments(state_.database)) {
    auto deployment = entry.body.get<Deployment>();
    if (entry.state == kStarting) tend_starting(entry, deployment);
    if (entry.state == kServing) tend_serving(entry, deployment);
    if (entry.state == kDraining) tend_draining(entry, entry.body.get<Deployment>());
    for (const auto& replica : deployment.replicas) runs.insert(replica.run);
    is_busy = is_busy || entry.state != kServing || !deployment.detail.empty();
  }
  publish();
  std::erase_if(watches_, [&](const auto& entry) { return !runs.contains(entry.first); });
  return is_busy;
}

void Rollouts::change(store::Entry& entry, const std::function<void()>& edit) {
  store::Database& database = state_.database;
  database.begin();
  if (store::entry_with_id(database, store::kDeployment, entry.id).value_or(store::Entry()).state ==
      entry.state)
    edit();
  database.commit();
}

void Rollouts::tend_starting(store::Entry& entry, Deployment& deployment) {
  std::string failure;
  std::string waits_for;
  try {
    while (std::ssize(deployment.replicas) < deployment.count && failure.empty()) {
      const size_t before = deployment.replicas.size();
      change(entry, [&] {
        deployment.replicas.push_back(start_replica(entry, deployment));
        entry.body = deployment;
        save(state_.database, entry);
      });
      if (deployment.replicas.size() == before) return;
    }
  } catch (const Error& error) {
    state_.database.roll_back();
    failure = error.what();
  }
  for (const auto& replica : deployment.replicas) {
    const auto run =
        store::run_with_id(state_.database, replica.run).value_or(store::Run{.state = plan::State::Failed});
    const HealthWatch& health = watch(entry, deployment, replica);
    if (plan::is_final(run.state)) failure = "a replica ended before it was healthy: " + last_words(run);
    if (!health.objection().empty()) failure = "a replica failed its test: " + health.objection();
    if (health.backend()->is_healthy) continue;
    const auto pending = store::steps_in(state_.database, run.number, plan::State::Pending);
    waits_for = pending.empty() || pending.front().detail.empty()
                    ? std::format("waiting for {} to answer", deployment.health_path)
                    : pending.front().detail;
  }
  // Time without a server does not count: nobody asked the replicas then.
  if (failure.empty() && !waits_for.empty() &&
      now() - std::max(deployment.changed, first_tended()) > deployment.patience)
    failure = std::format("after {}, it was still {}", format_duration(deployment.patience), waits_for);
  if (failure.empty() && !waits_for.empty() && waits_for == deployment.detail) return;
  change(entry, [&] {
    if (!failure.empty()) {
      set_state(state_.database, entry, kDraining, failure);
    } else if (waits_for.empty()) {
      switch_to(state_.database, entry);
      // Whoever hears of the switch must find it made.
      publish();
    } else {
      entry.body["detail"] = waits_for;
      save(state_.database, entry);
    }
    deployment = entry.body.get<Deployment>();
  });
}

void Rollouts::tend_serving(store::Entry& entry, Deployment& deployment) {
  std::string detail;
  for (auto& replica : deployment.replicas) {
    const auto run =
        store::run_with_id(state_.database, replica.run).value_or(store::Run{.state = plan::State::Failed});
    const auto& backend = watch(entry, deployment, replica).backend();
    if (!plan::is_final(run.state)) {
      if (!backend->is_healthy && detail.empty())
        detail = replica.crashes > 0 && !deployment.detail.empty() ? deployment.detail
                                                                   : "a replica is not healthy";
      continue;
    }
    backend->is_healthy = false;
    detail = "a replica restarts: " + last_words(run);
    const int crashes = run.ended - run.created >= kHealthyLife ? 1 : replica.crashes + 1;
    if (now() < run.ended + kRestarts.wait_after(crashes)) continue;
    try {
      change(entry, [&] {
        replica = start_replica(entry, deployment);
        replica.crashes = crashes;
        entry.body = deployment;
        save(state_.database, entry);
      });
    } catch (const Error& error) {
      state_.database.roll_back();
      detail = std::format("a replica cannot restart: {}", error.what());
    }
  }
  if (detail == deployment.detail) return;
  change(entry, [&] {
    entry.body["detail"] = deployment.detail = detail;
    save(state_.database, entry);
  });
}

void Rollouts::tend_draining(store::Entry& entry, const Deployment& deployment) {
  if (routed_.contains(entry.id)) return;
  bool has_ended = true;
  for (const auto& replica : deployment.replicas) {
    const auto run = store::run_with_id(state_.database, replica.run);
    if (!run || plan::is_final(run->state)) continue;
    has_ended = false;
    const auto health = watches_.find(replica.run);
    const bool is_in_use = health != watches_.end() && health->second.backend()->requests > 0 &&
                           now() - deployment.changed < kLongestDrain;
    if (!is_in_use && !store::is_canceling(state_.database, *run)) runner::ask_to_cancel(state_, *run);
  }
  if (has_ended)
    change(entry, [&] {
      set_state(state_.database, entry, deployment.detail.empty() ? kStopped : kFailed, deployment.detail);
    });
}

Replica Rollouts::start_replica(const store::Entry& entry, const Deployment& deployment) {
  std::set<int> promised;
  for (const auto& other : live_deployments(state_.database)) {
    for (const auto& replica : other.body.get<Deployment>().replicas) promised.insert(replica.port);
  }
  // Otherwise a stranger's answers would pass for the replica's.
  if (deployment.fixed_port != 0 && !is_free(deployment.fixed_port))
    bad_environment("another program listens on port {}. Stop it, or let `run` listen on $COGWAY_PORT",
                    deployment.fixed_port);
  const int port = deployment.fixed_port != 0 ? deployment.fixed_port : pick_port(promised);
  const std::string endpoint = store::require_entry(state_.database, store::kEndpoint, entry.parent).title;
  const Json settings{{"service_port", port}, {"timeout", "0"}, {"step_timeout", "0"}};
  formats::BakedSecrets secrets;
  const store::Run run =
      enqueue(state_, {deployment.documents, deployment.parameters, settings}, deployment.origin,
              {.title = std::format("{} on {}", entry.title, endpoint),
               .experiment = store::kReplicaExperiment,
               .origin = {{"deploy", hash_of(dump(deployment.origin))}}},
              &secrets);
  hold_secrets_(run.id, secrets);
  return {run.id, port};
}

const HealthWatch& Rollouts::watch(const store::Entry& entry, const Deployment& deployment,
                                   const Replica& replica) {
  const std::string guard_directory = launcher::get_guard_directory(state_.home.run(replica.run));
  return watches_
      .try_emplace(replica.run, deployment, replica.port, guard_directory, entry.state == kStarting, wake_)
      .first->second;
}

std::string Rollouts::last_words(const store::Run& run) const {
  std::string words = run.error.empty() ? "its program exited" : run.error;
  store::visit_steps(state_.database, run.number, [&](const store::Step& step) {
    for (const auto& line : last_lines(state_.home.log(run.id, step.attempt), kQuotedLines))
      words += "\n  | " + excerpt(line, 300);
  });
  return words;
}

void Rollouts::publish() {
  store::Database& database = state_.database;
  const auto endpoints = store::entries_of(database, store::kEndpoint);
  Proxy::Table table;
  routed_.clear();
  for (const auto& endpoint : endpoints) {
    std::vector<Share>& shares = table[endpoint.id];
    for (const auto& [id, percent] : endpoint.body.at("traffic").get<Traffic>()) {
      const store::Entry entry = store::require_entry(database, store::kDeployment, id);
      const auto deployment = entry.body.get<Deployment>();
      const auto version = store::entry_with_id(database, store::kModelVersion, deployment.version);
      if (percent == 0) continue;
      Share& share = shares.emplace_back(
          Share{id, version ? version->parent + "@" + version->title : "", deployment.predict_path, percent});
      for (const auto& replica : deployment.replicas)
        share.backends.push_back(watch(entry, deployment, replica).backend());
      routed_.insert(id);
    }
    if (std::ranges::count(endpoints, endpoint.title, &store::Entry::title) == 1)
      table.try_emplace(endpoint.title, shares);
  }
  proxy_.publish(std::move(table));
}

}  // namespace cogway::server
