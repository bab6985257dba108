#include "formats/argo/dag.hpp"

#include <algorithm>
#include <set>

#include "formats/argo/condition.hpp"
#include "formats/linking.hpp"

namespace cogway::formats::argo {
namespace {

using plan::Binding;
using plan::Component;
using plan::Expression;
using plan::Task;
using plan::Text;

Expression as_text(Expression value = {.kind = Expression::Kind::Input}) {
  return {.kind = Expression::Kind::ToText, .operands = {std::move(value)}};
}

bool has_binding(const Task& task, std::string_view name) {
  return std::ranges::find(task.bindings, name, &Binding::name) != task.bindings.end();
}

// "{{NAME}}" as NAME.
std::string lone_variable(const Node& node) {
  const std::string whole = node.required_string();
  const std::string_view text = trim(whole);
  if (!text.starts_with("{{") || !text.ends_with("}}"))
    node.fail("'{}' must be one {{{{variable}}}}", excerpt(text));
  return std::string(trim(text.substr(2, text.size() - 4)));
}

class DagReader {
 public:
  DagReader(const Node& node, const Workflow& workflow, const TemplateUser& use, Component& component)
      : node_(node),
        workflow_(workflow),
        use_(use),
        component_(component),
        tasks_(component.graph.tasks),
        nodes_(node["dag"].only({"tasks", "failFast"})["tasks"].elements()),
        variables_(workflow, component, [this](std::string_view name) { return look_up(name); }) {}

  void read() {
    tasks_.resize(nodes_.size());
    bodies_.resize(nodes_.size());
    for (size_t i = 0; i < nodes_.size(); ++i) declare(i);
    for (current_ = 0; current_ < nodes_.size(); ++current_)
      workflow_.findings.attempt("", [&] { wire(nodes_[current_]); });
    link_tasks(tasks_, [&](size_t task) { return nodes_[task]; });
    for (const auto& output : node_["outputs"]["parameters"].elements())
      hand_up(output["name"].string(), output["valueFrom"].only({"parameter"})["parameter"]);
    for (const auto& output : node_["outputs"]["artifacts"].elements())
      hand_up(artifact_port(component_.outputs, output["name"].string()), output["from"]);
  }

 private:
  void declare(size_t index) {
    const Node& node = nodes_[index];
    for (const auto* field : {"depends", "templateRef", "withSequence", "onExit", "hooks", "continueOn"}) {
      if (node[field])
        node[field].fail(
            "'{}' is Argo's own, and KFP's compiler never writes it. Compile the pipeline with KFP", field);
    }
    node.only({"name", "template", "dependencies", "arguments", "when", "withItems", "withParam"});
    Task& task = tasks_[index];
    task.name = node["name"].required_string();
    check_task_name(task.name, node);
    if (!indexes_.emplace(task.name, index).second)
      node.fail("a second task is named '{}'. Rename one", task.name);
    task.runs_after_skip = true;
    bodies_[index] = &task;
    if (!node["withItems"] && !node["withParam"]) {
      use_(task, node["template"], false);
      return;
    }
    // Arguments and conditions can name the item, so they are worked out a level down, for each iteration.
    Component& iteration = workflow_.plan.components.emplace_back();
    Task& body = iteration.graph.tasks.emplace_back(Task{.name = task.name, .is_transparent = true});
    const int64_t limit = use_(body, node["template"], true)["parallelism"].integer();
    bodies_[index] = &body;
    iteration.name = task.display_name = task.name;
    task.component = &iteration;
    task.loop = {.item_name = "item", .limit = static_cast<size_t>(std::max<int64_t>(limit, 0))};
    for (const auto& [name, port] : body.component->outputs) {
      if (port.is_artifact()) continue;
      iteration.outputs[name];
      iteration.graph.outputs[name] = {{.output = name}};
    }
  }

