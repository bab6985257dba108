#include "formats/vertex/payload.hpp"

#include <algorithm>

#include "base/hash.hpp"

namespace cogway::formats::vertex {
namespace {

using plan::Reference;
using plan::Shape;
using plan::Text;

// Follows JSON text, to tell whether it has got into a string.
struct StringTracker {
  void pass(char c) {
    if (c == '"' && !is_escaped) is_inside = !is_inside;
    is_escaped = is_inside && c == '\\' && !is_escaped;
  }

  bool is_inside = false;
  bool is_escaped = false;
};

// A value that lands within a string must not be able to end it.
Text escaped_within_strings(Text text) {
  StringTracker tracker;
  for (auto& piece : text.pieces) {
    if (auto* hole = std::get_if<Reference>(&piece)) {
      hole->json_escapes = tracker.is_inside ? 1 : 0;
    } else {
      for (const char c : std::get<std::string>(piece)) tracker.pass(c);
    }
  }
  return text;
}

// Google's launcher takes raw line ends within strings.
std::string with_escaped_controls(std::string_view json) {
  std::string strict;
  StringTracker tracker;
  for (const char c : json) {
    tracker.pass(c);
    if (tracker.is_inside && static_cast<unsigned char>(c) < ' ') {
      strict += std::format("\\u{:04x}", static_cast<int>(c));
    } else {
      strict += c;
    }
  }
  return strict;
}

// The constant that an input was made from, if that has holes.
const Shape* shape_behind(const plan::Call& call, const std::string& name) {
  const auto binding = std::ranges::find(call.task->bindings, name, &plan::Binding::name);
  const auto port = call.component().inputs.find(name);
  const Shape* shape = nullptr;
  if (binding != call.task->bindings.end()) {
    shape = &binding->constant;
  } else if (port != call.component().inputs.end() && port->second.fallback) {
    shape = &port->second.fallback.value();
  }
  return shape != nullptr && shape->kind != Shape::Kind::Constant ? shape : nullptr;
}

}  // namespace

Payload::Payload(const Text& text, const plan::Call& call)
    : call_(call), sign_("@" + hash_of(call.step_id()) + "@"), document_("its CustomJob", parse(text)) {}

Json Payload::parse(const Text& text) {
  const std::string json =
      escaped_within_strings(text).fill([this](const Reference& hole) { return fill(hole, true); });
  try {
    return with_whole_numbers(parse_foreign_json(with_escaped_controls(json)));
  } catch (const Error& error) {
    if (has_unknown_) throw plan::NotKnownYet();
    bad_input("its CustomJob {}. Check the component's inputs", error.what());
  }
}

std::string Payload::fill(const Reference& reference, bool may_expand) {
  if (reference.needs_files()) return keep(reference);
  if (reference.kind != Reference::Kind::Parameter) return call_.fill(reference);
  if (const Shape* shape = may_expand ? shape_behind(call_, reference.name) : nullptr) {
    const plan::Filler inner = [this](const Reference& hole) { return fill(hole, false); };
    const bool holds_json = shape->kind == Shape::Kind::Text && reference.json_escapes == 0;
    return holds_json ? escaped_within_strings(shape->text).fill(inner) : text_of(*shape->fill(inner));
  }
  const plan::Value value = plan::value_named(call_.inputs, reference.name);
  if (!value && may_expand) return reference.json_escapes == 0 ? "null" : "";
  if (!plan::is_unknown(value)) return call_.fill(reference);
  has_unknown_ = true;
  return keep(reference);
}

std::string Payload::keep(Reference hole) {
  hole.json_escapes = 0;
  holes_.push_back(std::move(hole));
  return std::format("{}{}@", sign_, holes_.size() - 1);
}

Text Payload::text(const Node& node) const {
  const std::string whole = node.spelling();
  std::string_view rest = whole;
  Text text;
  for (size_t at = rest.find(sign_); at != std::string_view::npos; at = rest.find(sign_)) {
    text += rest.substr(0, at);
    rest.remove_prefix(at + sign_.size());
    const size_t end = rest.find('@');
    text.pieces.emplace_back(holes_.at(static_cast<size_t>(parse_integer(rest.substr(0, end)).value_or(0))));
    rest.remove_prefix(end + 1);
  }
  return text += rest;
}

const Node& Payload::known(const Node& node) const {
  if (!contains(dump(node.json()), sign_)) return node;
  if (has_unknown_) throw plan::NotKnownYet();
  node.fail("a placeholder for artifacts or outputs only works in a worker's command and variables");
}

}  // namespace cogway::formats::vertex
