#include "report/documents.hpp"
#include "server/kfp/resources.hpp"
#include "server/kfp/routes.hpp"
#include "store/retention.hpp"

namespace cogway::server::kfp {
namespace {

using plan::State;

// A client asks for a run every few seconds while it waits.
constexpr size_t kMostTaskDetails = 1000;

void set_time(Json& json, const char* field, Millis instant) {
  if (instant != 0) json[field] = utc_timestamp(instant);
}

Json describe_kfp_run(runner::StateStore& state, const store::Run& run) {
  const store::Filing& filing = run.filing;
  const bool is_canceling = !plan::is_final(run.state) && store::is_canceling(state.database, run);
  Json json{{"run_id", run.id},
            {"display_name", filing.title},
            {"description", filing.description},
            {"experiment_id", filing.experiment},
            {"storage_state", filing.storage},
            {"state", is_canceling ? "CANCELING" : name_of(run.state)},
            {"runtime_config", {{"parameters", run.parameters_used()}}},
            {"scheduled_at", filing.origin.value("scheduled_at", utc_timestamp(run.created))}};
  set_time(json, "created_at", run.created);
  set_time(json, "finished_at", run.ended);
  if (!filing.schedule.empty()) json["recurring_run_id"] = filing.schedule;
  if (filing.origin.contains("pipeline_root"))
    json["runtime_config"]["pipeline_root"] = filing.origin["pipeline_root"];
  if (filing.origin.contains("pipeline_version_reference"))
    json["pipeline_version_reference"] = filing.origin["pipeline_version_reference"];
  if (!run.error.empty()) json["error"] = status_of(run.error);
  return json;
}

Json get(Call& call) {
  const store::Run run = require_run(call.state, call.ids[0]);
  Json json = describe_kfp_run(call.state, run);
  Json& tasks = json["run_details"]["task_details"] = Json::array();
  store::visit_steps(call.state.database, run.number, [&](const store::Step& step) {
    if (tasks.size() >= kMostTaskDetails) return;
    Json& task = tasks.emplace_back(Json{{"run_id", run.id},
                                         {"task_id", step.path},
                                         {"display_name", step.name},
                                         {"state", name_of(step.shown_state())}});
    set_time(task, "create_time", step.started);
    set_time(task, "start_time", step.started);
    set_time(task, "end_time", step.ended);
    if (step.state == State::Failed) task["error"] = status_of(step.detail);
    if (step.is_queued()) task["state_history"] = {{{"state", "PENDING"}, {"error", status_of(step.detail)}}};
  });
  return json;
}

Json create_kfp_run(Call& call) {
  const Body body(call);
  const Node request = body.root();
  store::Filing filing{checked_title(request["displayName"].string()), request["description"].string(),
                       experiment_in(request)};
  formats::BakedSecrets secrets;
  const Json order = read_order(request, secrets);
  const store::Run run = enqueue_order(call.state, order, call.origin, std::move(filing), secrets);
  call.dispatcher.hold_secrets(run.id, secrets);
  return describe_kfp_run(call.state, run);
}

Json list_runs(Call& call) {
  static const Columns kColumns{{"run_id", "id"},
                                {"id", "id"},
                                {"name", "title"},
                                {"display_name", "title"},
                                {"description", "description"},
                                {"created_at", "created"},
                                {"scheduled_at", "created"},
                                {"finished_at", "ended"},
                                {"state", "state"},
                                {"storage_state", "storage"},
                                {"experiment_id", "experiment"},
                                {"recurring_run_id", "schedule"}};
  store::Search search{.table = "runs", .conditions = {{.column = "is_removed", .value = 0}}};
  if (const std::string id = call.request.parameter("experiment_id"); !id.empty())
    search.conditions.push_back(
        {.column = "experiment", .value = require_entry(call.state.database, store::kExperiment, id).id});
  return list(call, std::move(search), kColumns, "runs", [&](const std::string& id) {
    const auto run = store::run_with_id(call.state.database, id);
    return run ? describe_kfp_run(call.state, *run) : Json();
  });
}

Json terminate(Call& call) {
  call.state.database.begin();
  const store::Run run = require_run(call.state, call.ids[0]);
  if (plan::is_final(run.state)) bad_input("the run has already ended: {}", lowercase(name_of(run.state)));
  runner::ask_to_cancel(call.state, run);
  return Json::object();
}

Json retry(Call& call) {
  call.state.database.begin();
  store::Run run = require_run(call.state, call.ids[0]);
  if (report::is_abandoned(call.state.home, run)) {
    store::set_served(call.state.database, run);
    return Json::object();
  }
  if (run.state != State::Failed && run.state != State::Canceled)
    bad_input("only a run that has failed or was canceled can be retried. This one is {}",
              name_of(run.state));
  // No endpoint would use it, or ever stop it.
  if (run.filing.experiment == store::kReplicaExperiment)
    bad_input("this run was a replica of an endpoint. Deploy its model again instead");
  require_secrets(call.state, run, call.dispatcher.get_variables(run));
  runner::enqueue_again(call.state, std::move(run));
  return Json::object();
}

Json set_kfp_run_storage(Call& call, std::string_view storage) {
  store::set_storage(call.state.database, require_run(call.state, call.ids[0]), storage);
  return Json::object();
}

Json remove_kfp_run(Call& call) {
  call.state.database.begin();
  const store::Run run = require_run(call.state, call.ids[0]);
  // Hidden, it could no longer be watched or resumed, but its steps would still hold their GPUs.
  if (!plan::is_final(run.state)) bad_input("the run has not ended. Terminate it first");
  store::hide_run(call.state.database, run.number, {});
  return Json::object();
}

}  // namespace

Routes run_routes() {
  return {{"POST", "/runs", create_kfp_run},
          {"GET", "/runs", list_runs},
          {"GET", "/runs/*", get},
          {"POST", "/runs/*:terminate", terminate},
          {"POST", "/runs/*:retry", retry},
          {"POST", "/runs/*:archive", [](Call& call) { return set_kfp_run_storage(call, "ARCHIVED"); }},
          {"POST", "/runs/*:unarchive", [](Call& call) { return set_kfp_run_storage(call, "AVAILABLE"); }},
          {"DELETE", "/runs/*", remove_kfp_run}};
}

}  // namespace cogway::server::kfp
