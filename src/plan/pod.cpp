#include "plan/pod.hpp"

#include <optional>
#include <set>

#include "base/error.hpp"

namespace cogway::plan {
namespace {

constexpr const char* kInputKey = "$input";

std::optional<Json> substitute(const Json& json, const Values& inputs) {
  if (!json.is_structured()) return json;
  if (const Json& name = member(json, kInputKey); name.is_string()) {
    const Value value = value_named(inputs, name.get_ref<const std::string&>());
    if (is_unknown(value)) throw NotKnownYet();
    return value ? std::optional<Json>(*value) : std::nullopt;
  }
  Json result(json.type());
  for (auto entry = json.begin(); entry != json.end(); ++entry) {
    auto element = substitute(*entry, inputs);
    if (json.is_object()) {
      if (!element) return std::nullopt;
      result[entry.key()] = std::move(*element);
    } else if (element) {
      result.push_back(std::move(*element));
    }
  }
  return result;
}

// Maps merge by key and lists join.
void merge(Json& into, const Json& part, std::string_view setting) {
  if (into.is_array() && part.is_array()) {
    into.insert(into.end(), part.begin(), part.end());
  } else if (into.is_object()) {
    if (!part.is_object())
      bad_input("the Kubernetes setting {} needs a map, but got {}", setting, kind_of(part));
    for (auto entry = part.begin(); entry != part.end(); ++entry) merge(into[entry.key()], *entry, setting);
  } else {
    into = part;
  }
}

Json merged(const Json& parts, std::string_view setting) {
  Json whole = Json::object();
  for (const auto& part : parts) merge(whole, part, setting);
  return whole;
}

}  // namespace

Json pod_input(const std::string& name) {
  return {{kInputKey, name}};
}

Json resolve_pod(const Json& pod, const Values& inputs) {
  if (pod.empty()) return {};
  Json resolved = substitute(pod, inputs).value_or(Json());
  if (resolved.contains("nodeSelector"))
    resolved["nodeSelector"] = merged(resolved["nodeSelector"], "nodeSelector");
  if (resolved.contains("nodeAffinity")) {
    resolved["affinity"]["nodeAffinity"] = merged(resolved["nodeAffinity"], "nodeAffinity");
    resolved.erase("nodeAffinity");
  }
  if (resolved.contains("tolerations")) {
    Json flat = Json::array();
    for (const auto& part : resolved["tolerations"]) {
      if (!part.empty()) merge(flat, part.is_array() ? part : Json::array({part}), "tolerations");
    }
    resolved["tolerations"] = std::move(flat);
  }
  if (resolved.contains("volumeMounts")) {
    std::set<Json> volumes;
    for (const auto& volume : member(resolved, "volumes")) volumes.insert(member(volume, "name"));
    std::erase_if(resolved["volumeMounts"].get_ref<Json::array_t&>(),
                  [&](const Json& mount) { return !volumes.contains(member(mount, "name")); });
  }
  return resolved;
}

}  // namespace cogway::plan
