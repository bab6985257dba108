#include "targets/kubernetes/nodes.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace cogway::targets::kubernetes {
namespace {

constexpr const char* kGkeGpuLabel = "cloud.google.com/gke-accelerator";
constexpr std::array kGpuLabels{kGkeGpuLabel, "karpenter.k8s.aws/instance-gpu-name",
                                "eks.amazonaws.com/instance-gpu-name", "k8s.amazonaws.com/accelerator",
                                "nvidia.com/gpu.product"};

double quantity(const Json& amount) {
  return amount.is_null() ? 0 : parse_quantity(text_of(amount)).value_or(0);
}

bool meets(const Json& value, const Json& rule) {
  const std::string test = text_at(rule, "operator");
  const Json& values = member(rule, "values");
  const bool is_listed = std::find(values.begin(), values.end(), value) != values.end();
  if (test == "In" || test == "NotIn") return is_listed == (test == "In");
  if (test == "Exists" || test == "DoesNotExist") return value.is_null() != (test == "Exists");
  return !value.is_null() && !values.empty() &&
         (test == "Gt" ? quantity(value) > quantity(values.front())
                       : quantity(value) < quantity(values.front()));
}

template <typename Test>
bool any_in(const Json& list, Test test) {
  return std::any_of(list.begin(), list.end(), test);
}

bool is_selected(const Json& node, const Json& pod) {
  const Json& labels = at(node, "metadata.labels");
  for (const auto& [key, value] : member(pod, "nodeSelector").items()) {
    if (member(labels, key) != value) return false;
  }
  const Json& terms =
      at(pod, "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms");
  return terms.empty() || any_in(terms, [&](const Json& term) {
           return !any_in(member(term, "matchExpressions"), [&](const Json& rule) {
             return !meets(member(labels, text_at(rule, "key")), rule);
           }) && !any_in(member(term, "matchFields"), [&](const Json& rule) {
             return !meets(at(node, text_at(rule, "key")), rule);
           });
         });
}

// Kubernetes' own taints, as of a node that is cordoned or restarting, go away again.
bool is_barred(const Json& node, const Json& pod) {
  return any_in(at(node, "spec.taints"), [&](const Json& taint) {
    const auto covers = [&](const Json& toleration) {
      const auto agrees = [&](const char* field) {
        return text_at(toleration, field).empty() || text_at(toleration, field) == text_at(taint, field);
      };
      return agrees("key") && agrees("effect") &&
             (text_at(toleration, "operator") == "Exists" ||
              text_at(toleration, "value") == text_at(taint, "value"));
    };
    return text_at(taint, "effect") != "PreferNoSchedule" &&
           !text_at(taint, "key").starts_with("node.kubernetes.io/") &&
           !any_in(member(pod, "tolerations"), covers);
  });
}

std::map<std::string, double> demand_of(const Json& pod) {
  std::map<std::string, double> demand;
  for (const Json& container : member(pod, "containers")) {
    Json asked = at(container, "resources.limits");
    if (const Json& requests = at(container, "resources.requests"); requests.is_object())
      asked.merge_patch(requests);
    for (const auto& [name, amount] : asked.items()) demand[name] += quantity(amount);
  }
  std::erase_if(demand, [](const auto& entry) { return entry.second == 0; });
  return demand;
}

std::string amount_text(const std::string& name, double amount) {
  return name == "memory" || name == "ephemeral-storage"
             ? std::format("{} of {}", format_bytes(std::llround(amount)), name)
             : std::format("{:g} {}", amount, name);
}

std::string gke_name(const plan::GpuModel& model) {
  const std::string family = lowercase(model.family);
  if (family == "h100" || (family == "a100" && model.gigabytes > 40))
    return std::format("nvidia-{}-80gb", family);
  if (family == "h200") return "nvidia-h200-141gb";
  const bool is_tesla = std::ranges::count(std::array{"k80", "p4", "p100", "v100", "t4", "a100"}, family) > 0;
  return (is_tesla ? "nvidia-tesla-" : "nvidia-") + family;
}

Json label(const std::string& key, const std::string& value) {
  return {{key, value}};
}

}  // namespace

bool is_gpu_label(std::string_view key) {
  return std::ranges::count(kGpuLabels, key) > 0;
}

Nodes::Nodes(Api& api, const Json& options) : overrides_(member(options, "labels")) {
  try {
    Json listed = api.list("/api/v1/nodes");
    for (Json& node : listed["items"])
      nodes_.push_back(
          {{"metadata", {{"name", at(node, "metadata.name")}, {"labels", at(node, "metadata.labels")}}},
           {"spec", node["spec"]},
           {"room", at(node, "status.allocatable")}});
    are_known_ = true;
  } catch (const Refused&) {
    are_known_ = false;
  }
  const std::string version = text_at(api.find("/version", true), "gitVersion");
  is_gke_ = contains(version, "-gke") || has_label("cloud.google.com/gke-nodepool");
  is_eks_ = contains(version, "-eks") || has_label("eks.amazonaws.com/") || has_label("karpenter.k8s.aws/");
  can_grow_ = options.value(
      "autoscaling", is_gke_ || is_eks_ || has_label("karpenter.sh/") || has_label("kubernetes.azure.com/"));
}

