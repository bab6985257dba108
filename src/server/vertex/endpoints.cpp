#include <algorithm>
#include <thread>

#include "server/vertex/resources.hpp"
#include "server/vertex/routes.hpp"

namespace cogway::server::vertex {
namespace {

using namespace serving;

// The SDK waits a second or more between looks, so an answer that is about to come is worth holding.
constexpr Millis kLongestHold = 5000;

Json describe_deployment(const Call& call, const store::Entry& entry) {
  const auto deployment = entry.body.get<Deployment>();
  Json json{
      {"id", entry.id},
      {"displayName", entry.title},
      {"createTime", utc_timestamp(entry.created)},
      {"dedicatedResources", {{"minReplicaCount", deployment.count}, {"maxReplicaCount", deployment.count}}}};
  if (deployment.machine.is_object()) json["dedicatedResources"]["machineSpec"] = deployment.machine;
  if (const auto version =
          store::entry_with_id(call.state.database, store::kModelVersion, deployment.version)) {
    json["model"] = location_of(call.request) + "/models/" + version->parent;
    json["modelVersionId"] = version->title;
  }
  return json;
}

Json describe_vertex_endpoint(const Call& call, const store::Entry& endpoint) {
  Json json = describe_entry(call, endpoint, "endpoints");
  json["labels"] = endpoint.body.at("labels");
  json["trafficSplit"] = endpoint.body.at("traffic");
  for (const auto& entry : store::entries_of(call.state.database, store::kDeployment, endpoint.id)) {
    if (entry.state != kServing) continue;
    json["deployedModels"].push_back(describe_deployment(call, entry));
    json["trafficSplit"].emplace(entry.id, 0);
  }
  return json;
}

store::Entry endpoint_in(const Call& call) {
  return store::require_entry(call.state.database, store::kEndpoint, call.ids[0]);
}

Traffic traffic_in(const Node& request) {
  Traffic traffic;
  for (const auto& [id, share] : request["trafficSplit"].entries())
    traffic[id] = static_cast<int>(std::clamp<int64_t>(share.integer(), -1, 101));
  return traffic;
}

// An operation's name holds its verb and its deployment, whose state is all there is to know.
Json operation(const Call& call, bool is_deploy, const std::string& id) {
  store::Database& database = call.state.database;
  database.commit();
  call.dispatcher.wake();
  const std::string name = std::format("{}/endpoints/{}/operations/{}-{}", location_of(call.request),
                                       call.ids[0], is_deploy ? "deploy" : "undeploy", id);
  for (const Millis deadline = now() + kLongestHold; now() < deadline;
       std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    const store::Entry entry = store::require_entry(database, store::kDeployment, id);
    if (!is_deploy && (entry.state == kStopped || entry.state == kFailed))
      return done(call, name, "UndeployModelResponse");
    if (is_deploy && entry.state == kFailed)
      return {{"name", name}, {"done", true}, {"error", {{"code", 9}, {"message", entry.body.at("detail")}}}};
    if (is_deploy && (entry.state == kServing || entry.state == kStopped))
      return done(call, name, "DeployModelResponse", {{"deployedModel", describe_deployment(call, entry)}});
  }
  return {{"name", name}};
}

Json get_operation(Call& call) {
  std::string_view id = call.ids[1];
  const bool is_deploy = consume(id, "deploy-");
  consume(id, "undeploy-");
  return operation(call, is_deploy, std::string(id));
}

Json create_vertex_endpoint(Call& call) {
  const Body body(call);
  refuse_fields(body.root(), {"network", "privateServiceConnectConfig", "enablePrivateServiceConnect",
                              "dedicatedEndpointEnabled"});
  const std::string id = call.request.parameter("endpointId");
  call.state.database.begin();
  check_new_id(call, id);
  store::Entry entry =
      add_endpoint(call.state.database, body.root()["displayName"].string(), labels_in(body.root()), id);
  entry.description = body.root()["description"].string();
  save(call.state.database, entry);
  const Json endpoint = describe_vertex_endpoint(call, entry);
  return done(call, endpoint["name"], "Endpoint", endpoint);
}

Json deploy_model(Call& call) {
  const Body body(call);
  const Node model = body.root()["deployedModel"];
  refuse_fields(model, {"explanationSpec", "sharedResources"});
  const Node resources = model[model["automaticResources"] ? "automaticResources" : "dedicatedResources"];
  const std::string name = model["model"].required_string();
  const Version version = find_version(call.state.database, name.substr(name.rfind('/') + 1));
  Deployment deployment{.version = version.entry.id,
                        .machine = resources["machineSpec"].json(),
                        .origin = call.origin,
                        .count = std::max<int64_t>(resources["minReplicaCount"].integer(), 1),
                        .split = traffic_in(body.root())};
  Findings findings;
  return operation(call, true,
                   deploy(call.state, endpoint_in(call), version.name(), std::move(deployment), findings).id);
}

void set_traffic(const Call& call, const Traffic& traffic) {
  store::Entry endpoint = endpoint_in(call);
  check_traffic(call.state.database, endpoint, traffic, false);
  endpoint.body["traffic"] = traffic;
  save(call.state.database, endpoint);
}

Json undeploy_model(Call& call) {
  const Body body(call);
  call.state.database.begin();
  const store::Entry entry = store::require_entry(call.state.database, store::kDeployment,
                                                  body.root()["deployedModelId"].required_string());
  if (entry.parent != endpoint_in(call).id) throw NotFound("the endpoint has no deployed model {}", entry.id);
  undeploy(call.state.database, entry);
  Traffic traffic = traffic_in(body.root());
  std::erase_if(traffic, [](const auto& share) { return share.second == 0; });
  if (!traffic.empty()) set_traffic(call, traffic);
  return operation(call, false, entry.id);
}

Json update_vertex_endpoint(Call& call) {
  const Body body(call);
  call.state.database.begin();
  for (const auto& field : split(call.request.parameter("updateMask"), ',')) {
    if (field == "trafficSplit" || field == "traffic_split") {
      set_traffic(call, traffic_in(body.root()));
      continue;
    }
    store::Entry endpoint = endpoint_in(call);
    update_field(field, body.root(), endpoint, endpoint.body["labels"]);
    save(call.state.database, endpoint);
  }
  return describe_vertex_endpoint(call, endpoint_in(call));
}

Json list_endpoints(Call& call) {
  std::vector<Json> endpoints;
  for (const auto& endpoint : store::entries_of(call.state.database, store::kEndpoint))
    endpoints.push_back(describe_vertex_endpoint(call, endpoint));
  return list(call, "endpoints", std::move(endpoints));
}

Json remove_vertex_endpoint(Call& call) {
  remove_endpoint(call.state.database, endpoint_in(call));
  return done(call, location_of(call.request), "");
}

}  // namespace

Routes endpoint_routes() {
  return {
      {"POST", "/endpoints", create_vertex_endpoint},
      {"GET", "/endpoints", list_endpoints},
      {"GET", "/endpoints/*", [](Call& call) { return describe_vertex_endpoint(call, endpoint_in(call)); }},
      {"PATCH", "/endpoints/*", update_vertex_endpoint},
      {"DELETE", "/endpoints/*", remove_vertex_endpoint},
      {"POST", "/endpoints/*:deployModel", deploy_model},
      {"POST", "/endpoints/*:undeployModel", undeploy_model},
      {"GET", "/endpoints/*/operations/*", get_operation}};
}

}  // namespace cogway::server::vertex
