#include <algorithm>
#include <cmath>

#include "formats/skypilot/task.hpp"
#include "formats/vertex/machine_types.hpp"

namespace cogway::formats::skypilot {
namespace {

using plan::GpuRequest;
using plan::Placement;

constexpr size_t kMostCandidates = 1024;
constexpr double kMostOfAnything = 1e6;

void check_fields(const Node& node) {
  node.only({"cpus",
             "memory",
             "accelerators",
             "gpus",
             "infra",
             "cloud",
             "region",
             "zone",
             "image_id",
             "use_spot",
             "job_recovery",
             "spot_recovery",
             "ports",
             "disk_size",
             "ephemeral_storage",
             "disk_tier",
             "network_tier",
             "instance_type",
             "labels",
             "autostop",
             "accelerator_args",
             "priority",
             "priority_class",
             "local_disk",
             "max_hourly_cost",
             "volumes",
             "any_of",
             "ordered"});
  if (node["gpus"] && node["accelerators"])
    node["gpus"].fail("'gpus' is another name for 'accelerators'. Remove one");
  if (node["infra"] && (node["cloud"] || node["region"] || node["zone"]))
    node["infra"].fail("'infra' replaces 'cloud', 'region' and 'zone'. Use one or the other");
  node["disk_tier"].choice({"low", "medium", "high", "ultra", "best", "none"});
  node["network_tier"].choice({"standard", "best"});
}

// "8" or "8+": on one machine, a step is scheduled by the least that it takes.
double amount(std::string_view text, const Node& place, std::string_view example) {
  text = trim(text);
  const double number = parse_double(text.substr(0, text.size() - (text.ends_with('+') ? 1 : 0))).value_or(0);
  if (number <= 0 || number > kMostOfAnything)
    place.fail("'{}' is not an amount. Give one such as {}", excerpt(place.spelling()), example);
  return number;
}

int64_t memory_of(const Node& node, int64_t millicpus) {
  std::string text = lowercase(trim(node.spelling()));
  if (text.ends_with('+')) text.pop_back();
  const size_t digits = std::min(text.find_first_not_of("0123456789. "), text.size());
  const std::string unit = text.substr(digits);
  double scale = unit == "x" ? 0x1p30 * std::max(static_cast<double>(millicpus) / 1000, 1.0) : 0x1p30;
  const size_t power = unit.size() == 2 && contains("bi", unit.substr(1))
                           ? std::string_view("kmgtp").find(unit[0])
                           : std::string_view::npos;
  if (power != std::string_view::npos) scale = std::pow(1024, power + 1);
  const bool has_unit = power != std::string_view::npos || unit == "x";
  return std::llround(
      std::min(amount(has_unit ? text.substr(0, digits) : text, node, "32, 32+ or 512MB") * scale, 0x1p52));
}

GpuRequest gpus_of(std::string_view text, const Node& place) {
  const size_t colon = text.rfind(':');
  const auto count =
      colon == std::string_view::npos ? std::nullopt : parse_double(trim(text.substr(colon + 1)));
  const bool is_by_size = contains(lowercase(text.substr(colon + 1)), "gb");
  if (trim(text).empty() ||
      (colon != std::string_view::npos && !is_by_size && (count.value_or(0) <= 0 || count > 1024)))
    place.fail("'{}' is not a GPU request. Give a model and a count, such as A100:8", excerpt(text));
  return {static_cast<int>(std::ceil(count.value_or(1))),
          plan::gpu_model_named(count ? text.substr(0, colon) : text)};
}

std::vector<GpuRequest> alternatives_in(const Node& node) {
  std::vector<GpuRequest> alternatives;
  if (node.json().is_array()) {
    for (const auto& element : node.elements()) alternatives.push_back(gpus_of(element.spelling(), element));
  } else if (node.json().is_object()) {
    for (const auto& [model, count] : node.entries())
      alternatives.push_back(gpus_of(count ? model + ":" + count.spelling() : model, count));
  } else if (node) {
    alternatives.push_back(gpus_of(node.spelling(), node));
  }
  if (alternatives.empty()) alternatives.emplace_back();
  return alternatives;
}

// The outer fields with one entry of any_of or ordered laid over them.
class Candidate {
 public:
  Candidate(const TaskFile& file, const Node& outer, const Node& entry)
      : file_(file), outer_(outer), entry_(entry) {}

  // A null in the entry cancels the outer value.
  Node operator[](std::string_view field) const {
    return (entry_.json().contains(field) ? entry_ : outer_)[field];
  }
  Node accelerators() const { return either("accelerators", "gpus"); }
  Node recovery() const { return either("job_recovery", "spot_recovery"); }

