#include "targets/kubernetes/manifests.hpp"

#include <algorithm>

#include "base/embedded.hpp"
#include "base/hash.hpp"
#include "targets/cluster/registry.hpp"
#include "targets/step_command.hpp"

namespace cogway::targets::kubernetes {
namespace {

using plan::Job;

constexpr const char* kProgramFolder = "/cogway/bin";
// An object may hold a mebibyte.
constexpr size_t kLargestPart = 1'000'000;
constexpr int kLeaderPort = 47913;
// After the step's own grace period, for its checkpoint to be uploaded.
constexpr int64_t kSecondsToUpload = 120;

struct LauncherPart {
  std::string map;
  std::string file;
  std::string_view bytes;
};

std::vector<LauncherPart> launcher_parts(const std::string& owner) {
  const std::string_view whole = embedded::remote_launcher();
  static const std::string version = hash_of(whole).substr(0, 8);
  const std::string stem = std::format("cogway-{}-{}-", owner.substr(0, 8), version);
  std::vector<LauncherPart> parts{{stem + "0", "boot", embedded::pod_boot()}};
  for (size_t start = 0; start < whole.size(); start += kLargestPart)
    parts.push_back({stem + std::to_string(parts.size()), std::format("boot.{}", parts.size()),
                     whole.substr(start, kLargestPart)});
  return parts;
}

Json run_labels(const std::string& run_id) {
  return {{"app.kubernetes.io/managed-by", "cogway"}, {kRunLabel, run_id}};
}

bool shares_one_pod(const Job& job) {
  return job.members.size() < 2 || job.members.back().member.shares_machine;
}

void append(Json& list, const Json& more) {
  for (const Json& entry : more) {
    if (std::find(list.begin(), list.end(), entry) == list.end()) list.push_back(entry);
  }
}

// The compilers write "" for what is not set, which the API takes for a bad value.
Json without_blanks(Json json) {
  if (json.is_object())
    std::erase_if(json.get_ref<Json::object_t&>(),
                  [](const auto& field) { return field.second == "" && field.first != "storageClassName"; });
  if (json.is_structured()) {
    for (Json& inner : json) inner = without_blanks(std::move(inner));
  }
  return json;
}

Json object(const char* kind, const std::string& name, const Manifests& attempt) {
  Json labels = run_labels(attempt.job.run->id);
  labels[kAttemptLabel] = attempt.token;
  return {{"apiVersion", std::string_view(kind) == "Job" ? "batch/v1" : "v1"},
          {"kind", kind},
          {"metadata",
           {{"name", name},
            {"labels", std::move(labels)},
            {"annotations", {{"cogway.dev/step", attempt.job.path}}}}}};
}

class PodWriter {
 public:
  PodWriter(const Manifests& attempt, std::span<const Job> processes)
      : attempt_(attempt), settings_(attempt.settings), first_(processes.front()) {
    spec_ = {{"restartPolicy", "Never"},
             {"enableServiceLinks", false},
             {"terminationGracePeriodSeconds", settings_.grace / 1000 + kSecondsToUpload},
             {"nodeSelector", Json::object()}};
    if (const std::string account = settings_.option("service_account"); !account.empty())
      spec_["serviceAccountName"] = account;
    add_own_volumes();
    for (const Job& process : processes) add_container(process);
    add_pod_settings();
    add_placement();
  }

  // Its containers' commands still lack their ranks.
  Json pod() const {
    Json pod{{"metadata", member(first_.pod, "metadata")}, {"spec", spec_}};
    Json& metadata = pod["metadata"];
    for (const auto& [key, value] : {std::pair{"cluster-autoscaler.kubernetes.io/safe-to-evict", "false"},
                                     {"karpenter.sh/do-not-disrupt", "true"},
                                     {"sidecar.istio.io/inject", "false"},
                                     {"kubectl.kubernetes.io/default-container", kMainContainer}})
      metadata["annotations"].emplace(key, value);
    metadata["labels"].emplace("pipeline/runid", first_.run->id);
    if (const Json& patch = member(settings_.options, "pod"); patch.is_object()) merge(pod, patch);
    metadata["labels"].update(object("Pod", "", attempt_)["metadata"]["labels"]);
    return pod;
  }

