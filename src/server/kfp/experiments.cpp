#include "server/kfp/resources.hpp"
#include "server/kfp/routes.hpp"

namespace cogway::server::kfp {
namespace {

Json describe_experiment(const store::Entry& experiment) {
  Json json = describe_entry(experiment, "experiment_id");
  json["storage_state"] = experiment.state;
  return json;
}

Json create_experiment(Call& call) {
  const Body body(call);
  return describe_experiment(add_entry(call, {.kind = store::kExperiment,
                                              .title = body.root()["displayName"].string(),
                                              .description = body.root()["description"].string(),
                                              .state = "AVAILABLE"}));
}

store::Entry to_change(const Call& call) {
  call.state.database.begin();
  store::Entry experiment = require_entry(call.state.database, store::kExperiment, call.ids[0]);
  if (experiment.id == store::kDefaultExperiment || experiment.id == store::kReplicaExperiment)
    bad_input("the experiment '{}' is Cogway's own, and cannot be archived or deleted", experiment.title);
  return experiment;
}

Json set_experiment_storage(Call& call, bool is_archived) {
  store::Entry experiment = to_change(call);
  experiment.state = is_archived ? "ARCHIVED" : "AVAILABLE";
  save(call.state.database, experiment);
  if (is_archived) store::archive_contents(call.state.database, experiment);
  return Json::object();
}

Json remove_experiment(Call& call) {
  const store::Entry experiment = to_change(call);
  store::empty_experiment(call.state.database, experiment);
  store::remove(call.state.database, experiment);
  return Json::object();
}

}  // namespace

Routes experiment_routes() {
  return {
      {"POST", "/experiments", create_experiment},
      {"GET", "/experiments",
       [](Call& call) {
         return list_entries(call, store::kExperiment, "",
                             {{"experiment_id", "id"}, {"storage_state", "state"}}, "experiments",
                             describe_experiment);
       }},
      {"GET", "/experiments/*",
       [](Call& call) {
         return describe_experiment(require_entry(call.state.database, store::kExperiment, call.ids[0]));
       }},
      {"POST", "/experiments/*:archive", [](Call& call) { return set_experiment_storage(call, true); }},
      {"POST", "/experiments/*:unarchive", [](Call& call) { return set_experiment_storage(call, false); }},
      {"DELETE", "/experiments/*", remove_experiment}};
}

}  // namespace cogway::server::kfp
