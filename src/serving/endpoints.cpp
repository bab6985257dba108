#include "serving/endpoints.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "formats/vertex/replica.hpp"
#include "serving/names.hpp"

namespace cogway::serving {
namespace {

constexpr int kWhole = 100;
constexpr int64_t kMostReplicas = 64;

// The same proportions, adding up to `total`. Those without traffic are left out.
Traffic scaled(Traffic traffic, int total) {
  std::erase_if(traffic, [&](const auto& entry) { return entry.second == 0 || total == 0; });
  int left = 0;
  for (const auto& entry : traffic) left += entry.second;
  for (auto& entry : traffic) {
    const int share = entry.second * total / left;
    left -= std::exchange(entry.second, share);
    total -= share;
  }
  return traffic;
}

void describe_replica(const Version& version, const store::Entry& entry, Deployment& deployment) {
  const Json& container = version.entry.body.at("container");
  if (!container.contains("imageUri"))
    bad_input("{} has no serving image. Register it with --serving-image", version.name());
  const std::string usual = std::format("/v1/endpoints/{}/deployedModels/{}", entry.parent, entry.id);
  deployment.predict_path = container.value("predictRoute", usual + ":predict");
  const std::string uri = version.entry.body.at("uri");
  const Json variables{{"AIP_ENDPOINT_ID", entry.parent},
                       {"AIP_DEPLOYED_MODEL_ID", entry.id},
                       {"AIP_MODEL_NAME", entry.parent},
                       {"AIP_VERSION_NAME", entry.id},
                       {"AIP_PREDICT_ROUTE", deployment.predict_path},
                       {"AIP_HEALTH_ROUTE", container.value("healthRoute", usual)}};
  deployment.documents = Json::array({{{formats::vertex::kReplicaKey,
                                        {{"containerSpec", container},
                                         {"machineSpec", deployment.machine},
                                         {"variables", variables},
                                         {"hasArtifact", !uri.empty()}}}}});
  if (!uri.empty()) deployment.parameters = {{"model", uri}};
}

void require_own_port(store::Database& database, const Deployment& deployment) {
  const auto has_it = [&](const store::Entry& other) {
    return other.body["fixed_port"] == deployment.fixed_port;
  };
  if (deployment.count == 1 && std::ranges::none_of(live_deployments(database), has_it)) return;
  bad_input(
      "two replicas cannot both listen on port {} of this machine. Let `run` listen on $COGWAY_PORT instead",
      deployment.fixed_port);
}

}  // namespace

store::Entry add_endpoint(store::Database& database, const std::string& name, const Json& labels,
                          const std::string& id) {
  if (!is_name(name)) bad_input("an endpoint needs a name, in UTF-8 and on one line");
  store::Entry endpoint{.kind = store::kEndpoint,
                        .id = id,
                        .title = name,
                        .body = {{"labels", labels}, {"traffic", Json::object()}, {"previous", ""}}};
  save(database, endpoint);
  return endpoint;
}

void remove_endpoint(store::Database& database, const store::Entry& endpoint) {
  database.begin();
  if (std::ranges::count(live_deployments(database), endpoint.id, &store::Entry::parent) > 0)
    bad_input("the endpoint '{}' still has deployed models. Undeploy them first", excerpt(endpoint.title));
  store::remove(database, endpoint);
}

std::vector<store::Entry> live_deployments(store::Database& database) {
  std::map<std::string, store::Entry> found;
  // In the order that they pass through, so that none is missed as it moves on.
  for (const auto* state : {kStarting, kServing, kDraining}) {
    for (const auto& id : store::ids_in_state(database, store::kDeployment, state)) {
      if (auto entry = store::entry_with_id(database, store::kDeployment, id)) found[id] = std::move(*entry);
    }
  }
  std::vector<store::Entry> entries;
  entries.reserve(found.size());
  for (auto& entry : found) entries.push_back(std::move(entry.second));
  std::ranges::sort(entries, {}, &store::Entry::number);
  return entries;
}

std::optional<store::Entry> main_deployment(store::Database& database, const store::Entry& endpoint) {
  const auto traffic = endpoint.body.at("traffic").get<Traffic>();
  const auto most = std::ranges::max_element(traffic, {}, &Traffic::value_type::second);
  return most == traffic.end() ? std::nullopt
                               : store::entry_with_id(database, store::kDeployment, most->first);
}

store::Entry deploy(runner::StateStore& state, const store::Entry& endpoint, std::string title,
                    Deployment deployment, Findings& findings) {
  store::Entry entry{.kind = store::kDeployment,
                     .id = as_uuid(random_hex(32)),
                     .parent = endpoint.id,
                     .title = std::move(title),
                     .state = kStarting};
  if (!deployment.version.empty())
    describe_replica(version_with_id(state.database, deployment.version), entry, deployment);
  const runner::Trial trial =
      try_order(state, {deployment.documents, deployment.parameters, {{"service_port", 1}}},
                deployment.origin, &findings);
  if (!trial.service) bad_input("{}: has no `service` section. Add one with a readiness_probe", entry.title);
  deployment.health_path = trial.service->health_path;
  deployment.health_body = trial.service->health_body;
  deployment.fixed_port = trial.service->takes_any_port ? 0 : trial.port;
  if (deployment.predict_path.empty()) deployment.predict_path = "/";
  for (const auto& path : {deployment.predict_path, deployment.health_path}) check_route(path);
  if (deployment.count == 0) deployment.count = trial.service->replicas;
  if (deployment.count < 1 || deployment.count > kMostReplicas)
    bad_input("a deployment needs from 1 to {} replicas", kMostReplicas);
  if (deployment.patience == 0) deployment.patience = trial.service->patience;
  deployment.replicas.clear();
  deployment.detail.clear();
  deployment.changed = now();

  state.database.begin();
  // It may have been deleted during the check.
  if (!deployment.version.empty()) version_with_id(state.database, deployment.version);
  check_traffic(state.database, store::require_entry(state.database, store::kEndpoint, endpoint.id),
                deployment.split, true);
  if (deployment.fixed_port != 0) require_own_port(state.database, deployment);
  entry.body = deployment;
  save(state.database, entry);
  return entry;
}

void check_traffic(store::Database& database, const store::Entry& endpoint, const Traffic& traffic,
                   bool has_newcomer) {
  int64_t total = 0;
  for (const auto& [id, share] : traffic) {
    const auto entry = store::entry_with_id(database, store::kDeployment, id);
    const bool is_serving = entry && entry->parent == endpoint.id && entry->state == kServing;
    if (!is_serving && !(has_newcomer && id == kNewcomer))
      bad_input("the traffic split names '{}', which the endpoint does not serve", excerpt(id));
    if (share < 0) bad_input("a share of traffic cannot be {}", share);
    total += share;
  }
  if (!traffic.empty() && total != kWhole) bad_input("the traffic split adds up to {}, not 100", total);
}

void switch_to(store::Database& database, store::Entry& entry) {
  const auto deployment = entry.body.get<Deployment>();
  store::Entry endpoint = store::require_entry(database, store::kEndpoint, entry.parent);
  const auto before = endpoint.body["traffic"].get<Traffic>();
  const auto replaced = main_deployment(database, endpoint);
  Traffic traffic = deployment.split.empty() ? scaled(before, kWhole - deployment.share) : deployment.split;
  traffic[entry.id] = deployment.split.empty() ? deployment.share : traffic[kNewcomer];
  set_state(database, entry, kServing);
  // Some of those that a split names may have gone while this one started.
  std::erase_if(traffic, [&](const auto& share) {
    return store::entry_with_id(database, store::kDeployment, share.first).value_or(store::Entry()).state !=
           kServing;
  });
  endpoint.body["traffic"] = traffic = scaled(traffic, kWhole);
  if (replaced && traffic.contains(entry.id)) endpoint.body["previous"] = replaced->id;
  save(database, endpoint);
  for (auto& other : store::entries_of(database, store::kDeployment, endpoint.id)) {
    if (deployment.replaces && other.state == kServing && other.id != entry.id && !traffic.contains(other.id))
      set_state(database, other, kDraining);
  }
}

void undeploy(store::Database& database, store::Entry entry) {
  if (entry.state != kStarting && entry.state != kServing) return;
  store::Entry endpoint = store::require_entry(database, store::kEndpoint, entry.parent);
  auto traffic = endpoint.body["traffic"].get<Traffic>();
  if (traffic.erase(entry.id) > 0) endpoint.body["previous"] = entry.id;
  endpoint.body["traffic"] = scaled(traffic, kWhole);
  save(database, endpoint);
  set_state(database, entry, kDraining,
            entry.state == kStarting ? "it was undeployed before it was healthy" : "");
}

std::vector<store::Entry> starting_on(store::Database& database, const store::Entry& endpoint) {
  auto entries = live_deployments(database);
  std::erase_if(entries, [&](const store::Entry& entry) {
    return entry.parent != endpoint.id || entry.state != kStarting;
  });
  return entries;
}

Strings call_off_deploys(store::Database& database, const store::Entry& endpoint, const std::string& cause,
                         const std::string& spared) {
  Strings titles;
  for (auto& entry : starting_on(database, endpoint)) {
    if (entry.id == spared) continue;
    set_state(database, entry, kDraining, std::format("{} called it off", cause));
    titles.push_back(entry.title);
  }
  return titles;
}

Rollback roll_back(store::Database& database, const store::Entry& endpoint) {
  if (Strings titles = call_off_deploys(database, endpoint, "a rollback"); !titles.empty())
    return {.called_off = std::move(titles)};
  auto previous = store::entry_with_id(database, store::kDeployment, endpoint.body["previous"]);
  if (!previous || endpoint.body["traffic"].value(previous->id, 0) == kWhole)
    bad_input("the endpoint '{}' has served nothing before what it serves now", excerpt(endpoint.title));
  if (const std::string version = previous->body["version"];
      !version.empty() && !store::entry_with_id(database, store::kModelVersion, version))
    bad_input("{} has been deleted from the registry. Deploy another version", previous->title);
  previous->body.update({{"share", kWhole}, {"split", Json::object()}, {"replaces", true}});
  if (previous->state != kServing) return {.stopped = std::move(previous)};
  switch_to(database, *previous);
  return {};
}

Json document_of(runner::StateStore& state, const store::Entry& endpoint) {
  const runner::ServerNote server = runner::read_server_note(state.home);
  Json json{{"name", endpoint.title}, {"id", endpoint.id}, {"deployments", Json::array()}};
  json["url"] = is_locked(state.home.server_lock())
                    ? Json(std::format("http://127.0.0.1:{}/endpoints/{}", server.port, endpoint.id))
                    : Json();
  for (const auto& entry : store::entries_of(state.database, store::kDeployment, endpoint.id)) {
    const auto deployment = entry.body.get<Deployment>();
    json["deployments"].push_back({{"id", entry.id},
                                   {"model", entry.title},
                                   {"state", entry.state},
                                   {"traffic", endpoint.body["traffic"].value(entry.id, 0)},
                                   {"created", utc_timestamp(entry.created)},
                                   {"detail", deployment.detail},
                                   {"replicas", deployment.replicas}});
  }
  return json;
}

void set_state(store::Database& database, store::Entry& entry, const char* state, const std::string& detail) {
  entry.state = state;
  entry.body["detail"] = detail;
  entry.body["changed"] = now();
  save(database, entry);
}

}  // namespace cogway::serving