 private:
  // Lists are joined, since Cogway's own volumes and tolerations must stay. A container goes by its name.
  static void merge(Json& into, const Json& patch) {
    if (into.is_object() && patch.is_object()) {
      for (const auto& [key, value] : patch.items()) merge(into[key], value);
    } else if (into.is_array() && patch.is_array()) {
      for (const Json& entry : patch) {
        const auto same = std::find_if(into.begin(), into.end(), [&](const Json& other) {
          return entry.contains("name") && member(other, "name") == entry["name"];
        });
        merge(same != into.end() ? *same : into.emplace_back(), entry);
      }
    } else {
      into = patch;
    }
  }

  void note(const std::string& message) const {
    if (attempt_.findings != nullptr) attempt_.findings->note(Blame::Environment, first_.path, message);
  }

  void add_own_volumes() {
    Json sources;
    for (const auto& part : launcher_parts(attempt_.has_own_launcher ? attempt_.token : first_.run->id))
      sources.push_back({{"configMap", {{"name", part.map}}}});
    sources.push_back(
        {{"secret",
          {{"name", name_for(attempt_.token)}, {"items", {{{"key", "orders"}, {"path", "orders"}}}}}}});
    spec_["volumes"] = {
        {{"name", "cogway-bin"}, {"projected", {{"defaultMode", 0555}, {"sources", std::move(sources)}}}},
        {{"name", "cogway-work"}, {"emptyDir", Json::object()}}};
    if (attempt_.tools_image.empty()) return;
    Json& lender =
        spec_["initContainers"].emplace_back(booting("cogway-tools", attempt_.tools_image, "lender"));
    append(lender["command"], {"--lend-rclone", std::string(kWorkFolder) + "/tools"});
    if (first_.pod.contains("securityContext")) lender["securityContext"] = first_.pod["securityContext"];
  }

  static Json booting(const std::string& name, const std::string& image, const std::string& file) {
    return {{"name", name},
            {"image", image},
            {"command",
             {std::format("{}/boot", kProgramFolder), std::format("{}/launcher-{}", kWorkFolder, file)}},
            {"volumeMounts",
             {{{"name", "cogway-bin"}, {"mountPath", kProgramFolder}},
              {{"name", "cogway-work"}, {"mountPath", kWorkFolder}}}}};
  }

  void add_container(const Job& process) {
    const size_t number = spec_["containers"].size();
    Json container = booting(number == 0 ? kMainContainer : process.member.name, attempt_.image_of(process),
                             std::to_string(number));
    container["command"].push_back(std::format("{}/orders", kProgramFolder));
    container["resources"] = resources_of(process);
    if (const Json& more = member(process.pod, "container"); more.is_object()) merge(container, more);
    for (const auto* field : {"securityContext", "imagePullPolicy"}) {
      if (!text_at(process.pod, field).empty()) container[field] = process.pod[field];
    }
    add_variables(container, process);
    append(spec_["volumes"], without_blanks(member(process.pod, "volumes")));
    append(container["volumeMounts"], without_blanks(member(process.pod, "volumeMounts")));
    if (process.rank < attempt_.mounts.size()) {
      for (const WantedMount& mount : attempt_.mounts[process.rank])
        add_mount(container["volumeMounts"], mount);
    }
    for (Json claim : member(process.pod, "resourceClaims")) {
      claim.emplace("name", std::format("claim-{}", spec_["resourceClaims"].size()));
      container["resources"]["claims"].push_back({{"name", claim["name"]}});
      spec_["resourceClaims"].push_back(std::move(claim));
    }
    spec_["containers"].push_back(std::move(container));
  }

  static Json resources_of(const Job& process) {
    const plan::Resources& asked = process.resources;
    Json resources = Json::object();
    if (asked.millicpus > 0) resources["requests"]["cpu"] = std::format("{}m", asked.millicpus);
    if (asked.memory > 0) resources["requests"]["memory"] = std::to_string(asked.memory);
    if (asked.millicpu_limit > 0) resources["limits"]["cpu"] = std::format("{}m", asked.millicpu_limit);
    if (asked.memory_limit > 0) resources["limits"]["memory"] = std::to_string(asked.memory_limit);
    if (asked.gpus.count > 0) resources["limits"][gpu_resource(process)] = std::to_string(asked.gpus.count);
    for (const auto& [name, amount] : member(process.pod, "extendedResources").items())
      resources["limits"][name] = amount;
    return resources;
  }

