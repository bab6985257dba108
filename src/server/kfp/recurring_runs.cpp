#include "base/credential_scanner.hpp"
#include "base/secrets.hpp"
#include "formats/embedded_credentials.hpp"
#include "server/kfp/resources.hpp"
#include "server/kfp/routes.hpp"
#include "server/schedules.hpp"

namespace cogway::server::kfp {
namespace {

constexpr int64_t kMostConcurrency = 10;  // KFP's own.

Json describe_recurring_run(const store::Entry& schedule) {
  const Json& body = schedule.body;
  const Json& order = body.at("order");
  const Json& timing = body.at("timing");
  Json json = describe_entry(schedule, "recurring_run_id");
  json.update({{"experiment_id", schedule.parent},
               {"status", schedule.state},
               {"mode", schedule.state == "ENABLED" ? "ENABLE" : "DISABLE"},
               {"max_concurrency", dump(body.at("max_concurrency"))},
               {"no_catchup", body.at("no_catchup")},
               {"runtime_config",
                {{"parameters", order.at("parameters")}, {"pipeline_root", order.at("pipeline_root")}}}});
  if (order.contains("pipeline_version_reference"))
    json["pipeline_version_reference"] = order["pipeline_version_reference"];
  if (body.contains("error")) json["error"] = status_of(body["error"]);
  Json& trigger = json["trigger"][timing.contains("cron") ? "cron_schedule" : "periodic_schedule"];
  trigger = timing.contains("cron")
                ? Json{{"cron", timing["cron"]}}
                : Json{{"interval_second", std::to_string(timing["interval"].get<Millis>() / 1000)}};
  for (const std::string end : {"start", "end"}) {
    if (timing[end] != 0) trigger[end + "_time"] = utc_timestamp(timing[end]);
  }
  return json;
}

Json create_recurring_run(Call& call) {
  const Body body(call);
  const Node request = body.root();
  const int64_t concurrency = request["maxConcurrency"] ? request["maxConcurrency"].integer() : 1;
  if (concurrency < 1 || concurrency > kMostConcurrency)
    request.fail("max_concurrency must be from 1 to {}", kMostConcurrency);
  formats::BakedSecrets secrets;
  store::Entry schedule{.kind = store::kSchedule,
                        .parent = experiment_in(request),
                        .title = request["displayName"].string(),
                        .description = request["description"].string(),
                        .state = request["mode"].choice({"MODE_UNSPECIFIED", "ENABLE", "DISABLE"}) == 2
                                     ? "DISABLED"
                                     : "ENABLED",
                        .body = {{"order", read_order(request, secrets)},
                                 {"timing", read_timing(request["trigger"])},
                                 {"max_concurrency", concurrency},
                                 {"no_catchup", request["noCatchup"].boolean()},
                                 {"started", 0}}};
  // A trial, so that a wrong parameter is refused now rather than at night.
  formats::BakedSecrets trial_secrets = secrets;
  enqueue_order(call.state, order_for(schedule, now()), call.origin, {.experiment = schedule.parent},
                trial_secrets);
  call.state.database.roll_back();
  // The stored parameters get the markers that the trial run got.
  formats::visit_strings(schedule.body["order"]["parameters"], "",
                         [&](const std::string& /*name*/, std::string& text) {
                           formats::Replacements markers;
                           for (const auto& [label, value] : trial_secrets) {
                             if (text == value || credentials::has_random_run(value) || text.contains("://"))
                               markers[value] = secret_marker(label);
                           }
                           formats::apply_replacements(text, markers);
                         });
  secrets.merge(trial_secrets);
  const store::Entry added = add_entry(call, std::move(schedule));
  call.dispatcher.hold_secrets(added.id, secrets);
  return describe_recurring_run(added);
}

Json set_state(Call& call, const char* state) {
  call.state.database.begin();
  store::Entry schedule = require_entry(call.state.database, store::kSchedule, call.ids[0]);
  schedule.state = state;
  save(call.state.database, schedule);
  return Json::object();
}

Json remove_recurring_run(Call& call) {
  store::remove(call.state.database, require_entry(call.state.database, store::kSchedule, call.ids[0]));
  return Json::object();
}

Json list_schedules(Call& call) {
  return list_entries(call, store::kSchedule, call.request.parameter("experiment_id"),
                      {{"recurring_run_id", "id"}, {"status", "state"}}, "recurringRuns",
                      describe_recurring_run);
}

}  // namespace

Routes recurring_run_routes() {
  return {{"POST", "/recurringruns", create_recurring_run},
          {"GET", "/recurringruns", list_schedules},
          {"GET", "/recurringruns/*",
           [](Call& call) {
             return describe_recurring_run(require_entry(call.state.database, store::kSchedule, call.ids[0]));
           }},
          {"POST", "/recurringruns/*:enable", [](Call& call) { return set_state(call, "ENABLED"); }},
          {"POST", "/recurringruns/*:disable", [](Call& call) { return set_state(call, "DISABLED"); }},
          {"DELETE", "/recurringruns/*", remove_recurring_run}};
}

}  // namespace cogway::server::kfp
