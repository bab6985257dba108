#include "formats/kfp/kubernetes.hpp"

#include "plan/pod.hpp"

namespace cogway::formats::kfp {
namespace {

// The given fields of a message, under their camelCase names.
Json copy_of(const Node& node, std::initializer_list<const char*> fields) {
  Json copy = Json::object();
  for (const char* field : fields) {
    if (const Node value = node[field]) copy[field] = with_whole_numbers(value.json());
  }
  return copy;
}

class PodReader {
 public:
  PodSettings read(const Node& settings) {
    settings.only({"secretAsEnv",
                   "configMapAsEnv",
                   "secretAsVolume",
                   "configMapAsVolume",
                   "pvcMount",
                   "emptyDirMounts",
                   "genericEphemeralVolume",
                   "enabledSharedMemory",
                   "fieldPathAsEnv",
                   "podMetadata",
                   "nodeSelector",
                   "tolerations",
                   "nodeAffinity",
                   "podAffinity",
                   "imagePullSecret",
                   "imagePullPolicy",
                   "activeDeadlineSeconds",
                   "securityContext",
                   "initContainers",
                   "podResourceClaims"});
    read_variables(settings);
    read_volumes(settings);
    read_placement(settings);
    pod_.update(copy_of(settings, {"imagePullPolicy", "initContainers"}));
    for (const auto& secret : settings["imagePullSecret"].elements()) {
      secret.only({"secretName", "secretNameParameter"});
      pod_["imagePullSecrets"].push_back({{"name", name_in(secret, "secretName")}});
    }
    if (const Node metadata = settings["podMetadata"]) {
      pod_["metadata"] = copy_of(metadata.only({"labels", "annotations"}), {"labels", "annotations"});
    }
    if (const int64_t seconds = settings["activeDeadlineSeconds"].integer(); seconds > 0) {
      pod_["activeDeadlineSeconds"] = std::min<int64_t>(seconds, INT32_MAX);
    }
    if (const Node security = settings["securityContext"]) {
      security.only({"runAsUser", "runAsGroup", "runAsNonRoot"});
      for (const auto* id : {"runAsUser", "runAsGroup"}) {
        if (security[id]) pod_["securityContext"][id] = security[id].integer();
      }
      if (security["runAsNonRoot"].boolean()) pod_["securityContext"]["runAsNonRoot"] = true;
    }
    return {std::move(pod_), std::move(inputs_)};
  }

 private:
  Json input(const Node& specification) {
    inputs_.emplace_back(std::format("kubernetes setting {}", inputs_.size() + 1), specification);
    return plan::pod_input(inputs_.back().first);
  }

  // The field's newer "Parameter" twin wins.
  Json name_in(const Node& node, const std::string& field) {
    const Node parameter = node[field + "Parameter"];
    return parameter ? input(parameter) : Json(node[field].required_string());
  }

  void read_variables(const Node& settings) {
    for (const std::string kind : {"secret", "configMap"}) {
      for (const auto& entry : settings[kind + "AsEnv"].elements()) {
        entry.only({kind + "Name", kind + "NameParameter", "keyToEnv", "optional"});
        const Json name = name_in(entry, kind + "Name");
        for (const auto& pair : entry["keyToEnv"].elements()) {
          pair.only({kind + "Key", "envVar"});
          Json source{{"name", name}, {"key", pair[kind + "Key"].required_string()}};
          if (entry["optional"].boolean()) source["optional"] = true;
          pod_["env"].push_back(
              {{"name", pair["envVar"].required_string()}, {"valueFrom", {{kind + "KeyRef", source}}}});
        }
      }
    }
    for (const auto& entry : settings["fieldPathAsEnv"].elements()) {
      const Json source{{"fieldPath", entry.only({"name", "fieldPath"})["fieldPath"].required_string()}};
      pod_["env"].push_back(
          {{"name", entry["name"].required_string()}, {"valueFrom", {{"fieldRef", source}}}});
    }
  }

  void mount(const Node& entry, const char* kind, Json source, std::string path = {}) {
    if (path.empty()) path = entry["mountPath"].required_string();
    std::string name = entry["volumeName"].string();
    if (name.empty()) name = std::format("volume-{}", pod_["volumes"].size() + 1);
    pod_["volumes"].push_back({{"name", name}, {kind, std::move(source)}});
    Json& added = pod_["volumeMounts"].emplace_back(copy_of(entry, {"subPath"}));
    added.update({{"name", name}, {"mountPath", path.starts_with('/') ? path : "/" + path}});
  }

