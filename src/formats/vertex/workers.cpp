#include "formats/vertex/workers.hpp"

#include <algorithm>
#include <array>

#include "formats/vertex/machine_types.hpp"
#include "plan/artifact.hpp"

namespace cogway::formats::vertex {
namespace {

using plan::Program;
using plan::Text;
using ReferenceKind = plan::Reference::Kind;

constexpr Millis kDefaultTimeout = Millis{7} * 24 * 3'600'000;
constexpr Millis kDefaultWait = Millis{24} * 3'600'000;
// By the pool's position, as TensorFlow names them.
constexpr std::array kRoleNames{"chief", "worker", "ps", "evaluator"};

// Google's launcher drops what is empty, zero or false.
bool is_set(const Node& node) {
  const Json& json = node.json();
  if (json.is_object())
    return std::ranges::any_of(node.entries(), [](const auto& entry) { return is_set(entry.second); });
  const std::string text = lowercase(text_of(json));
  return !json.empty() && !text.empty() && text != "false" && text != "0";
}

class WorkerReader {
 public:
  WorkerReader(const Payload& payload, const Whereabouts& where)
      : payload_(payload),
        where_(where),
        spec_(payload.root().only({"displayName", "labels", "encryptionSpec", "jobSpec"})["jobSpec"]),
        pools_(spec_["workerPoolSpecs"].elements()) {}

  plan::Gang read() {
    spec_.only({"workerPoolSpecs", "scheduling", "baseOutputDirectory", "serviceAccount", "network",
                "reservedIpRanges", "tensorboard", "enableWebAccess", "enableDashboardAccess",
                "persistentResourceId", "pscInterfaceConfig", "experiment", "experimentRun"});
    keep(payload_.root(), {"labels", "encryptionSpec"}, gang_.custom_job["job"]);
    keep(spec_,
         {"serviceAccount", "network", "reservedIpRanges", "tensorboard", "enableWebAccess",
          "enableDashboardAccess", "persistentResourceId", "pscInterfaceConfig", "experiment",
          "experimentRun"},
         gang_.custom_job["jobSpec"]);
    count_replicas();
    read_scheduling(payload_.known(spec_["scheduling"]));
    for (size_t pool = 0; pool < pools_.size(); ++pool) {
      if (counts_[pool] == 0) continue;
      const Program common = program_of(pools_[pool]);
      for (size_t index = 0; index < counts_[pool]; ++index) {
        auto program = std::make_shared<Program>(common);
        add_variables(*program, pool, index);
        // Servers and evaluators wait for work until they are stopped.
        gang_.members.push_back({std::format("workerpool{}-{}", pool, index),
                                 pool < 2 ? plan::Role::Main : plan::Role::Beside, std::move(program)});
      }
    }
    return std::move(gang_);
  }

 private:
  static void keep(const Node& node, std::initializer_list<const char*> fields, Json& kept) {
    for (const auto* field : fields) {
      if (is_set(node[field])) kept[field] = with_whole_numbers(node[field].json());
    }
  }

  void count_replicas() {
    if (pools_.empty() || !is_set(pools_.front()) || pools_.size() > kRoleNames.size())
      spec_.fail("needs from 1 to {} worker pools, of which the first is not empty", kRoleNames.size());
    for (const auto& pool : pools_) {
      const int64_t given = payload_.known(pool["replicaCount"]).integer();
      const int64_t count = counts_.empty() && given == 0 ? 1 : given;
      if (counts_.empty() && count != 1)
        pool.fail("the first worker pool must have one replica. Put the others in a second pool");
      if (count < 0 || total_ + static_cast<size_t>(count) > plan::kMostGangMembers)
        pool.fail("needs from 1 to {} replicas in all", plan::kMostGangMembers);
      total_ += counts_.emplace_back(static_cast<size_t>(count));
    }
  }

  static Millis duration(const Node& node, Millis fallback) {
    if (node.json().is_object()) return std::clamp<int64_t>(node["seconds"].integer(), 0, INT32_MAX) * 1000;
    const auto given = node.spelling().empty() ? fallback : parse_duration(node.spelling());
    if (!given) node.fail("'{}' is not a duration. Give one such as 3600s", excerpt(node.spelling()));
    return *given;
  }

