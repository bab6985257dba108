#include "formats/kfp/graph.hpp"

#include <algorithm>

#include "formats/kfp/ports.hpp"
#include "formats/kfp/task.hpp"
#include "formats/linking.hpp"

namespace cogway::formats::kfp {
namespace {

void read_outputs(const Node& node, plan::Component& component, const Neighbours& neighbours, bool is_group) {
  node.only({"parameters", "artifacts"});
  const auto add = [&](const std::string& name, const Node& place, const std::vector<Node>& selectors,
                       bool is_artifact) {
    port_named(component.outputs, name, is_artifact, std::format("output of '{}'", component.name), place);
    const char* key = is_artifact ? "outputArtifactKey" : "outputParameterKey";
    for (const auto& selector : selectors) {
      selector.only({"producerSubtask", key});
      component.graph.outputs[name].push_back(neighbours.source(
          selector["producerSubtask"], selector[key], is_artifact, !is_group && selectors.size() == 1));
    }
  };
  for (const auto& [name, spec] : node["parameters"].entries()) {
    const Node one_of = spec.only({"valueFromParameter", "valueFromOneof"})["valueFromOneof"];
    one_of.only({"parameterSelectors"});
    add(name, spec,
        one_of ? one_of["parameterSelectors"].elements() : std::vector{spec["valueFromParameter"]}, false);
  }
  for (const auto& [name, spec] : node["artifacts"].entries()) {
    add(name, spec, spec.only({"artifactSelectors"})["artifactSelectors"].elements(), true);
  }
}

}  // namespace

void read_graph(const Node& dag, Definition& definition, bool is_group, const DefinitionLookup& lookup,
                Findings& findings) {
  plan::Component& component = *definition.component;
  const auto entries = dag.only({"tasks", "outputs"})["tasks"].entries();
  auto& tasks = component.graph.tasks;
  tasks.resize(entries.size());
  std::vector<const Definition*> definitions(entries.size());
  bool is_sound = true;
  const auto for_each_task = [&](const auto& read) {
    for (size_t i = 0; i < tasks.size() && !findings.is_full(); ++i) {
      is_sound = findings.attempt(entries[i].first, [&] {
        read(entries[i].second, tasks[i], definitions[i]);
      }) && is_sound;
    }
    return is_sound && !findings.is_full();
  };

  definition.steps = 0;
  for (size_t i = 0; i < tasks.size(); ++i) tasks[i].name = entries[i].first;
  const bool has_components = for_each_task([&](const Node& node, plan::Task& task, const Definition*& used) {
    check_task_name(task.name, node);
    read_control(node, task, findings);
    used = &lookup(node["componentRef"].only({"name"})["name"], kfp::is_group(task));
    task.component = used->component;
    definition.steps += used->steps;
    definition.height = std::max(definition.height, used->height + 1);
  });
  // A fault inside a component does not keep the wiring around it from being checked.
  if (!has_components || !std::ranges::all_of(definitions, &Definition::has_ports)) return;
  if (definition.steps > kMostSteps)
    dag.fail("expands to more than the limit of {} steps. Use a loop", kMostSteps);

  const Neighbours neighbours(component);
  for_each_task([&](const Node& node, plan::Task& task, const Definition*& used) {
    read_wiring(node, *used, neighbours, task);
  });
  is_sound = findings.attempt("", [&] { read_outputs(dag["outputs"], component, neighbours, is_group); }) &&
             is_sound;
  link_tasks(tasks, [&](size_t task) { return entries[task].second; });
  definition.is_sound = is_sound && std::ranges::all_of(definitions, &Definition::is_sound);
}

}  // namespace cogway::formats::kfp