  void read_volumes(const Node& settings) {
    for (const auto& entry : settings["secretAsVolume"].elements()) {
      entry.only({"secretName", "secretNameParameter", "mountPath", "optional"});
      mount(entry, "secret",
            {{"secretName", name_in(entry, "secretName")}, {"optional", entry["optional"].boolean()}});
    }
    for (const auto& entry : settings["configMapAsVolume"].elements()) {
      entry.only({"configMapName", "configMapNameParameter", "mountPath", "optional"});
      mount(entry, "configMap",
            {{"name", name_in(entry, "configMapName")}, {"optional", entry["optional"].boolean()}});
    }
    for (const auto& entry : settings["pvcMount"].elements()) {
      entry.only({"pvcNameParameter", "constant", "componentInputParameter", "taskOutputParameter",
                  "mountPath", "subPath"});
      const Node parameter = entry["pvcNameParameter"];
      const bool is_literal = !parameter && entry["constant"];
      const Json name = is_literal ? Json(entry["constant"].string()) : input(parameter ? parameter : entry);
      mount(entry, "persistentVolumeClaim", {{"claimName", name}});
    }
    for (const auto& entry : settings["emptyDirMounts"].elements()) {
      entry.only({"volumeName", "mountPath", "medium", "sizeLimit"});
      mount(entry, "emptyDir", copy_of(entry, {"medium", "sizeLimit"}));
    }
    if (const Node memory = settings["enabledSharedMemory"]) {
      Json source{{"medium", "Memory"}};
      if (const Node size = memory.only({"volumeName", "size"})["size"]) source["sizeLimit"] = size.string();
      mount(memory, "emptyDir", std::move(source), "/dev/shm");
    }
    for (const auto& entry : settings["genericEphemeralVolume"].elements()) {
      entry.only({"volumeName", "mountPath", "accessModes", "size", "defaultStorageClass", "storageClassName",
                  "metadata"});
      Json claim = copy_of(entry, {"metadata"});
      claim["spec"] = copy_of(entry, {"accessModes", "storageClassName"});
      claim["spec"]["resources"]["requests"]["storage"] = entry["size"].string();
      mount(entry, "ephemeral", {{"volumeClaimTemplate", std::move(claim)}});
    }
  }

  void read_placement(const Node& settings) {
    if (const Node selector = settings["nodeSelector"]) {
      const Node given = selector.only({"labels", "nodeSelectorJson"})["nodeSelectorJson"];
      if (given || selector["labels"])
        pod_["nodeSelector"].push_back(given ? input(given) : selector["labels"].json());
    }
    for (const auto& entry : settings["tolerations"].elements()) {
      const Node given = entry.only(
          {"key", "operator", "value", "effect", "tolerationSeconds", "tolerationJson"})["tolerationJson"];
      Json toleration = given ? input(given) : copy_of(entry, {"key", "operator", "value", "effect"});
      if (!given && entry["tolerationSeconds"])
        toleration["tolerationSeconds"] = entry["tolerationSeconds"].integer();
      pod_["tolerations"].push_back(std::move(toleration));
    }
    for (const auto& entry : settings["nodeAffinity"].elements()) {
      const Node given =
          entry.only({"matchExpressions", "matchFields", "weight", "nodeAffinityJson"})["nodeAffinityJson"];
      pod_["nodeAffinity"].push_back(given ? input(given) : node_affinity(entry));
    }
    for (const auto& entry : settings["podAffinity"].elements()) read_pod_affinity(entry);
    for (const auto& entry : settings["podResourceClaims"].elements()) {
      const Node given = entry.only({"resourceClaimTemplateName", "resourceClaimJson"})["resourceClaimJson"];
      pod_["resourceClaims"].push_back(given ? input(given) : copy_of(entry, {"resourceClaimTemplateName"}));
    }
  }

  static Json node_affinity(const Node& entry) {
    const Json term = copy_of(entry, {"matchExpressions", "matchFields"});
    Json affinity;
    if (entry["weight"]) {
      affinity[kPreferred].push_back({{"weight", entry["weight"].integer()}, {"preference", term}});
    } else {
      affinity[kRequired]["nodeSelectorTerms"].push_back(term);
    }
    return affinity;
  }

  void read_pod_affinity(const Node& entry) {
    entry.only({"matchPodExpressions", "matchPodLabels", "matchNamespaceExpressions", "matchNamespaceLabels",
                "topologyKey", "namespaces", "weight", "anti"});
    Json term = copy_of(entry, {"topologyKey", "namespaces"});
    for (const auto& [selector, prefix] :
         {std::pair{"labelSelector", "matchPod"}, {"namespaceSelector", "matchNamespace"}}) {
      for (const std::string part : {"Expressions", "Labels"}) {
        if (const Node match = entry[prefix + part]) term[selector]["match" + part] = match.json();
      }
    }
    Json& rules = pod_["affinity"][entry["anti"].boolean() ? "podAntiAffinity" : "podAffinity"];
    if (entry["weight"]) {
      rules[kPreferred].push_back({{"weight", entry["weight"].integer()}, {"podAffinityTerm", term}});
    } else {
      rules[kRequired].push_back(term);
    }
  }

  static constexpr const char* kRequired = "requiredDuringSchedulingIgnoredDuringExecution";
  static constexpr const char* kPreferred = "preferredDuringSchedulingIgnoredDuringExecution";

  Json pod_ = Json::object();
  NamedNodes inputs_;
};

}  // namespace

PodSettings read_pod_settings(const Node& settings) {
  return PodReader().read(settings);
}

}  // namespace cogway::formats::kfp
