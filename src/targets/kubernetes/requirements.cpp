#include "targets/kubernetes/requirements.hpp"

#include "base/hash.hpp"

namespace cogway::targets::kubernetes {

void require_permissions(Api& api) {
  Strings lacking;
  for (const auto* need :
       {"create jobs", "get jobs", "list jobs", "delete jobs", "list pods", "watch pods", "delete pods",
        "get pods/log", "create secrets", "delete secrets", "create configmaps", "get configmaps",
        "deletecollection configmaps", "create services", "delete services", "list events"}) {
    const Strings words = split(replace_all(need, "/", " "), ' ');
    const Json question{{"namespace", api.login().space()},
                        {"verb", words[0]},
                        {"group", words[1] == "jobs" ? "batch" : ""},
                        {"resource", words[1]},
                        {"subresource", words.size() > 2 ? words[2] : ""}};
    const Json answer = api.call("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
                                 {{"spec", {{"resourceAttributes", question}}}});
    if (at(answer, "status.allowed") != true) lacking.emplace_back(need);
  }
  if (lacking.empty()) return;
  bad_environment(
      "in the namespace {}, this user may not: {}. Ask for the Role in Cogway's docs/kubernetes.md, or give "
      "the target another namespace",
      api.login().space(), join(lacking, ", "));
}

std::vector<Reference> references_of(const Json& pod_settings) {
  std::vector<Reference> references;
  const auto add = [&](const char* collection, const Json& source, const char* name_field = "name") {
    if (!source.is_null())
      references.push_back({collection, text_at(source, name_field), text_at(source, "key"),
                            member(source, "optional") == true});
  };
  for (const Json& variable : member(pod_settings, "env")) {
    add("secrets", at(variable, "valueFrom.secretKeyRef"));
    add("configmaps", at(variable, "valueFrom.configMapKeyRef"));
  }
  for (const Json& source : member(pod_settings, "envFrom")) {
    add("secrets", member(source, "secretRef"));
    add("configmaps", member(source, "configMapRef"));
  }
  for (const Json& volume : member(pod_settings, "volumes")) {
    add("secrets", member(volume, "secret"), "secretName");
    add("configmaps", member(volume, "configMap"));
    add("persistentvolumeclaims", member(volume, "persistentVolumeClaim"), "claimName");
  }
  return references;
}

std::optional<std::string> state_of(Api& api, const Reference& reference) {
  const auto& [collection, name, key, is_optional] = reference;
  const bool is_map = collection == "configmaps";
  const std::string what = std::format("the {} '{}'",
                                       is_map                            ? "ConfigMap"
                                       : collection == "secrets"         ? "Secret"
                                       : collection == "serviceaccounts" ? "service account"
                                                                         : "claim",
                                       excerpt(name));
  Json object;
  try {
    object = api.call("GET", api.path(collection, name));
  } catch (const Refused& refusal) {
    if (refusal.status == 403) return std::nullopt;
    if (refusal.status != 404) throw;
    if (is_optional) return "absent";
    bad_environment("{} does not exist in the namespace {}. Create it there", what, api.login().space());
  }
  if (!is_map) return text_at(object, "metadata.uid");
  const Json content{member(object, "data"), member(object, "binaryData")};
  if (key.empty()) return hash_of(dump(content));
  if (!content[0].contains(key) && !is_optional)
    bad_environment("{} has no key '{}'. Add it", what, excerpt(key));
  return hash_of(dump(member(content[0], key)));
}

}  // namespace cogway::targets::kubernetes
