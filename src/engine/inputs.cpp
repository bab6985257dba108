#include "engine/inputs.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace cogway::engine {
namespace {

using plan::Shape;
using plan::Type;
using plan::Value;

template <typename Compute>
Value or_unknown(Compute compute) {
  try {
    return compute();
  } catch (const plan::NotKnownYet&) {
    return plan::unknown();
  }
}

template <typename Work>
void about_input(const std::string& name, Work work) {
  try {
    work();
  } catch (const Error& error) {
    bad_input("input '{}' {}", name, error.what());
  }
}

void fill_input(plan::Call& call, const std::string& name, const Shape& shape) {
  if (shape.needs_files() && call.component().kind == plan::Component::Kind::Program) {
    call.late_inputs.emplace_back(name, &shape);
    return;
  }
  Value value = or_unknown([&] { return shape.fill(call.filler()); });
  // A placeholder is text even where it stands for a number.
  const auto port = call.component().inputs.find(name);
  if (shape.kind == Shape::Kind::Text && !plan::is_unknown(value) && port != call.component().inputs.end()) {
    about_input(name, [&] { value = plan::make_value(plan::parse_as(text_of(*value), port->second.type)); });
  }
  call.inputs[name] = std::move(value);
}

}  // namespace

void bind_inputs(plan::Call& call, const BindingLookup& lookup) {
  // These go last, since their holes name the other inputs.
  std::map<std::string, const Shape*> with_holes;
  const auto set_constant = [&](const std::string& name, const Shape& shape) {
    if (shape.kind != Shape::Kind::Constant) {
      with_holes.emplace(name, &shape);
    } else if (shape.constant) {
      call.inputs[name] = shape.constant;
    }
  };
  for (const auto& binding : call.task->bindings) {
    const bool is_constant = binding.kind == plan::Binding::Kind::Constant;
    if (is_constant && !binding.selector) {
      set_constant(binding.name, binding.constant);
      continue;
    }
    Value value = is_constant ? binding.constant.constant : lookup(binding);
    if (value && binding.selector) {
      about_input(binding.name,
                  [&] { value = or_unknown([&] { return binding.selector->evaluate({{"", value}}); }); });
    }
    if (value) call.inputs[binding.name] = std::move(value);
  }
  for (const auto& [name, port] : call.component().inputs) {
    if (port.fallback && !call.inputs.contains(name) && !with_holes.contains(name))
      set_constant(name, *port.fallback);
  }
  for (const auto& [name, shape] : with_holes) fill_input(call, name, *shape);
}

void check_inputs(plan::Call& call) {
  const std::string& counter = call.task->retries_input;
  if (const Value count = counter.empty() ? nullptr : plan::value_named(call.inputs, counter);
      count && !plan::is_unknown(count)) {
    about_input(counter, [&] {
      const auto retries = plan::parse_as(text_of(*count), Type::Integer).get<int64_t>();
      call.retry.retries = static_cast<int>(std::clamp<int64_t>(retries, 0, INT32_MAX));
    });
  }
  for (const auto& entry : call.component().inputs) {
    const std::string& name = entry.first;
    const plan::Port& port = entry.second;
    const auto found = call.inputs.find(name);
    if (found != call.inputs.end()) {
      about_input(name, [&] {
        // The compiler's guesses at the types of a group's inputs are not reliable.
        if (!call.component().is_graph()) found->second = plan::convert(found->second, port.type);
        port.check_choice(found->second);
      });
      continue;
    }
    const bool is_late =
        std::ranges::any_of(call.late_inputs, [&](const auto& late) { return late.first == name; });
    const bool is_required =
        !port.is_optional && port.type != Type::TaskConfig && !call.component().is_graph();
    if (is_required && !is_late)
      bad_input("input '{}' is required, but has no value. Pass one, or give it a default", name);
  }
}

Value loop_items(const plan::Call& call) {
  const plan::Loop& loop = call.task->loop.value();
  Value items = loop.items_input.empty() ? or_unknown([&] { return loop.items.fill(call.filler()); })
                                         : plan::value_named(call.inputs, loop.items_input);
  if (!items) bad_input("the list to loop over has no value");
  try {
    return items->is_string() ? plan::make_value(plan::parse_as(text_of(*items), Type::List))
                              : plan::convert(items, Type::List);
  } catch (const Error& error) {
    bad_input("the loop {}", error.what());
  }
}

}  // namespace cogway::engine