  void wire(const Node& node) {
    Task& task = tasks_[current_];
    Task& body = *bodies_[current_];
    const plan::Ports& inputs = body.component->inputs;
    for (const auto& argument :
         node["arguments"].only({"parameters", "artifacts"})["parameters"].elements()) {
      const std::string name = argument.only({"name", "value"})["name"].required_string();
      if (inputs.contains(name)) bind(body, name, variables_.text(argument["value"]));
    }
    for (const auto& argument : node["arguments"]["artifacts"].elements()) pass_artifact(argument, body);
    for (const auto name : kStatusInputs) {
      if (inputs.contains(name))
        bind(body, std::string(name), variables_.parse(std::format("{{{{{}}}}}", name)));
    }
    require_arguments(body, node);
    if (const std::string when = node["when"].spelling(); !trim(when).empty()) {
      body.condition = node["when"].locate([&] {
        return parse_condition(when, [&](const std::string& name, std::string_view operand) {
          bind(body, name, variables_.parse(operand));
        });
      });
    }
    if (task.loop) read_items(node, task, task.loop.value());
    order(node, task);
  }

  void read_items(const Node& node, Task& task, plan::Loop& loop) {
    if (node["withItems"] && node["withParam"])
      node.fail("the task has both withItems and withParam. Remove one");
    if (const Node list = node["withParam"]) {
      bind(task, loop.items_input = "withParam", variables_.text(list));
      return;
    }
    node["withItems"].elements();
    loop.items = variables_.shape(node["withItems"].json(), node["withItems"]);
    loop.items.visit([&](const plan::Reference& reference) { bind_variable(task, reference); });
  }

  void order(const Node& node, Task& task) const {
    std::set<size_t> needs;
    for (const auto& binding : task.bindings) {
      if (binding.kind == Binding::Kind::TaskOutput) needs.insert(binding.source.task);
    }
    for (const auto& dependency : node["dependencies"].elements()) {
      const size_t index = dependency.locate([&] { return index_of(text_of(dependency.json())); });
      if (needs.insert(index).second) task.only_after.push_back(index);
    }
    task.needs.assign(needs.begin(), needs.end());
  }

  void pass_artifact(const Node& argument, Task& body) {
    const std::string name = argument.only({"name", "from", "raw", "optional"})["name"].required_string();
    const std::string port = artifact_port(body.component->inputs, name);
    if (!body.component->inputs.contains(port)) return;
    if (const Node raw = argument["raw"]) {
      bind(body, raw_port(name), variables_.text(raw.only({"data"})["data"]));
      return;
    }
    const std::string variable = lone_variable(argument["from"]);
    std::string_view input = variable;
    if (!consume(input, "inputs.artifacts.")) {
      add(body, port,
          {.name = variable, .kind = Binding::Kind::TaskOutput, .source = argument["from"].locate([&] {
             return source_of(variable, true);
           })});
      return;
    }
    const std::string outer = artifact_port(component_.inputs, std::string(input));
    if (!component_.inputs.contains(outer))
      argument.fail("the template '{}' has no input artifact '{}'. Declare it", component_.name,
                    excerpt(input));
    add(body, port, {.name = variable, .kind = Binding::Kind::GraphInput, .graph_input = outer});
    add(body, raw_port(name),
        {.name = raw_port(variable),
         .kind = Binding::Kind::GraphInput,
         .graph_input = raw_port(std::string(input))});
  }

  void hand_up(const std::string& port, const Node& from) {
    const std::string variable = lone_variable(from);
    component_.graph.outputs[port] = {
        from.locate([&] { return source_of(variable, component_.outputs[port].is_artifact()); })};
  }

  size_t index_of(const std::string& name) const {
    const auto found = indexes_.find(name);
    if (found == indexes_.end())
      bad_input("there is no task '{}'. {}", excerpt(name), suggest(name, keys_of(indexes_)));
    return found->second;
  }

