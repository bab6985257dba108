#include <algorithm>

#include "formats/kfp/spec.hpp"
#include "pipelines/model.hpp"

namespace cogway::tests {
namespace {

using Kind = Task::Kind;

Json& declare(Json& definitions, const std::string& name, Type type) {
  Json& port = definitions[type.is_artifact ? "artifacts" : "parameters"][name];
  if (type.is_artifact) {
    port["isArtifactList"] = type.depth > 0;
  } else {
    port["parameterType"] = type.depth > 0 ? "LIST" : "NUMBER_INTEGER";
  }
  return port;
}

void bind(Json& inputs, const std::string& name, Type type, const Task& parent) {
  const std::string what = type.is_artifact ? "Artifact" : "Parameter";
  Json& input = inputs[type.is_artifact ? "artifacts" : "parameters"][name];
  if (std::ranges::find(parent.body, name, &Task::name) == parent.body.end()) {
    input["componentInput" + what] = name;
    return;
  }
  input["taskOutput" + what]["producerTask"] = name;
  input["taskOutput" + what]["output" + what + "Key"] = "out";
}

std::string condition_of(const Task& task) {
  const std::string tested = std::format("int(inputs.parameter_values['{}'])", task.reads.begin()->first);
  Strings terms;
  if (task.low) terms.push_back(std::format("!({} < {})", tested, *task.low));
  if (task.high) terms.push_back(std::format("{} < {}", tested, *task.high));
  return join(terms, " && ");
}

void add_iterator(Json& json, const Task& loop) {
  const bool over_artifacts = loop.item_type.is_artifact;
  Json& iterator = json[over_artifacts ? "artifactIterator" : "parameterIterator"];
  iterator["itemInput"] = loop.item();
  if (loop.reads.empty()) {
    iterator["items"]["raw"] = dump(loop.items);
  } else {
    iterator["items"][over_artifacts ? "inputArtifact" : "inputParameter"] = loop.reads.begin()->first;
  }
  json["iteratorPolicy"]["parallelismLimit"] = loop.limit;
}

Json task_spec(const Task& task, const Task& parent) {
  Json json;
  json["componentRef"]["name"] = task.name;
  json["dependentTasks"] = task.after;
  json["cachingOptions"]["enableCache"] = task.uses_cache;
  for (const auto& [name, type] : task.free_channels()) bind(json["inputs"], name, type, parent);
  if (!task.status_of.empty())
    json["inputs"]["parameters"]["status"]["taskFinalStatus"]["producerTask"] = task.status_of;
  if (task.ignores_failure) json["triggerPolicy"]["strategy"] = "ALL_UPSTREAM_TASKS_COMPLETED";
  if (task.kind == Kind::If) json["triggerPolicy"]["condition"] = condition_of(task);
  if (task.kind == Kind::Loop) add_iterator(json, task);
  if (task.retries) {
    json["retryPolicy"]["maxRetryCount"] = *task.retries;
    json["retryPolicy"]["backoffDuration"] = std::format("{}s", kBackoff / 1000.0);
  }
  return json;
}

Json graph_outputs(const Task& group) {
  const bool is_artifact = group.type().is_artifact;
  Json selectors;
  for (const Task& inner : group.body) {
    if (group.kind != Kind::OneOf && &inner != &group.body.back()) continue;
    Json& selector = selectors.emplace_back();
    selector["producerSubtask"] = inner.name;
    selector[is_artifact ? "outputArtifactKey" : "outputParameterKey"] = "out";
  }
  Json outputs;
  if (is_artifact) {
    outputs["artifacts"]["out"]["artifactSelectors"] = selectors;
  } else if (group.kind == Kind::OneOf) {
    outputs["parameters"]["out"]["valueFromOneof"]["parameterSelectors"] = selectors;
  } else {
    outputs["parameters"]["out"]["valueFromParameter"] = selectors[0];
  }
  return outputs;
}

Json container_of(const Task& step) {
  Json container;
  container["image"] = "image";
  container["command"].push_back(std::to_string(step.program));
  if (step.cpus > 0) container["resources"]["resourceCpuRequest"] = std::to_string(step.cpus);
  if (step.gpus > 0) {
    container["resources"]["accelerator"]["resourceType"] = step.gpu_model;
    container["resources"]["accelerator"]["resourceCount"] = std::to_string(step.gpus);
  }
  return container;
}

// Adds what the task's component uses to `spec`.
Json component_of(const Task& task, bool is_branch, Json& spec) {
  Json component;
  Json& inputs = component["inputDefinitions"];
  for (const auto& [name, type] : task.free_channels()) {
    Json& port = declare(inputs, name, type);
    const bool has_fallback = task.kind == Kind::Step && task.ignores_failure;
    port["isOptional"] = has_fallback || task.kind != Kind::Step;
    if (has_fallback && !type.is_artifact)
      port["defaultValue"] = type.depth > 0 ? Json::array() : Json(kFallback);
  }
  if (task.kind == Kind::Loop) declare(inputs, task.item(), task.item_type);
  if (!task.status_of.empty()) inputs["parameters"]["status"]["parameterType"] = "TASK_FINAL_STATUS";
  if (task.kind != Kind::ExitHandler)
    declare(component["outputDefinitions"], "out", is_branch ? task.passed_type() : task.type());

  if (task.kind == Kind::Step) {
    component["executorLabel"] = task.name;
    spec["deploymentSpec"]["executors"][task.name]["container"] = container_of(task);
    return component;
  }
  for (const Task& inner : task.body) {
    component["dag"]["tasks"][inner.name] = task_spec(inner, task);
    spec["components"][inner.name] = component_of(inner, task.kind == Kind::OneOf, spec);
  }
  if (task.kind != Kind::ExitHandler) component["dag"]["outputs"] = graph_outputs(task);
  return component;
}

}  // namespace

Json kfp_spec_of(const Pipeline& pipeline) {
  Json spec;
  spec["schemaVersion"] = "2.1.0";
  spec["pipelineInfo"]["name"] = pipeline.root.name;
  spec["root"] = component_of(pipeline.root, false, spec);
  return spec;
}

plan::Plan plan_of(const Json& kfp_spec) {
  Findings findings;
  plan::Plan plan = formats::kfp::read_spec(Document("pipeline", kfp_spec), findings);
  if (findings.has_errors()) bad_input("{} in {}", findings.all().front().message, dump(kfp_spec));
  return plan;
}

}  // namespace cogway::tests
