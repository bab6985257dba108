#include "runner/builtin.hpp"

#include "base/hash.hpp"
#include "storage/rclone.hpp"

namespace cogway::runner {
namespace {

using ComponentKind = plan::Component::Kind;

std::string text_input(const plan::Call& call, std::string_view name) {
  const plan::Value value = plan::value_named(call.inputs, name);
  if (plan::is_unknown(value)) throw plan::NotKnownYet();
  return value ? text_of(*value) : "";
}

plan::Values import(const plan::Call& call, const Context& context) {
  const auto& [name, port] = *call.component().outputs.begin();
  const plan::Value uri = call.component().import.uri.fill(call.filler());
  plan::Artifact artifact{.name = name, .uri = uri ? text_of(*uri) : "", .type = port.artifact_type};
  if (artifact.uri.empty()) bad_input("the URI to import is empty");
  if (artifact.uri.starts_with("file://")) artifact.uri.erase(0, 7);
  if (!plan::is_remote(artifact.uri)) artifact.uri = absolute_path(artifact.uri, context.run.folder);
  artifact.metadata = *call.component().import.metadata.fill(call.filler());
  artifact.producer = call.run->id + "/" + call.path;
  return {{name, plan::make_value(plan::Artifacts{artifact})}};
}

std::string volume_name(const plan::Call& call) {
  if (const auto& object = call.component().object) return object->fill(call.filler());
  std::string name = text_input(call, "pvc_name");
  if (call.component().kind == ComponentKind::DeleteVolume) return name;
  const std::string suffix = text_input(call, "pvc_name_suffix");
  if (!name.empty() && !suffix.empty()) bad_input("it has both pvc_name and pvc_name_suffix. Give one");
  return name.empty() ? call.step_id() + suffix : name;
}

Json claim_of(const plan::Call& call) {
  if (call.component().object) return *call.component().claim.fill(call.filler());
  Json claim;
  const auto take = [&](const char* input, Json& holder, const char* field) {
    const plan::Value value = plan::value_named(call.inputs, input);
    if (value && !value->empty()) holder[field] = *value;
  };
  take("annotations", claim["metadata"], "annotations");
  Json& spec = claim["spec"];
  take("access_modes", spec, "accessModes");
  take("size", spec["resources"]["requests"], "storage");
  take("data_source", spec, "dataSource");
  if (!text_input(call, "volume_name").empty()) take("volume_name", spec, "volumeName");
  // To KFP, no class is the cluster's default one, and an empty name is no class.
  take("storage_class_name", spec, "storageClassName");
  if (auto group = spec.find("dataSource"); group != spec.end() && group->contains("api_group")) {
    (*group)["apiGroup"] = (*group)["api_group"];
    group->erase("api_group");
  }
  return claim;
}

plan::Artifact imported(const plan::Values& outputs) {
  return outputs.begin()->second->front().get<plan::Artifact>();
}

}  // namespace

plan::Values builtin_outputs(const plan::Call& call, const Context& context) {
  if (call.component().kind == ComponentKind::Import) return import(call, context);
  if (call.component().kind == ComponentKind::ClusterObject)
    bad_environment("it would {}, which takes a Kubernetes cluster. Remove the step to run here",
                    call.component().object.value().fill(call.filler()));
  plan::Values outputs;
  for (const auto& [name, port] : call.component().outputs)
    outputs[name] = port.fallback ? port.fallback->fill(call.filler()) : plan::make_value(volume_name(call));
  return outputs;
}

CacheKey builtin_key(const plan::Call& call, const plan::Values& outputs, const Context& context) {
  CacheKey key;
  if (call.component().kind != ComponentKind::Import) {
    key.own = {{"parameters", "#" + hash_of(parameters_text(call))}, {"volume", volume_name(call)}};
    return key;
  }
  const plan::Artifact artifact = imported(outputs);
  key.own = {{"uri", artifact.uri}, {"metadata", "#" + hash_of(artifact.type + dump(artifact.metadata))}};
  const auto path = storage::local_path(artifact.uri, context.settings.buckets);
  if (path) key.outside["file attributes"] = "#" + context.digests.signature_of(*path);
  return key;
}

void perform_builtin(const plan::Call& call, bool may_be_done, Context& context) {
  if (call.component().kind == ComponentKind::CreateVolume) {
    context.target.create_volume(volume_name(call), claim_of(call));
  } else if (call.component().kind == ComponentKind::DeleteVolume) {
    const std::string name = volume_name(call);
    if (!context.target.delete_volume(name) && !may_be_done)
      bad_environment("the claim '{}' does not exist", excerpt(name));
  }
}

void inspect_builtin(const plan::Call& call, const plan::Values& outputs, Context& context,
                     Findings& findings) {
  if (call.component().kind == ComponentKind::CreateVolume) {
    context.target.promise_volume(volume_name(call));
    if (context.settings.kind == targets::Kind::Kubernetes) return;
    findings.note(Blame::Input, call.path,
                  "a claim is a folder here: its size, class and access modes have no meaning");
    if (!text_input(call, "data_source").empty())
      bad_environment("a claim cannot be filled from a data_source on one machine");
  } else if (call.component().kind == ComponentKind::Import) {
    const std::string uri = imported(outputs).uri;
    const auto path = storage::local_path(uri, context.settings.buckets);
    if (const auto remote = path ? std::nullopt : storage::remote_of(uri)) {
      const storage::Listing listing = storage::list_remote(*remote);
      if (!listing.has_bucket)
        bad_environment("the bucket {} does not exist. Check its name", plan::bucket_of(uri));
      if (listing.files == 0)
        findings.warn(Blame::Environment, call.path,
                      std::format("{} does not exist, unless an earlier step makes it", uri));
    } else if (context.settings.is_far || context.settings.kind == targets::Kind::Kubernetes) {
      return;  // It may be there for the steps.
    } else if (!path) {
      findings.warn(Blame::Environment, call.path,
                    std::format("{} cannot be reached from this machine: a step that opens its path will "
                                "fail. Give rclone access, or "
                                "let a folder stand in with --bucket URI=FOLDER",
                                uri));
    } else if (!exists(*path)) {
      findings.warn(Blame::Environment, call.path,
                    std::format("{} does not exist, unless an earlier step makes it", *path));
    }
  }
}

}  // namespace cogway::runner
