#include "formats/vertex/replica.hpp"

#include "formats/vertex/machine_types.hpp"

namespace cogway::formats::vertex {
namespace {

using plan::Text;

constexpr int kUsualPort = 8080;

plan::Program program_of(const Node& node) {
  const Node container = node["containerSpec"];
  container.only({"imageUri", "command", "args", "env", "ports", "predictRoute", "healthRoute",
                  "deploymentTimeout", "sharedMemorySizeMb"});
  plan::Program program{.image = Text::literal(container["imageUri"].required_string()),
                        .uses_entrypoint = container["command"].elements().empty(),
                        .expands_variables = true};
  for (const auto* field : {"command", "args"}) {
    for (auto& word : container[field].strings())
      program.command.push_back({.text = Text::literal(std::move(word))});
  }
  for (const auto& variable : container["env"].elements())
    program.environment.emplace_back(variable["name"].required_string(),
                                     Text::literal(variable["value"].spelling()));
  for (const auto& [name, value] : node["variables"].entries())
    program.environment.emplace_back(name, Text::literal(value.string()));
  program.environment.emplace_back(
      "AIP_STORAGE_URI",
      node["hasArtifact"].boolean() ? Text::hole(plan::Reference::Kind::InputUri, "model") : Text());
  const auto ports = container["ports"].elements();
  const int64_t port = ports.empty() ? kUsualPort : ports.front()["containerPort"].integer();
  if (port < 1 || port > UINT16_MAX) container.fail("{} is not a port", port);
  program.server_port = static_cast<int>(port);
  Json memory{{"medium", "Memory"}};
  if (const int64_t size = container["sharedMemorySizeMb"].integer(); size > 0)
    memory["sizeLimit"] = std::format("{}Mi", size);
  program.pod = {.constant =
                     plan::make_value({{"volumes", {{{"name", "shm"}, {"emptyDir", memory}}}},
                                       {"volumeMounts", {{{"name", "shm"}, {"mountPath", "/dev/shm"}}}}})};

  // A machine's CPUs and memory are not reserved: a server mostly waits, and would shut out training for
  // good.
  const Node machine = node["machineSpec"];
  plan::GpuRequest gpus = machine_named(machine["machineType"].string()).value_or(plan::Resources()).gpus;
  if (const int64_t count = machine["acceleratorCount"].integer(); count != 0)
    gpus =
        plan::parse_gpu_request(std::format("{}:{}", accelerator_named(machine["acceleratorType"]), count));
  program.resources = {.gpu_model = Text::literal(gpus.model.name()),
                       .gpu_count = Text::literal(std::to_string(gpus.count))};
  return program;
}

}  // namespace

plan::Plan read_replica(const Node& node) {
  plan::Plan plan;
  plan::Component& root = plan.components.emplace_back(plan::Component{.name = plan.name = "replica"});
  plan::Component& server = plan.components.emplace_back(
      plan::Component{.name = "serve", .kind = plan::Component::Kind::Program, .program = program_of(node)});
  root.inputs["model"] = server.inputs["model"] = {
      .type = plan::Type::Artifacts, .is_optional = true, .artifact_type = "system.Model"};
  root.graph.tasks.push_back(
      {.name = "serve",
       .display_name = "serve",
       .component = &server,
       .bindings = {{.name = "model", .kind = plan::Binding::Kind::GraphInput, .graph_input = "model"}}});
  plan.root = &root;
  plan.service = {.health_path = node["variables"]["AIP_HEALTH_ROUTE"].string()};
  if (const auto limit = parse_duration(node["containerSpec"]["deploymentTimeout"].spelling()); limit > 0)
    plan.service->patience = limit.value();
  return plan;
}

}  // namespace cogway::formats::vertex