bool Nodes::has_label(std::string_view prefix) const {
  return std::ranges::any_of(nodes_, [&](const Json& node) {
    const auto labels = at(node, "metadata.labels").items();
    return std::any_of(labels.begin(), labels.end(),
                       [&](const auto& entry) { return entry.key().starts_with(prefix); });
  });
}

std::string Nodes::describe() const {
  if (!are_known_) return "nodes that this user may not list";
  std::map<std::string, double> total;
  for (const Json& node : nodes_) {
    for (const auto& [name, amount] : node["room"].items())
      total[name.ends_with("/gpu") ? "gpu" : name] += quantity(amount);
  }
  const plan::Resources all{
      std::llround(total["cpu"] * 1000), std::llround(total["memory"]), {static_cast<int>(total["gpu"])}};
  return std::format("{} with {}{}", counted(nodes_.size(), "node"), all.describe(),
                     can_grow_ ? ", and more on demand" : "");
}

bool Nodes::can_select(const Json& pod) const {
  return !are_known_ || std::ranges::any_of(nodes_, [&](const Json& node) { return is_selected(node, pod); });
}

std::string Nodes::why_never(const Json& pod, size_t count) const {
  if (!are_known_) return "";
  if (!can_select(pod)) {
    return std::format("no node has the labels that it asks for: {}{}", dump(member(pod, "nodeSelector")),
                       at(pod, "affinity.nodeAffinity").is_null() ? "" : ", and its node affinity");
  }
  const auto demand = demand_of(pod);
  std::map<std::string, double> most;
  double places = 0;
  bool has_open_node = false;
  for (const Json& node : nodes_) {
    if (!is_selected(node, pod) || is_barred(node, pod)) continue;
    has_open_node = true;
    auto copies = static_cast<double>(count);
    for (const auto& [name, amount] : demand) {
      const double room = quantity(member(node["room"], name));
      most[name] = std::max(most[name], room);
      copies = std::min(copies, std::floor(room / amount));
    }
    places += copies;
  }
  if (!has_open_node)
    return "every node with the labels that it asks for has a taint that it does not tolerate";
  if (places >= static_cast<double>(count)) return "";
  for (const auto& [name, amount] : demand) {
    if (amount > most[name])
      return std::format("it asks for {}, but no node has more than {}", amount_text(name, amount),
                         amount_text(name, most[name]));
  }
  return std::format("it needs {} at once, but the nodes have room for {:g} of that size",
                     counted(count, "pod"), places);
}

engine::Capacity Nodes::largest() const {
  engine::Capacity most;
  for (const Json& node : nodes_) {
    // The system's own pods take a part of each node.
    most.millicpus =
        std::max<int64_t>(most.millicpus, std::llround(quantity(member(node["room"], "cpu")) * 750));
    most.memory =
        std::max<int64_t>(most.memory, std::llround(quantity(member(node["room"], "memory")) * 0.75));
    most.gpus.resize(
        std::max(most.gpus.size(), static_cast<size_t>(quantity(member(node["room"], "nvidia.com/gpu")))));
  }
  return most;
}

std::optional<Json> Nodes::labels_for(const plan::GpuModel& model) const {
  for (const auto& [name, labels] : member(overrides_, "gpus").items()) {
    const plan::GpuModel named = plan::gpu_model_named(name);
    if (named.satisfies(model)) return std::optional<Json>(std::in_place, labels);
  }
  std::string key_in_use;
  for (const Json& node : nodes_) {
    for (const char* key : kGpuLabels) {
      const Json& value = member(at(node, "metadata.labels"), key);
      if (value.is_null()) continue;
      plan::GpuModel there = plan::gpu_model_named(text_of(value));
      if (value == "nvidia-tesla-a100") there.gigabytes = 40;
      if (there.satisfies(model)) return label(key, value);
      key_in_use = key;
    }
  }
  if (is_gke_ || key_in_use == kGkeGpuLabel) return label(kGkeGpuLabel, gke_name(model));
  if (is_eks_ && has_label("karpenter.k8s.aws/")) return label(kGpuLabels[1], lowercase(model.family));
  if (is_eks_ && has_label("eks.amazonaws.com/compute-type"))
    return label(kGpuLabels[2], lowercase(model.family));
  if (is_eks_) return label(kGpuLabels[3], gke_name(model));
  // The nodes say what they have, and none has this.
  return key_in_use.empty() ? std::nullopt : std::optional(label(key_in_use, model.name()));
}

std::optional<Json> Nodes::labels_for(plan::Provisioning provisioning) const {
  const bool is_spot = provisioning == plan::Provisioning::Spot;
  if (const Json& given = member(overrides_, is_spot ? "spot" : "flex_start"); given.is_object())
    return std::optional<Json>(std::in_place, given);
  if (is_gke_)
    return label(is_spot ? "cloud.google.com/gke-spot" : "cloud.google.com/gke-flex-start", "true");
  if (is_spot && has_label("karpenter.sh/")) return label("karpenter.sh/capacity-type", "spot");
  return is_spot && is_eks_ ? std::optional(label("eks.amazonaws.com/capacityType", "SPOT")) : std::nullopt;
}

}  // namespace cogway::targets::kubernetes