  void read_scheduling(const Node& node) {
    node.only({"timeout", "strategy", "maxWaitDuration", "restartJobOnWorkerRestart", "disableRetries"});
    constexpr size_t kLowCost = 2;
    constexpr size_t kSpot = 4;
    constexpr size_t kFlexStart = 6;
    const size_t strategy = !is_set(node["strategy"])
                                ? 0
                                : node["strategy"].choice({"STRATEGY_UNSPECIFIED", "ON_DEMAND", "LOW_COST",
                                                           "STANDARD", "SPOT", "RESERVED", "FLEX_START"});
    if (strategy == kSpot || strategy == kLowCost) gang_.provisioning = plan::Provisioning::Spot;
    if (strategy == kFlexStart) {
      gang_.provisioning = plan::Provisioning::FlexStart;
      gang_.longest_wait = duration(node["maxWaitDuration"], kDefaultWait);
    }
    timeout_ = duration(node["timeout"], kDefaultTimeout);
    if (total_ > 1 && !is_set(node["restartJobOnWorkerRestart"]))
      gang_.notes.emplace_back("a CustomJob's replicas restart together, as with restartJobOnWorkerRestart");
    if (is_set(node["disableRetries"]))
      gang_.notes.emplace_back(
          "a CustomJob's disableRetries has no meaning here: a preempted step always starts again");
  }

  Program program_of(const Node& pool) {
    pool.only({"replicaCount", "machineSpec", "diskSpec", "nfsMounts", "containerSpec", "pythonPackageSpec"});
    Program program{.expands_variables = true};
    keep(pool, {"diskSpec"}, program.worker_pool);
    const bool is_package = is_set(pool["pythonPackageSpec"]);
    const Node spec = pool[is_package ? "pythonPackageSpec" : "containerSpec"];
    if (is_package) {
      read_package(spec, program);
    } else {
      spec.only({"imageUri", "command", "args", "env"})["imageUri"].required_string();
      program.image = payload_.text(spec["imageUri"]);
      program.uses_entrypoint = spec["command"].elements().empty();
      for (const auto& word : spec["command"].elements())
        program.command.push_back({.text = payload_.text(word)});
    }
    for (const auto& word : spec["args"].elements()) program.command.push_back({.text = payload_.text(word)});
    for (const auto& variable : spec["env"].elements()) {
      const std::string name = variable.only({"name", "value"})["name"].required_string();
      if (contains(name, "=")) variable.fail("'{}' cannot be the name of a variable", excerpt(name));
      program.environment.emplace_back(name, payload_.text(variable["value"]));
    }
    read_machine(payload_.known(pool["machineSpec"]), program);
    program.pod = {.constant = plan::make_value(pod_of(payload_.known(pool["nfsMounts"])))};
    return program;
  }

  void read_package(const Node& spec, Program& program) const {
    spec.only({"executorImageUri", "packageUris", "pythonModule", "args", "env"})["executorImageUri"]
        .required_string();
    program.image = payload_.text(spec["executorImageUri"]);
    const auto add = [&](std::string word) {
      program.command.push_back({.text = Text::literal(std::move(word))});
    };
    for (
        const auto* word :
        {"sh", "-c",
         R"(while [ "$1" != -- ]; do python3 -m pip install "$1" || exit; shift; done; shift; exec python3 -m "$@")",
         "sh"})
      add(word);
    for (const auto& uri : payload_.known(spec["packageUris"]).strings()) add(plan::path_of(uri));
    add("--");
    add(payload_.known(spec["pythonModule"]).required_string());
  }

  void read_machine(const Node& node, Program& program) {
    plan::ResourceTexts& texts = program.resources;
    node.only({"machineType", "acceleratorType", "acceleratorCount", "reservationAffinity", "tpuTopology"});
    keep(node, {"machineType", "acceleratorType", "acceleratorCount", "reservationAffinity", "tpuTopology"},
         program.worker_pool["machineSpec"]);
    const std::string type = node["machineType"].string();
    const auto machine = machine_named(type);
    if (!machine && !type.empty())
      gang_.notes.push_back(
          std::format("the machine type {} is not known, so no CPUs or memory are reserved", excerpt(type)));
    plan::Resources resources = machine.value_or(plan::Resources());
    const std::string model = accelerator_named(node["acceleratorType"]);
    if (const int64_t count = node["acceleratorCount"].integer();
        count != 0 && !model.empty() && !model.ends_with("UNSPECIFIED")) {
      const plan::GpuModel built_in = resources.gpus.model;
      resources.gpus = plan::parse_gpu_request(std::format("{}:{}", model, count));
      const std::string& family = resources.gpus.model.family;
      const bool is_attachable =
          std::ranges::count(std::array{"K80", "P4", "P100", "V100", "T4"}, family) > 0 &&
          type.starts_with("n1-");
      if (machine && !is_attachable && family != built_in.family)
        gang_.notes.push_back(std::format(
            "Vertex AI would refuse this job: the machine type {} cannot carry {} GPUs", type, family));
    }
    if (machine) {
      texts.cpu_request = Text::literal(std::format("{}m", resources.millicpus));
      texts.memory_request = Text::literal(std::to_string(resources.memory));
    }
    texts.gpu_model = Text::literal(resources.gpus.model.name());
    texts.gpu_count = Text::literal(std::to_string(resources.gpus.count));
  }

