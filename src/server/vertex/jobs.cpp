// Pipeline jobs and custom jobs. Each is an entry whose title is its id, and whose body names its "run".
#include "base/hash.hpp"
#include "runner/configuration.hpp"
#include "server/submissions.hpp"
#include "server/vertex/resources.hpp"
#include "server/vertex/routes.hpp"
#include "store/retention.hpp"

namespace cogway::server::vertex {
namespace {

using plan::State;

struct JobKind {
  const char* kind;
  const char* collection;
  const char* state_prefix;
};

constexpr JobKind kPipelines{store::kPipelineJob, "pipelineJobs", "PIPELINE_STATE_"};
constexpr JobKind kCustom{store::kCustomJob, "customJobs", "JOB_STATE_"};
constexpr size_t kMostTaskDetails = 10'000;

std::string state_of(State state) {
  return state == State::Canceled ? "CANCELLED" : std::string(name_of(state));
}

void set_times(Json& json, Millis started, Millis ended) {
  if (started != 0) json["startTime"] = utc_timestamp(started);
  if (ended != 0) json["endTime"] = utc_timestamp(ended);
}

// The store has an artifact's path in the folder that stands for its bucket.
std::string uri_of(const std::string& path, const store::Entry& job) {
  for (const auto& [uri, folder] : job.body.at("buckets").get<storage::BucketFolders>()) {
    if (is_inside(path, folder)) return uri + path.substr(folder.size());
  }
  return path;
}

Json describe_task(const store::Step& step, const store::Entry& job) {
  Json task{{"taskId", std::to_string(step.id)},
            {"taskName", step.name},
            {"state", step.state == State::Skipped ? "NOT_TRIGGERED"
                      : step.is_cached()           ? "SKIPPED"
                                                   : state_of(step.shown_state())}};
  set_times(task, step.started, step.ended);
  if (step.state == State::Failed) task["error"] = {{"code", 9}, {"message", step.detail}};
  if (step.is_queued())
    task["pipelineTaskStatus"] = {{{"state", "PENDING"}, {"error", {{"message", step.detail}}}}};
  Json& metadata = task["execution"]["metadata"] = Json::object();
  const Json inputs = store::stored_json(step.parameters);
  for (const auto& [name, value] : inputs.items()) metadata["input:" + name] = value;
  const Json outputs = store::stored_json(step.outputs);
  for (const auto& [name, value] : outputs.items()) {
    if (!plan::holds_artifacts(value)) {
      metadata["output:" + name] = value;
      continue;
    }
    for (const auto& artifact : value.get<plan::Artifacts>())
      task["outputs"][name]["artifacts"].push_back({{"displayName", name},
                                                    {"uri", uri_of(artifact.uri, job)},
                                                    {"schemaTitle", artifact.type},
                                                    {"metadata", artifact.metadata}});
  }
  return task;
}

Json describe_vertex_job(const Call& call, const JobKind& kind, store::Entry entry, const store::Run& run) {
  entry.id = std::exchange(entry.title, run.filing.title);
  Json json = describe_entry(call, entry, kind.collection);
  json.update(entry.body.at("echo"));
  const bool is_canceling = !plan::is_final(run.state) && store::is_canceling(call.state.database, run);
  json["state"] = kind.state_prefix + (is_canceling ? "CANCELLING" : state_of(run.state));
  set_times(json, run.state == State::Pending ? 0 : run.created, run.ended);
  if (!run.error.empty())
    json["error"] = {{"code", 9},
                     {"message", std::format("{}. See `cogway show {}`", run.error, run.short_id())}};
  return json;
}

store::Entry require_job(const Call& call, const JobKind& kind) {
  auto entry = store::entry_titled(call.state.database, kind.kind, "", call.ids[0]);
  if (!entry) throw NotFound("there is no {} '{}'", kind.kind, excerpt(call.ids[0]));
  return std::move(*entry);
}

Json add_job(Call& call, const JobKind& kind, const Node& job, std::string id, const Json& spec,
             runner::Order order) {
  runner::Storable storable = runner::make_storable({"the job", dump(spec, 1)});
  order.documents = std::move(storable.documents);
  order.secrets = std::move(storable.secrets);
  order.settings["vertex"] = "local";
  const Strings place = split(location_of(call.request), '/');
  order.settings["env"] = {{"GOOGLE_CLOUD_PROJECT", place.at(1)}, {"GOOGLE_CLOUD_LOCATION", place.at(3)}};
  formats::BakedSecrets secrets;
  const store::Run run =
      enqueue(call.state, order, call.origin, {.title = job["displayName"].string()}, &secrets);
  call.dispatcher.hold_secrets(run.id, secrets);
  // What a custom job's workers get as CLOUD_ML_JOB_ID.
  if (id.empty()) id = std::to_string(short_hash_of(as_uuid(hash_of(run.id + "/job"))) >> 1U);
  if (store::entry_titled(call.state.database, kind.kind, "", id))
    throw Refusal(kConflict, "the {} '{}' exists already", kind.kind, excerpt(id));
  store::Entry entry{.kind = kind.kind,
                     .title = std::move(id),
                     .body = {{"run", run.id}, {"echo", {{"labels", labels_in(job)}}}}};
  storage::BucketFolders buckets = runner::load_settings(call.state.home, run.folder, run.options).buckets;
  for (auto& bucket : buckets) bucket.second = fs::weakly_canonical(bucket.second);
  entry.body["buckets"] = buckets;
  // From the stored form, which holds no secrets.
  Json stored = Json::parse(store::pipeline_text(call.state.database, run));
  Json& echo = entry.body["echo"];
  if (&kind == &kCustom) {
    echo.update(stored["components"]["job"]["inputDefinitions"]["parameters"]["job"]["defaultValue"]);
  } else {
    echo["runtimeConfig"] = stored.value("runtimeConfig", Json::object());
    echo["runtimeConfig"]["gcsOutputDirectory"] = order.settings.value("root", "");
  }
  save(call.state.database, entry);
  return describe_vertex_job(call, kind, entry, run);
}

Json create_pipeline_job(Call& call) {
  const Body body(call);
  const Node job = body.root();
  if (!job["pipelineSpec"])
    throw Refusal(kNotImplemented, "a job needs its pipelineSpec. Cogway fetches no templateUri");
  const Node configuration = job["runtimeConfig"];
  runner::Order order;
  if (const std::string root = configuration["gcsOutputDirectory"].string(); !root.empty())
    order.settings["root"] = root;
  // The reader of PipelineJob files knows the rest. The root is a setting.
  Json rest = job.json();
  for (const auto* key : {"displayName", "labels"}) rest.erase(key);
  for (const auto* key : {"gcsOutputDirectory", "gcs_output_directory"}) {
    if (rest.contains("runtimeConfig") && configuration) rest["runtimeConfig"].erase(key);
  }
  return add_job(call, kPipelines, job, call.request.parameter("pipelineJobId"), rest, std::move(order));
}

// It becomes a pipeline of one CustomTrainingJobOp.
Json create_custom_job(Call& call) {
  const Body body(call);
  const Node job = body.root();
  const Strings place = split(location_of(call.request), '/');
  const Json command{"python3",
                     "-m",
                     "google_cloud_pipeline_components.container.v1.custom_job.launcher",
                     "--type",
                     "CustomJob",
                     "--payload",
                     "{{$.inputs.parameters['job']}}",
                     "--project",
                     place[1],
                     "--location",
                     place[3]};
  Json spec{{"schemaVersion", "2.1.0"}, {"pipelineInfo", {{"name", "custom-job"}}}};
  spec["deploymentSpec"]["executors"]["launcher"]["container"] = {
      {"image", "google-cloud-pipeline-components"}, {"command", command}};
  spec["components"]["job"]["executorLabel"] = "launcher";
  spec["components"]["job"]["inputDefinitions"]["parameters"]["job"] = {
      {"parameterType", "STRUCT"},
      {"isOptional", true},
      {"defaultValue", {{"jobSpec", job["jobSpec"].json()}}}};
  spec["root"]["dag"]["tasks"]["job"]["componentRef"]["name"] = "job";
  return add_job(call, kCustom, job, "", spec, {});
}

template <const JobKind& Kind>
Json get(Call& call) {
  const store::Entry entry = require_job(call, Kind);
  const store::Run run = require_run(call.state, entry.body.at("run"));
  Json json = describe_vertex_job(call, Kind, entry, run);
  if (&Kind != &kPipelines) return json;
  Json& tasks = json["jobDetail"]["taskDetails"] = Json::array();
  store::visit_steps(call.state.database, run.number, [&](const store::Step& step) {
    if (tasks.size() < kMostTaskDetails) tasks.push_back(describe_task(step, entry));
  });
  return json;
}

template <const JobKind& Kind>
Json list_jobs(Call& call) {
  return list(call, Kind.collection, Kind.kind, [&](const store::Entry& entry) {
    const auto run = store::run_with_id(call.state.database, entry.body.at("run"));
    return run ? describe_vertex_job(call, Kind, entry, *run) : Json();
  });
}

template <const JobKind& Kind>
Json cancel(Call& call) {
  call.state.database.begin();
  const store::Run run = require_run(call.state, require_job(call, Kind).body.at("run"));
  if (!plan::is_final(run.state)) runner::ask_to_cancel(call.state, run);
  return Json::object();
}

template <const JobKind& Kind>
Json remove_vertex_job(Call& call) {
  call.state.database.begin();
  const store::Entry entry = require_job(call, Kind);
  const store::Run run = require_run(call.state, entry.body.at("run"));
  if (!plan::is_final(run.state)) bad_input("the job has not ended. Cancel it first");
  store::hide_run(call.state.database, run.number, {});
  store::remove(call.state.database, entry);
  return done(call, location_of(call.request), "");
}

}  // namespace

Routes job_routes() {
  return {{"POST", "/pipelineJobs", create_pipeline_job},
          {"GET", "/pipelineJobs", list_jobs<kPipelines>},
          {"GET", "/pipelineJobs/*", get<kPipelines>},
          {"POST", "/pipelineJobs/*:cancel", cancel<kPipelines>},
          {"DELETE", "/pipelineJobs/*", remove_vertex_job<kPipelines>},
          {"POST", "/customJobs", create_custom_job},
          {"GET", "/customJobs", list_jobs<kCustom>},
          {"GET", "/customJobs/*", get<kCustom>},
          {"POST", "/customJobs/*:cancel", cancel<kCustom>},
          {"DELETE", "/customJobs/*", remove_vertex_job<kCustom>}};
}

}  // namespace cogway::server::vertex
