#include <algorithm>
#include <set>

#include "formats/kfp/cel.hpp"
#include "formats/kfp/ports.hpp"
#include "formats/kfp/task.hpp"

namespace cogway::formats::kfp {
namespace {

using plan::Binding;
using plan::Task;
using plan::Type;
using Gather = plan::Source::Gather;

// dsl.Collected leaves no mark but a list type on each group that the value passes. If one of those is a
// condition and none is a loop, the list is of one value or none.
Gather gathering(const Task& outermost, const std::string& name) {
  bool may_be_skipped = false;
  const Task* task = &outermost;
  const std::string* output = &name;
  while (is_group(*task) && task->component->outputs.at(*output).is_list()) {
    may_be_skipped = may_be_skipped || task->condition;
    const auto sources = task->component->graph.outputs.find(*output);
    if (sources == task->component->graph.outputs.end() || sources->second.size() != 1) break;
    if (task->loop) return may_be_skipped ? Gather::OrEmpty : Gather::No;
    output = &sources->second.front().output;
    task = &task->component->graph.tasks[sources->second.front().task];
  }
  if (!may_be_skipped) return Gather::No;
  return task->component->outputs.at(*output).is_artifact() ? Gather::OrEmpty : Gather::ZeroOrOne;
}

bool is_number(Type type) {
  return type == Type::Integer || type == Type::Double;
}

bool can_pass(Type from, Type to) {
  const auto is_plain = [](Type type) { return type > Type::Any && type <= Type::Struct; };
  return from == to || to == Type::String || !is_plain(from) || !is_plain(to) ||
         (is_number(from) && is_number(to));
}

class WiringReader {
 public:
  WiringReader(const Node& node, const Neighbours& neighbours, Task& task)
      : node_(node), neighbours_(neighbours), task_(task), ports_(task.component->inputs) {}

  void read(const Definition& definition) {
    const Node inputs = node_["inputs"];
    inputs.only({"parameters", "artifacts"});
    for (const auto& [name, spec] : inputs["parameters"].entries()) {
      bind_parameter(name, spec.only({"taskOutputParameter", "runtimeValue", "componentInputParameter",
                                      "taskFinalStatus", "parameterExpressionSelector"}));
    }
    for (const auto& [name, spec] : inputs["artifacts"].entries()) bind_artifact(name, spec);
    for (const auto& [name, spec] : definition.setting_inputs) bind_parameter(name, spec);
    check_uses(definition);
    check_required();
    order();
  }

 private:
  void bind_parameter(const std::string& name, const Node& spec) {
    Binding& binding = add(name, false, spec);
    if (const Node selector = spec["parameterExpressionSelector"]; !selector.string().empty()) {
      binding.selector = selector.locate([&] { return parse_selector(selector.string()); });
    }
    if (const Node output = spec["taskOutputParameter"]) {
      bind_output(binding, output.only({"producerTask", "outputParameterKey"}), false);
    } else if (const Node input = spec["componentInputParameter"]) {
      bind_graph_input(binding, input, false);
    } else if (const Node status = spec["taskFinalStatus"]) {
      binding.kind = Binding::Kind::FinalStatus;
      binding.source.task = neighbours_.task_named(status.only({"producerTask"})["producerTask"]);
      waits_for_.insert(binding.source.task);
    } else if (const Node value = spec["runtimeValue"]) {
      bind_constant(binding, value);
    } else {
      spec.fail(
          "the input '{}' has no source. Give it a runtimeValue, taskOutputParameter or "
          "componentInputParameter",
          name);
    }
  }

  void bind_artifact(const std::string& name, const Node& spec) {
    Binding& binding = add(name, true, spec.only({"taskOutputArtifact", "componentInputArtifact"}));
    if (const Node output = spec["taskOutputArtifact"]) {
      bind_output(binding, output.only({"producerTask", "outputArtifactKey"}), true);
    } else {
      bind_graph_input(binding, spec["componentInputArtifact"], true);
    }
  }

  Binding& add(const std::string& name, bool is_artifact, const Node& spec) {
    if (ports_.contains(name)) {
      port_named(ports_, name, is_artifact, std::format("input of '{}'", task_.component->name), spec);
    } else if (!name.starts_with("pipelinechannel--") && !name.starts_with("pipelineparam--")) {
      undeclared_.push_back(name);
    }
    if (!bound_.insert(name).second) spec.fail("the input '{}' is given twice. Remove one", name);
    return task_.bindings.emplace_back(Binding{.name = name});
  }

  void bind_constant(Binding& binding, const Node& value) {
    binding.constant = read_runtime_value(value);
    binding.constant.visit([&](const plan::Reference& reference) {
      if (!check_reference(reference, *task_.component, value)) used_.emplace_back(reference.name, value);
    });
    const auto port = ports_.find(binding.name);
    if (port == ports_.end() || binding.selector || is_group(task_)) return;
    try {
      port->second.check_choice(plan::convert(binding.constant.constant, port->second.type));
    } catch (const Error& error) {
      value.fail("the input '{}' {}", binding.name, error.what());
    }
  }