  Json pod_of(const Node& shares) const {
    Json pod;
    if (timeout_ > 0) pod["activeDeadlineSeconds"] = static_cast<double>(timeout_) / 1000;
    const auto mount = [&](const std::string& path, Json volume) {
      volume["name"] = std::format("volume-{}", pod["volumes"].size());
      pod["volumeMounts"].push_back({{"name", volume["name"]}, {"mountPath", path}});
      pod["volumes"].push_back(std::move(volume));
    };
    mount("/dev/shm", {{"emptyDir", {{"medium", "Memory"}}}});
    for (const auto& share : shares.elements()) {
      const std::string point = share.only({"server", "path", "mountPoint"})["mountPoint"].required_string();
      mount(point.starts_with("/mnt/nfs/") ? point : "/mnt/nfs/" + point,
            {{"nfs",
              {{"server", share["server"].required_string()}, {"path", share["path"].required_string()}}}});
    }
    return pod;
  }

  Text cluster_spec(size_t own_pool, size_t own_index, bool is_tensorflows) const {
    const auto name_of = [&](size_t pool) {
      return is_tensorflows ? kRoleNames.at(pool) : std::format("workerpool{}", pool);
    };
    Text text = Text::literal(R"({"cluster": {)");
    size_t rank = 0;
    for (size_t pool = 0; pool < counts_.size(); ++pool) {
      for (size_t index = 0; index < counts_[pool]; ++index, ++rank) {
        text += index > 0 ? ", \"" : std::format(R"({}"{}": [")", pool > 0 ? "], " : "", name_of(pool));
        (((text += Text::hole(ReferenceKind::NodeAddress, std::to_string(rank))) += ":") +=
         Text::hole(ReferenceKind::NodePort, std::to_string(rank))) += "\"";
      }
    }
    return text += std::format(R"(]}}, "environment": "cloud", "task": {{"type": "{}", "index": {}}}}})",
                               name_of(own_pool), own_index);
  }

  void add_variables(Program& program, size_t pool, size_t index) const {
    std::vector<std::pair<std::string, Text>> variables{
        {"CLOUD_ML_JOB_ID", Text::hole(ReferenceKind::JobNumber)},
        {"CLOUD_ML_PROJECT_ID", where_.project},
        {"CLOUD_ML_REGION", where_.location},
        {"CLUSTER_SPEC", cluster_spec(pool, index, false)}};
    Text base = payload_.text(spec_["baseOutputDirectory"].only({"outputUriPrefix"})["outputUriPrefix"]);
    if (auto* last = base.pieces.empty() ? nullptr : std::get_if<std::string>(&base.pieces.back());
        last != nullptr && last->ends_with('/'))
      last->pop_back();
    for (const auto& [name, folder] : {std::pair{"AIP_MODEL_DIR", "/model/"},
                                       {"AIP_CHECKPOINT_DIR", "/checkpoints/"},
                                       {"AIP_TENSORBOARD_LOG_DIR", "/logs/"}}) {
      if (!base.pieces.empty()) variables.emplace_back(name, Text(base) += folder);
    }
    if (total_ > 1) {
      variables.insert(variables.end(), {{"TF_CONFIG", cluster_spec(pool, index, true)},
                                         {"RANK", Text::hole(ReferenceKind::NodeRank)},
                                         {"WORLD_SIZE", Text::literal(std::to_string(total_))},
                                         {"MASTER_ADDR", Text::hole(ReferenceKind::NodeAddress, "0")},
                                         {"MASTER_PORT", Text::hole(ReferenceKind::NodePort, "master")}});
    }
    program.environment.insert(program.environment.begin(), variables.begin(), variables.end());
  }

  const Payload& payload_;
  const Whereabouts& where_;
  Node spec_;
  std::vector<Node> pools_;
  std::vector<size_t> counts_;
  size_t total_ = 0;
  Millis timeout_ = 0;
  plan::Gang gang_;
};

}  // namespace

plan::Gang read_workers(const Payload& payload, const Whereabouts& where) {
  return WorkerReader(payload, where).read();
}

}  // namespace cogway::formats::vertex
