#pragma once

#include "runner/orders.hpp"
#include "serving/registry.hpp"

// Endpoints as they are wanted. The server makes it so; see server/rollouts.hpp. Callers commit.
//
// An endpoint's body has "labels", "traffic" (percentages by deployment) and "previous" (the deployment that
// the latest one replaced). A deployment's body is a Deployment.
namespace cogway::serving {

// A deployment's states.
constexpr const char* kStarting = "STARTING";
constexpr const char* kServing = "SERVING";
constexpr const char* kDraining = "DRAINING";
constexpr const char* kStopped = "STOPPED";
constexpr const char* kFailed = "FAILED";

// In a wanted split, the deployment that is being added.
constexpr const char* kNewcomer = "0";

using Traffic = std::map<std::string, int>;

struct Replica {
  std::string run;
  int port = 0;
  int crashes = 0;  // In a row.
};

struct Deployment {
  std::string version;  // A model version's id; empty for a SkyPilot service.
  Json machine;         // Vertex's machineSpec.
  Json documents;       // Of each replica's run, as are the next two.
  Json parameters;
  runner::Origin origin;

  int64_t count = 0;  // Of replicas; 0 for what the documents say.
  int fixed_port = 0;
  std::string predict_path;
  std::string health_path;
  std::string health_body;
  Millis patience = 0;
  Json verify;  // Null, or a "request" and the answer "expected" before it gets traffic.

  // What it takes when it is healthy: this share, with the others' scaled to the rest, unless there is a
  // split.
  int share = 0;
  Traffic split;
  bool replaces = false;  // Those that it leaves without traffic are stopped.

  std::vector<Replica> replicas;
  std::string detail;  // Why it failed, or what it waits for.
  Millis changed = 0;  // When it got to its state.
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Replica, run, port, crashes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Deployment, version, machine, documents, parameters, origin, count,
                                   fixed_port, predict_path, health_path, health_body, patience, verify,
                                   share, split, replaces, replicas, detail, changed)

store::Entry add_endpoint(store::Database& database, const std::string& name,
                          const Json& labels = Json::object(), const std::string& id = "");
// Throws if anything is still deployed on it.
void remove_endpoint(store::Database& database, const store::Entry& endpoint);

// Those that are starting, serving or draining, on all endpoints.
std::vector<store::Entry> live_deployments(store::Database& database);
// The one with the most traffic.
std::optional<store::Entry> main_deployment(store::Database& database, const store::Entry& endpoint);

// Checks it as a run would be checked, and adds it as starting. It needs its version or its documents.
store::Entry deploy(runner::StateStore& state, const store::Entry& endpoint, std::string title,
                    Deployment deployment, Findings& findings);
// Throws unless it is all among the serving deployments, and the newcomer if that is allowed, and adds up.
void check_traffic(store::Database& database, const store::Entry& endpoint, const Traffic& traffic,
                   bool has_newcomer);
// Gives a healthy deployment its traffic.
void switch_to(store::Database& database, store::Entry& entry);
// Its traffic goes to the others in proportion.
void undeploy(store::Database& database, store::Entry entry);

std::vector<store::Entry> starting_on(store::Database& database, const store::Entry& endpoint);
// Or a slow deploy would undo whatever was asked for after it. Returns their titles.
Strings call_off_deploys(store::Database& database, const store::Entry& endpoint, const std::string& cause,
                         const std::string& spared = "");

// Calls off the deploys that are starting, or else gives all traffic back to what served before.
struct Rollback {
  Strings called_off;
  std::optional<store::Entry> stopped;  // What served before, if that must be deployed anew.
};
Rollback roll_back(store::Database& database, const store::Entry& endpoint);

// With its deployments, as docs/serving.md describes.
Json document_of(runner::StateStore& state, const store::Entry& endpoint);

void set_state(store::Database& database, store::Entry& entry, const char* state,
               const std::string& detail = "");

}  // namespace cogway::serving