  Placement placement(const GpuRequest& gpus) const {
    const Candidate& self = *this;
    Placement placement{.image = image(), .cloud = cloud(), .is_spot = self["use_spot"].boolean()};
    plan::Resources& resources = placement.resources;
    if (const std::string type = self["instance_type"].string(); !type.empty()) {
      resources = vertex::machine_named(type).value_or(plan::Resources());
      if (resources.is_empty())
        file_.note(std::format(
            "the instance type {} is not known. Say what it has with cpus, memory and accelerators",
            excerpt(type)));
    }
    if (const Node cpus = self["cpus"])
      resources.millicpus = std::llround(amount(cpus.spelling(), cpus, "4 or 8+") * 1000);
    if (const Node memory = self["memory"]) resources.memory = memory_of(memory, resources.millicpus);
    if (gpus.count > 0) resources.gpus = gpus;
    for (const auto* field : {"region", "zone", "ports", "disk_size", "ephemeral_storage", "disk_tier",
                              "network_tier", "labels", "autostop", "accelerator_args", "priority",
                              "priority_class", "local_disk", "max_hourly_cost", "volumes"}) {
      if (self[field]) file_.note(std::format("resources.{} has no meaning here", field));
    }
    return placement;
  }

 private:
  Node either(std::string_view field, std::string_view other) const {
    const Node& holder = entry_.json().contains(field) || entry_.json().contains(other) ? entry_ : outer_;
    return holder[holder[field] ? field : other];
  }

  std::string cloud() const {
    const std::string place = lowercase(trim(either("infra", "cloud").spelling()));
    const std::string name = place.substr(0, place.find('/'));
    if (name == "k8s") return "kubernetes";
    return name == "*" ? "" : name;
  }

  std::string image() const {
    Node node = (*this)["image_id"];
    if (node.json().is_object() && !node.json().empty()) node = node.entries().front().second;  // By region.
    const std::string whole = node.string();
    std::string_view name = whole;
    if (!consume(name, "docker:")) {
      if (!name.empty())
        file_.note(std::format("the machine image {} is not used: the task runs on its target's own system",
                               excerpt(name)));
      return std::string(plan::kDefaultImage);
    }
    if (name.empty()) node.fail("'docker:' needs an image's name after it");
    const auto server = file_.variables.find("SKYPILOT_DOCKER_SERVER");
    if (server == file_.variables.end() || server->second.empty()) return std::string(name);
    file_.note(
        "SKYPILOT_DOCKER_USERNAME and _PASSWORD log in nowhere. Log podman or Docker in to the registry");
    return name.starts_with(server->second + "/") ? std::string(name)
                                                  : server->second + "/" + std::string(name);
  }

  const TaskFile& file_;
  const Node& outer_;
  const Node& entry_;
};

void read_recovery(const Node& node, plan::Program& program, plan::Task& task) {
  const bool is_map = node.json().is_object();
  // Both strategies are about regions, of which there is one.
  (is_map ? node["strategy"] : node).choice({"EAGER_NEXT_REGION", "FAILOVER", "none"});
  if (!is_map) return;
  node.only({"strategy", "max_restarts_on_errors", "recover_on_exit_codes"});
  const Node restarts = node["max_restarts_on_errors"];
  if (restarts.integer() < 0 || restarts.integer() > INT32_MAX)
    restarts.fail("the number of restarts cannot be {}", restarts.integer());
  task.retry = {.retries = static_cast<int>(restarts.integer())};
  const Node codes = node["recover_on_exit_codes"];
  for (const auto& code : codes && !codes.json().is_array() ? std::vector{codes} : codes.elements()) {
    if (code.integer() < 0 || code.integer() > 255) code.fail("an exit code is from 0 to 255");
    program.restart_codes.push_back(static_cast<int>(code.integer()));
  }
}

}  // namespace

void read_resources(const TaskFile& file, plan::Program& program, plan::Task& task) {
  const Node outer = file.node["resources"];
  check_fields(outer);
  if (outer["any_of"] && outer["ordered"])
    outer["ordered"].fail("'any_of' and 'ordered' cannot both be given. Remove one");
  const bool is_ordered = static_cast<bool>(outer["ordered"]);
  std::vector<Node> entries = outer[is_ordered ? "ordered" : "any_of"].elements();
  const bool has_entries = !entries.empty();
  if (!has_entries) entries.push_back(outer.absent());

  const Node recovery = Candidate(file, outer, entries.front()).recovery();
  read_recovery(recovery, program, task);
  for (const auto& entry : entries) {
    check_fields(entry);
    if (entry["any_of"] || entry["ordered"])
      entry.fail("'any_of' and 'ordered' do not nest. List all candidates in one");
    const Candidate candidate(file, outer, entry);
    if (candidate.recovery().json() != recovery.json())
      entry.fail("all candidates need the same job_recovery. Put it beside 'any_of'");
    const Node accelerators = candidate.accelerators();
    const auto alternatives = alternatives_in(accelerators);
    const bool is_list = accelerators.json().is_array();
    if (alternatives.size() > 1 && has_entries &&
        (is_ordered || is_list || entry["accelerators"] || entry["gpus"]))
      accelerators.fail(
          "several accelerators cannot be combined with these candidates. Give each candidate one");
    for (const auto& gpus : alternatives) {
      if (program.placements.size() == kMostCandidates)
        outer.fail("more than the limit of {} candidates", kMostCandidates);
      Placement& placement = program.placements.emplace_back(candidate.placement(gpus));
      if (is_ordered || (is_list && !has_entries)) placement.preference = program.placements.size();
    }
  }
}

}  // namespace cogway::formats::skypilot