  plan::Source source_of(std::string_view variable, bool is_artifact) const {
    const std::string_view middle = is_artifact ? ".outputs.artifacts." : ".outputs.parameters.";
    std::string_view rest = variable;
    if (!consume(rest, "tasks.") || !contains(rest, middle))
      bad_input("'{}' is not of the form tasks.TASK{}NAME", excerpt(variable), middle);
    const size_t task = index_of(std::string(rest.substr(0, rest.find(middle))));
    const plan::Ports& outputs = tasks_[task].component->outputs;
    std::string name(rest.substr(rest.find(middle) + middle.size()));
    if (is_artifact) name = artifact_port(outputs, name);
    if (!outputs.contains(name) || outputs.at(name).is_artifact() != is_artifact)
      bad_input("the task '{}' has no such output '{}'. {}", tasks_[task].name, excerpt(name),
                suggest(name, keys_of(outputs)));
    return {.task = task, .output = std::move(name)};
  }

  // A variable of the dag's becomes a hole that names an input of the task, which is bound where it is used.
  std::optional<Text> look_up(std::string_view name) {
    Binding binding{.name = std::string(name), .kind = Binding::Kind::GraphInput};
    if (std::string_view rest = name; consume(rest, "inputs.parameters.")) {
      require_input(component_, binding.graph_input = rest);
    } else if (name.starts_with("tasks.")) {
      binding.kind = Binding::Kind::TaskOutput;
      binding.source = source_of(name, false);
      if (tasks_[binding.source.task].loop) binding.selector = as_text();
    } else if (name == "item" || consume(rest, "item.")) {
      if (!tasks_[current_].loop)
        bad_input("{{{{{}}}}} only has a value in a task with withItems or withParam", excerpt(name));
      binding.graph_input = "item";
      Expression item{.kind = Expression::Kind::Input};
      if (name != "item") {
        item = {.kind = Expression::Kind::ParseJson, .operands = {std::move(item)}};
        item = {.kind = Expression::Kind::Member, .name = std::string(rest), .operands = {std::move(item)}};
      }
      binding.selector = as_text(std::move(item));
    } else {
      return std::nullopt;
    }
    known_[binding.name] = binding;
    return Text::hole(plan::Reference::Kind::Parameter, binding.name);
  }

  // A loop's body gets what comes from outside the loop through the loop's own task.
  void add(Task& task, const std::string& name, Binding binding) {
    if (has_binding(task, name)) return;
    if (task.is_transparent && binding.name != "item" && !binding.name.starts_with("item.")) {
      add(tasks_[current_], binding.name, binding);
      binding = {.kind = Binding::Kind::GraphInput, .graph_input = binding.name};
    }
    binding.name = name;
    task.bindings.push_back(std::move(binding));
  }

  void bind_variable(Task& task, const plan::Reference& reference) {
    if (reference.kind == plan::Reference::Kind::Parameter)
      add(task, reference.name, known_.at(reference.name));
  }

  void bind(Task& task, const std::string& name, Text text) {
    if (const auto* whole = text.as_reference();
        whole != nullptr && whole->kind == plan::Reference::Kind::Parameter) {
      add(task, name, known_.at(whole->name));
      return;
    }
    text.visit([&](const plan::Reference& reference) { bind_variable(task, reference); });
    task.bindings.push_back({.name = name, .constant = plan::Shape::of(std::move(text))});
  }

  const Node& node_;
  const Workflow& workflow_;
  const TemplateUser& use_;
  Component& component_;
  std::vector<Task>& tasks_;
  std::vector<Node> nodes_;
  Variables variables_;
  std::vector<Task*> bodies_;  // For each task, itself or what it runs for each item.
  std::map<std::string, size_t> indexes_;
  std::map<std::string, Binding> known_;  // By variable.
  size_t current_ = 0;
};

}  // namespace

void read_dag_template(const Node& node, const Workflow& workflow, const TemplateUser& use,
                       plan::Component& component) {
  DagReader(node, workflow, use, component).read();
}

void require_arguments(const plan::Task& task, const Node& place) {
  for (const auto& [name, port] : task.component->inputs) {
    if (port.is_optional || has_binding(task, name)) continue;
    place.fail("the template '{}' needs the input '{}', which '{}' does not pass. Add it under 'arguments'",
               task.component->name, name, task.name);
  }
}

}  // namespace cogway::formats::argo