  void bind_output(Binding& binding, const Node& output, bool is_artifact) {
    binding.kind = Binding::Kind::TaskOutput;
    binding.source = neighbours_.source(output["producerTask"],
                                        output[is_artifact ? "outputArtifactKey" : "outputParameterKey"],
                                        is_artifact, true);
    waits_for_.insert(binding.source.task);
    takes_from_.insert(binding.source.task);
    const Task& producer = neighbours_.owner().graph.tasks[binding.source.task];
    const auto port = ports_.find(binding.name);
    if (port == ports_.end() || binding.selector || is_group(task_) || is_group(producer)) return;
    const Type given = producer.component->outputs.at(binding.source.output).type;
    if (!can_pass(given, port->second.type)) {
      output.fail("the input '{}' needs {}, but the output '{}' of '{}' is {}", binding.name,
                  describe(port->second.type), binding.source.output, producer.name, describe(given));
    }
  }

  void bind_graph_input(Binding& binding, const Node& input, bool is_artifact) const {
    binding.kind = Binding::Kind::GraphInput;
    binding.graph_input = input.required_string();
    port_named(neighbours_.owner().inputs, binding.graph_input, is_artifact,
               std::format("input of '{}'", neighbours_.owner().name), input);
  }

  // Whatever the task's condition, loop, constants and command name must be among its inputs.
  void check_uses(const Definition& definition) {
    if (task_.condition) {
      for (const auto& name : task_.condition->input_names())
        used_.emplace_back(name, node_["triggerPolicy"]["condition"]);
    }
    if (task_.loop) {
      const Node iterator = node_[task_.loop->over_artifacts ? "artifactIterator" : "parameterIterator"];
      if (!task_.loop->items_input.empty()) used_.emplace_back(task_.loop->items_input, iterator["items"]);
      task_.loop->items.visit([&](const plan::Reference& reference) {
        if (reference.kind == plan::Reference::Kind::Parameter) used_.emplace_back(reference.name, iterator);
      });
      bound_.insert(task_.loop->item_name);
    }
    used_.insert(used_.end(), definition.undeclared_inputs.begin(), definition.undeclared_inputs.end());
    for (const auto& [name, place] : used_) {
      std::erase(undeclared_, name);
      if (bound_.contains(name) || ports_.contains(name)) continue;
      Strings valid = keys_of(ports_);
      std::ranges::copy_if(bound_, std::back_inserter(valid),
                           [&](const auto& extra) { return !ports_.contains(extra); });
      place.fail("'{}' is not an input of the task '{}'. {}", excerpt(name), task_.name,
                 suggest(name, valid));
    }
  }

  void check_required() const {
    for (const auto& entry : ports_) {
      const std::string& name = entry.first;
      if (bound_.contains(name)) continue;
      // An input that nothing declares or uses, beside a like one that nothing gives, is a misspelling.
      for (const auto& extra : undeclared_) {
        if (suggest(extra, {name}).starts_with("Did you mean")) {
          node_["inputs"].fail("'{}' is not an input of '{}'. Did you mean '{}'?", extra,
                               task_.component->name, name);
        }
      }
      if (!entry.second.is_optional && !is_group(task_)) {
        node_.fail("the task '{}' gives no value for the required input '{}'. Pass one", task_.name, name);
      }
    }
  }

  void order() {
    for (const auto& name : node_["dependentTasks"].elements())
      waits_for_.insert(neighbours_.task_named(name));
    task_.needs.assign(waits_for_.begin(), waits_for_.end());
    std::ranges::set_difference(waits_for_, takes_from_, std::back_inserter(task_.only_after));
  }

  const Node& node_;
  const Neighbours& neighbours_;
  Task& task_;
  const plan::Ports& ports_;
  std::set<std::string> bound_;
  Strings undeclared_;
  NamedNodes used_;
  std::set<size_t> waits_for_;
  std::set<size_t> takes_from_;
};

}  // namespace

Neighbours::Neighbours(const plan::Component& owner) : owner_(owner) {
  for (size_t i = 0; i < owner.graph.tasks.size(); ++i) indices_.emplace(owner.graph.tasks[i].name, i);
}

size_t Neighbours::task_named(const Node& name) const {
  const std::string wanted = name.required_string();
  const auto found = indices_.find(wanted);
  if (found != indices_.end()) return found->second;
  Strings names;
  for (const auto& task : owner_.graph.tasks) names.push_back(task.name);
  name.fail("there is no task '{}' in '{}'. {}", excerpt(wanted), owner_.name, suggest(wanted, names));
}

plan::Source Neighbours::source(const Node& task, const Node& output, bool is_artifact, bool gathers) const {
  plan::Source source{.task = task_named(task), .output = output.required_string()};
  const Task& producer = owner_.graph.tasks[source.task];
  port_named(producer.component->outputs, source.output, is_artifact,
             std::format("output of '{}'", producer.name), output);
  if (gathers) source.gather = gathering(producer, source.output);
  return source;
}

void read_wiring(const Node& node, const Definition& definition, const Neighbours& neighbours, Task& task) {
  WiringReader(node, neighbours, task).read(definition);
}

}  // namespace cogway::formats::kfp
