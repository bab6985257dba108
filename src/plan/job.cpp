#include "plan/job.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "plan/pod.hpp"

namespace cogway::plan {
namespace {

int64_t amount(const std::string& text, double scale, std::string_view what, std::string_view example) {
  if (text.empty()) return 0;
  const auto quantity = parse_quantity(text);
  if (!quantity) bad_input("'{}' is not an amount of {}. Give one such as {}", excerpt(text), what, example);
  return std::llround(*quantity * scale);
}

struct ResourceStrings {
  ResourceStrings(const ResourceTexts& texts, const Filler& filler)
      : cpu_request(texts.cpu_request.fill(filler)),
        cpu_limit(texts.cpu_limit.fill(filler)),
        memory_request(texts.memory_request.fill(filler)),
        memory_limit(texts.memory_limit.fill(filler)),
        gpu_model(texts.gpu_model.fill(filler)),
        gpu_count(texts.gpu_count.fill(filler)) {}

  Resources parsed() const {
    Resources resources;
    resources.millicpu_limit = amount(cpu_limit, 1000, "CPU", "2 or 500m");
    resources.memory_limit = amount(memory_limit, 1, "memory", "16G or 512Mi");
    // As in Kubernetes, a limit is also the request unless there is one.
    resources.millicpus =
        cpu_request.empty() ? resources.millicpu_limit : amount(cpu_request, 1000, "CPU", "2 or 500m");
    resources.memory =
        memory_request.empty() ? resources.memory_limit : amount(memory_request, 1, "memory", "16G or 512Mi");
    if (!gpu_count.empty()) resources.gpus = parse_gpu_request(gpu_model + ":" + gpu_count);
    return resources;
  }

  Json for_kubernetes() const {
    Json json;
    const auto set = [&](const char* group, const std::string& name, const std::string& value) {
      if (!name.empty() && !value.empty()) json[group][name] = value;
    };
    set("requests", "cpu", cpu_request);
    set("requests", "memory", memory_request);
    set("limits", "cpu", cpu_limit);
    set("limits", "memory", memory_limit);
    set("limits", gpu_model, gpu_count);
    return json;
  }

  std::string cpu_request, cpu_limit, memory_request, memory_limit, gpu_model, gpu_count;
};

Strings pod_keys(ConfigField field) {
  switch (field) {
    case ConfigField::Resources: return {};
    case ConfigField::Env: return {"env"};
    case ConfigField::Affinity: return {"affinity"};
    case ConfigField::Tolerations: return {"tolerations"};
    case ConfigField::NodeSelector: return {"nodeSelector"};
    case ConfigField::Volumes: return {"volumes", "volumeMounts"};
    default: return {"resourceClaims"};
  }
}

// Moves the settings that the component passes on from the job to its task config.
Json take_task_config(Job& job, const ResourceStrings& resources) {
  Json config = Json::object();
  for (const auto& [field, applies] : job.program().passthroughs) {
    if (field == ConfigField::Resources) {
      if (Json json = resources.for_kubernetes(); !json.is_null()) config["resources"] = std::move(json);
      if (!applies) job.resources = {};
    } else if (field == ConfigField::Env) {
      for (const auto& [name, value] : job.program().environment) {
        config["env"].push_back({{"name", name}, {"value", value.fill(job.filler())}});
      }
      job.applies_environment = applies;
    }
    for (const auto& key : pod_keys(field)) {
      if (!job.pod.contains(key)) continue;
      if (config.contains(key)) {
        config[key].insert(config[key].end(), job.pod[key].begin(), job.pod[key].end());
      } else {
        config[key] = job.pod[key];
      }
      if (!applies) job.pod.erase(key);
    }
  }
  return config;
}

// Runs `resolve`; false if it needed a value that is not known yet.
template <typename Resolve>
bool known(Resolve resolve) {
  try {
    resolve();
    return true;
  } catch (const NotKnownYet&) {
    return false;
  }
}

}  // namespace

Job::Job(Call call) : Call(std::move(call)) {
  if (program().gang) {
    is_complete = known([&] { gather(); }) && std::ranges::all_of(members, &Job::is_complete);
  } else {
    resolve();
  }
}

Job::Job(const Call& call, Member as_member, size_t at_rank)
    : Call(call), member(std::move(as_member)), rank(at_rank) {
  resolve();
}

void Job::gather() {
  Gang gang = program().gang(*this);
  longest_wait = gang.longest_wait;
  notes = std::move(gang.notes);
  provisioning = gang.provisioning;
  custom_job = std::move(gang.custom_job);
  for (auto& next : gang.members) {
    members.push_back(Job(*this, std::move(next), members.size()));
    const Job& added = members.back();
    if (added.member.role == Role::Before) continue;
    resources += added.resources;
  }
}

Resources Job::demand_of(const Placement& candidate) const {
  Resources demand;
  for (size_t i = 0; i < processes().size(); ++i) demand += candidate.resources;
  return demand;
}

void Job::set_instance(const std::map<std::string, std::string>& ids, int64_t generation) {
  instance_ids = ids;
  earlier_forms = generation;
  for (Job& each : members) each.set_instance(ids, generation);
}

std::string Job::number() const {
  return std::to_string(
      short_hash_of(earlier_forms == 0 ? step_id() : std::format("{}/{}", step_id(), earlier_forms)) >> 1U);
}

void Job::take(const Placement& chosen) {
  placement = &chosen;
  image = chosen.image;
  resources = demand_of(chosen);
  asks_for_gpus = chosen.resources.gpus.count > 0;
  provisioning = chosen.is_spot ? Provisioning::Spot : Provisioning::Standard;
  for (Job& process : members) process.take(chosen);
}

void Job::resolve() {
  const bool image_known = known([&] { image = program().image.fill(filler()); });
  if (image_known && image.empty()) bad_input("the image's name is empty");
  const bool pod_known = known([&] {
    if (const Value settings = program().pod.fill(filler())) pod = resolve_pod(*settings, inputs);
  });
  const bool rest_known = known([&] {
    const ResourceStrings strings(program().resources, filler());
    resources = strings.parsed();
    accelerator = strings.gpu_model;
    const Value config = make_value(take_task_config(*this, strings));
    for (const auto& [name, port] : component().inputs) {
      if (port.type == Type::TaskConfig) inputs[name] = config;
    }
  });
  is_complete = image_known && pod_known && rest_known;
}

}  // namespace cogway::plan