  static std::string gpu_resource(const Job& process) {
    return contains(process.accelerator, "/") ? process.accelerator : "nvidia.com/gpu";
  }

  // Each secret comes a second time, under a name that tells the launcher to mask it.
  void add_variables(Json& container, const Job& process) const {
    const std::string mask(launcher::kMaskPrefix);
    Json& variables = container["env"];
    variables.push_back(
        {{"name", launcher::kKeyVariable},
         {"valueFrom", {{"secretKeyRef", {{"name", name_for(attempt_.token)}, {"key", "key"}}}}}});
    for (Json variable : member(process.pod, "env")) {
      const std::string name = text_at(variable, "name");
      if (settings_.secrets.contains(name) || settings_.variables.contains(name)) continue;
      variables.push_back(variable);
      variable["name"] = mask + name;
      if (!at(variable, "valueFrom.secretKeyRef").is_null()) variables.push_back(std::move(variable));
    }
    for (Json source : member(process.pod, "envFrom")) {
      container["envFrom"].push_back(source);
      source["prefix"] = std::format("{}{}_", mask, container["envFrom"].size());
      if (source.contains("secretRef")) container["envFrom"].push_back(std::move(source));
    }
  }

  void add_mount(Json& mounts, const WantedMount& wanted) {
    if (std::any_of(mounts.begin(), mounts.end(),
                    [&](const Json& other) { return other["mountPath"] == wanted.target; }))
      return;
    // A claim that is two volumes of one pod never finishes mounting.
    Json& volumes = spec_["volumes"];
    const auto known = std::find_if(volumes.begin(), volumes.end(), [&](const Json& volume) {
      return at(volume, "persistentVolumeClaim.claimName") == wanted.claim;
    });
    Json volume =
        known != volumes.end()
            ? *known
            : Json{{"name",
                    "cogway-" + hash_of(wanted.claim.empty() ? wanted.target : wanted.claim).substr(0, 8)}};
    if (wanted.claim.empty()) volume["emptyDir"] = Json::object();
    if (!wanted.claim.empty()) volume["persistentVolumeClaim"]["claimName"] = wanted.claim;
    mounts.push_back(without_blanks({{"name", volume["name"]},
                                     {"mountPath", wanted.target},
                                     {"subPath", wanted.sub_path},
                                     {"readOnly", wanted.is_read_only}}));
    append(volumes, Json::array({volume}));
  }

  void add_pod_settings() {
    for (const auto* field : {"nodeSelector", "affinity", "tolerations", "imagePullSecrets"}) {
      if (!member(first_.pod, field).empty()) spec_[field] = first_.pod[field];
    }
    if (const Json& more = member(first_.pod, "spec"); more.is_object()) spec_.update(more);
    for (Json container : member(first_.pod, "initContainers")) {
      container["image"] = mapped_image(text_at(container, "image"), settings_);
      spec_["initContainers"].push_back(without_blanks(std::move(container)));
    }
    if (!settings_.fit || attempt_.nodes.can_grow() || attempt_.nodes.can_select(spec_)) return;
    spec_["nodeSelector"] = Json::object();
    if (spec_.contains("affinity")) spec_["affinity"].erase("nodeAffinity");
    note(std::format("{}: --fit drops the node labels that it asks for, since no node has them",
                     first_.task->name));
  }

  void select(const std::optional<Json>& labels, const std::string& otherwise) {
    if (!labels) note(otherwise + ". Name them under the target's labels");
    const Json chosen = labels.value_or(Json::object());
    for (const auto& [key, value] : chosen.items()) {
      spec_["nodeSelector"].emplace(key, value);
      append(spec_["tolerations"], {{{"key", key}, {"operator", "Exists"}, {"effect", "NoSchedule"}}});
    }
  }

  void add_placement() {
    const plan::GpuRequest& gpus = first_.resources.gpus;
    const Strings chosen = keys_of(spec_["nodeSelector"].get<Json::object_t>());
    if (gpus.count > 0)
      append(spec_["tolerations"],
             {{{"key", gpu_resource(first_)}, {"operator", "Exists"}, {"effect", "NoSchedule"}}});
    if (gpus.count > 0 && !gpus.model.family.empty() && !contains(first_.accelerator, "/") &&
        std::ranges::none_of(chosen, is_gpu_label))
      select(attempt_.nodes.labels_for(gpus.model),
             std::format("no node labels are known for {} GPUs here, so it may get another model",
                         gpus.model.name()));
    if (const auto provisioning = attempt_.job.provisioning; provisioning != plan::Provisioning::Standard)
      select(attempt_.nodes.labels_for(provisioning),
             std::format("no node labels are known for {} machines here, so it may get any",
                         provisioning == plan::Provisioning::Spot ? "spot" : "flex-start"));
    spec_["nodeSelector"].emplace("kubernetes.io/arch", architecture());
  }

