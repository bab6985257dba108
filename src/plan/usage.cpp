#include "plan/usage.hpp"

#include <algorithm>

namespace cogway::plan {
namespace {

using Usages = std::map<std::string, Usage>;
using ExpressionKind = Expression::Kind;

const Expression& without_conversion(const Expression& expression) {
  const bool converts = expression.kind == ExpressionKind::ToInteger ||
                        expression.kind == ExpressionKind::ToDouble ||
                        expression.kind == ExpressionKind::ToText;
  return converts ? without_conversion(expression.operands.front()) : expression;
}

// The input that the condition compares with a constant, and that constant.
std::optional<std::pair<std::string, Json>> equality_in(const Expression& condition) {
  // An Elif is its own test after the negated ones before it.
  if (condition.kind == ExpressionKind::And) return equality_in(condition.operands.back());
  if (condition.kind != ExpressionKind::Equal) return std::nullopt;
  const Expression* input = &without_conversion(condition.operands.front());
  const Expression* constant = &without_conversion(condition.operands.back());
  if (input->kind != ExpressionKind::Input) std::swap(input, constant);
  if (input->kind != ExpressionKind::Input || constant->kind != ExpressionKind::Constant ||
      !constant->constant)
    return std::nullopt;
  return std::pair(input->name, *constant->constant);
}

class Tracer {
 public:
  // By the graph's inputs.
  const Usages& trace(const Component& graph) {
    const auto [entry, is_new] = traced_.try_emplace(&graph);
    if (!is_new) return entry->second;
    Usages usages;
    for (const auto& task : graph.graph.tasks) add_task(graph, task, usages);
    return entry->second = std::move(usages);
  }

 private:
  // The inputs that the task itself reads, apart from handing them on.
  static std::set<std::string> read_by(const Task& task) {
    std::set<std::string> names;
    const auto note = [&](const Reference& reference) { names.insert(reference.name); };
    for (const auto& binding : task.bindings) binding.constant.visit(note);
    for (const auto& entry : task.component->inputs) {
      if (entry.second.fallback) entry.second.fallback->visit(note);
    }
    if (task.loop) {
      names.insert(task.loop->items_input);
      task.loop->items.visit(note);
    }
    for (auto& name : task.condition ? task.condition->input_names() : Strings())
      names.insert(std::move(name));
    return names;
  }

  void add_task(const Component& graph, const Task& task, Usages& usages) {
    const Usages* inner = task.component->is_graph() ? &trace(*task.component) : nullptr;
    const std::set<std::string> read = read_by(task);
    const auto equality = task.condition ? equality_in(*task.condition) : std::nullopt;
    for (const auto& binding : task.bindings) {
      if (binding.kind != Binding::Kind::GraphInput) continue;
      Usage& usage = usages[binding.graph_input];
      usage.is_used = usage.is_used || inner == nullptr || task.recurs || read.contains(binding.name);
      if (equality && equality->first == binding.name && !binding.selector) {
        usage.branches[&graph][equality->second] = &task;
      } else if (task.condition && std::ranges::count(task.condition->input_names(), binding.name) > 0) {
        usage.open_ended.insert(&graph);
      }
      if (inner == nullptr || !inner->contains(binding.name)) continue;
      const Usage& below = inner->at(binding.name);
      usage.is_used = usage.is_used || below.is_used;
      usage.open_ended.insert(below.open_ended.begin(), below.open_ended.end());
      if (!binding.selector) usage.branches.insert(below.branches.begin(), below.branches.end());
    }
  }

  std::map<const Component*, Usages> traced_;
};

}  // namespace

std::map<std::string, Usage> usage_of_parameters(const Component& root) {
  return Tracer().trace(root);
}

void mark_boolean_texts(Component& root) {
  const auto is_boolean = [](const auto& branch) {
    return branch.first == "True" || branch.first == "False";
  };
  const auto has_only_booleans = [&](const auto& graph) {
    return std::ranges::all_of(graph.second, is_boolean);
  };
  for (const auto& [name, usage] : usage_of_parameters(root)) {
    const auto port = root.inputs.find(name);
    if (port != root.inputs.end() && !usage.branches.empty() &&
        std::ranges::all_of(usage.branches, has_only_booleans))
      port->second.is_boolean_text = true;
  }
}

}  // namespace cogway::plan
