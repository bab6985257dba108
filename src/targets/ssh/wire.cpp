#include "targets/ssh/wire.hpp"

#include <algorithm>

#include "launcher/request.hpp"

namespace cogway {
namespace plan {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RetryPolicy, retries, backoff, factor, longest_backoff, give_up_after)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunFacts, id, name, resource_name, created, root, workspace, cloud_project,
                                   cloud_location)
}  // namespace plan

namespace targets {

void to_json(Json& json, const ValueSource& source) {
  const auto value = source.read();
  json = value ? Json{source.kind == ValueSource::Kind::File ? "file" : "text", *value}
               : Json{"missing", source.text};
}

void from_json(const Json& json, ValueSource& source) {
  source = {json[0] == "missing" ? ValueSource::Kind::Missing
            : json[0] == "file"  ? ValueSource::Kind::Content
                                 : ValueSource::Kind::Literal,
            json[1]};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Settings, name, kind, options, root, far_root, redirects_vertex, runtime,
                                   images, buckets, pins, variables, secrets, marked_secrets, nfs,
                                   kubernetes_secrets, config_maps, claims, fit, copy_inputs, grace,
                                   step_timeout, container_engine, container_arguments, python, requirements,
                                   warm_start)

}  // namespace targets
}  // namespace cogway

namespace cogway::targets::ssh {

bool send(int fd, const Json& message) {
  std::string bytes;
  Json::to_msgpack(message, bytes);
  return launcher::send_message(fd, bytes);
}

std::optional<Json> receive(int fd) {
  const auto bytes = launcher::receive_message(fd);
  return bytes ? std::optional<Json>(std::in_place, Json::from_msgpack(*bytes)) : std::nullopt;
}

Json json_of(const Settings& settings) {
  return settings;
}

Settings settings_from(const Json& json) {
  return json.get<Settings>();
}

Json json_of(const plan::RunFacts& facts) {
  return {facts, plan::to_json(facts.parameters)};
}

plan::RunFacts facts_from(const Json& json) {
  auto facts = json[0].get<plan::RunFacts>();
  facts.parameters = plan::values_from(json[1]);
  return facts;
}

Json json_of(const plan::Job& job, const plan::Plan& plan) {
  Json json{{"path", job.path},         {"retry", job.retry},    {"group_size", job.group_size},
            {"inputs", Json::object()}, {"late", Json::array()}, {"unknown", Json::array()}};
  for (size_t i = 0; i < plan.components.size(); ++i) {
    const auto& tasks = plan.components[i].graph.tasks;
    if (!tasks.empty() && std::less_equal()(tasks.data(), job.task) &&
        std::less_equal()(job.task, &tasks.back()))
      json["task"] = {i, job.task - tasks.data()};
  }
  for (const auto& [name, value] : job.inputs) {
    if (plan::is_unknown(value)) json["unknown"].push_back(name);
    if (value && !plan::is_unknown(value)) json["inputs"][name] = *value;
  }
  for (const auto& late : job.late_inputs) json["late"].push_back(late.first);
  json["earlier_forms"] = job.earlier_forms;
  json["instance_ids"] = job.instance_ids;
  if (job.placement != nullptr) json["placement"] = job.placement - job.program().placements.data();
  return json;
}

plan::Job job_from(const Json& json, const plan::Plan& plan, const plan::RunFacts& facts) {
  const plan::Task& task = plan.components.at(json.at("task")[0]).graph.tasks.at(json["task"][1]);
  plan::Call call{.task = &task,
                  .run = &facts,
                  .path = json["path"],
                  .inputs = plan::values_from(json["inputs"]),
                  .retry = json["retry"],
                  .group_size = json["group_size"]};
  for (const Json& name : json["unknown"]) call.inputs[name] = plan::unknown();
  for (const auto& name : json["late"].get<Strings>()) {
    const auto bound = std::ranges::find(task.bindings, name, &plan::Binding::name);
    const bool is_constant = bound != task.bindings.end() && bound->kind == plan::Binding::Kind::Constant;
    call.late_inputs.emplace_back(
        name, is_constant ? &bound->constant : &task.component->inputs.at(name).fallback.value());
  }
  plan::Job job(std::move(call));
  if (json.contains("placement")) job.take(job.program().placements.at(json["placement"]));
  job.set_instance(json["instance_ids"], json["earlier_forms"]);
  job.is_elsewhere = true;
  return job;
}

}  // namespace cogway::targets::ssh