  const Manifests& attempt_;
  const Settings& settings_;
  const Job& first_;
  Json spec_;
};

}  // namespace

std::string name_for(const std::string& token) {
  return "cogway-" + token;
}

std::string name_for(const std::string& token, size_t job) {
  return std::format("{}-{}", name_for(token), job);
}

void address_leader(std::vector<launcher::Order>& orders, const Job& job, const std::string& token) {
  for (launcher::Order& order : orders) {
    order.port = kLeaderPort;
    order.leader = std::format(
        "{}:{}",
        shares_one_pod(job) ? "127.0.0.1" : std::format("{}-0.{}", name_for(token, 0), name_for(token)),
        kLeaderPort);
  }
}

std::vector<Json> launcher_maps(const std::string& owner, const std::string& run_id) {
  std::vector<Json> maps;
  for (const auto& part : launcher_parts(owner))
    maps.push_back({{"metadata", {{"name", part.map}, {"labels", run_labels(run_id)}}},
                    {"immutable", true},
                    {"binaryData", {{part.file, to_base64(part.bytes)}}}});
  return maps;
}

std::vector<Json> Manifests::jobs() const {
  std::vector<std::pair<Json, Strings>> groups;  // A pod, and the ranks that have it.
  const std::span<const Job> processes = job.processes();
  const bool is_one_pod = shares_one_pod(job);
  for (size_t rank = 0; rank < (is_one_pod ? 1 : processes.size()); ++rank) {
    Json pod = PodWriter(*this, is_one_pod ? processes : processes.subspan(rank, 1)).pod();
    if (groups.empty() || groups.back().first != pod) groups.emplace_back(std::move(pod), Strings());
    groups.back().second.push_back(std::to_string(rank));
  }
  std::vector<Json> written;
  for (auto& [pod, ranks] : groups) {
    Json manifest = object("Job", name_for(token, written.size()), *this);
    if (const std::string queue = settings.option("queue"); !queue.empty())
      manifest["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] = queue;
    if (written.empty()) pod["metadata"]["labels"][kLeaderLabel] = "true";
    Json& containers = pod["spec"]["containers"];
    // Cogway does the retrying, since it knows what counts as a failure.
    Json& spec = manifest["spec"] = {{"backoffLimit", 0}};
    if (is_one_pod) {
      for (size_t rank = 0; rank < processes.size(); ++rank)
        containers[rank]["command"].push_back(std::to_string(rank));
    } else {
      containers[0]["command"].insert(containers[0]["command"].end(),
                                      {join(ranks, ","), "JOB_COMPLETION_INDEX"});
      pod["spec"]["subdomain"] = name_for(token);
      spec.update(
          {{"completionMode", "Indexed"}, {"completions", ranks.size()}, {"parallelism", ranks.size()}});
    }
    spec["template"] = std::move(pod);
    written.push_back(std::move(manifest));
  }
  return written;
}

Json Manifests::secret(const std::string& sealed_orders, const std::string& key) const {
  if (sealed_orders.size() > kLargestPart)
    bad_input(
        "its command, variables and parameters come to {}, but Kubernetes takes {} in a Secret. Pass large "
        "values as artifacts",
        format_bytes(std::ssize(sealed_orders)), format_bytes(kLargestPart));
  Json manifest = object("Secret", name_for(token), *this);
  manifest.update(
      {{"immutable", true}, {"data", {{"orders", to_base64(sealed_orders)}, {"key", to_base64(key)}}}});
  return manifest;
}

Json Manifests::service() const {
  if (shares_one_pod(job)) return {};
  Json manifest = object("Service", name_for(token), *this);
  manifest["spec"] = {
      {"clusterIP", "None"}, {"publishNotReadyAddresses", true}, {"selector", {{kAttemptLabel, token}}}};
  return manifest;
}

}  // namespace cogway::targets::kubernetes
