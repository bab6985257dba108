#include "plan/template.hpp"

#include <algorithm>

namespace cogway::plan {

Text& Text::operator+=(const Text& more) {
  pieces.insert(pieces.end(), more.pieces.begin(), more.pieces.end());
  return *this;
}

Text& Text::operator+=(std::string_view more) {
  if (!more.empty()) pieces.emplace_back(std::string(more));
  return *this;
}

const Reference* Text::as_reference() const {
  return pieces.size() == 1 ? std::get_if<Reference>(&pieces.front()) : nullptr;
}

bool Text::is_literal() const {
  return std::ranges::all_of(pieces,
                             [](const auto& piece) { return std::holds_alternative<std::string>(piece); });
}

bool Text::mentions(std::string_view part) const {
  return std::ranges::any_of(pieces, [&](const auto& piece) {
    const auto* text = std::get_if<std::string>(&piece);
    return text != nullptr && contains(*text, part);
  });
}

std::string Text::fill(const Filler& filler) const {
  std::string filled;
  for (const auto& piece : pieces) {
    if (const auto* reference = std::get_if<Reference>(&piece)) {
      std::string text = filler(*reference);
      for (int level = 0; level < reference->json_escapes; ++level) {
        const std::string quoted = dump(text);
        text = quoted.substr(1, quoted.size() - 2);
      }
      filled += text;
    } else {
      filled += std::get<std::string>(piece);
    }
  }
  return filled;
}

void Text::visit(const ReferenceVisitor& visitor) const {
  for (const auto& piece : pieces) {
    if (const auto* reference = std::get_if<Reference>(&piece)) visitor(*reference);
  }
}

void Argument::fill(const Values& inputs, const Filler& filler, Strings& argv) const {
  if (kind == Kind::Text) {
    argv.push_back(text.fill(filler));
  } else if (kind == Kind::Concat) {
    Strings joined;
    for (const auto& part : parts) part.fill(inputs, filler, joined);
    argv.push_back(join(joined, ""));
  } else {
    for (const auto& part : value_named(inputs, input) ? parts : otherwise) part.fill(inputs, filler, argv);
  }
}

void Argument::visit(const std::function<void(const Text&)>& visitor) const {
  visitor(text);
  for (const auto& part : parts) part.visit(visitor);
  for (const auto& part : otherwise) part.visit(visitor);
}

Shape Shape::of(Text text) {
  if (text.is_literal()) return {.constant = make_value(text.fill({}))};
  return {.kind = Kind::Text, .text = std::move(text)};
}

Shape Shape::of(const Json& json, const std::function<Text(std::string_view)>& parse) {
  if (json.is_string()) return of(parse(json.get_ref<const std::string&>()));
  if (json.is_primitive()) return {.constant = make_value(json)};
  Shape shape{.kind = json.is_array() ? Kind::List : Kind::Object};
  for (auto entry = json.begin(); entry != json.end(); ++entry) {
    if (json.is_object()) shape.keys.push_back(parse(entry.key()));
    shape.elements.push_back(of(*entry, parse));
  }
  return shape;
}

bool Shape::needs_files() const {
  bool needs = false;
  visit([&](const Reference& reference) { needs = needs || reference.needs_files(); });
  return needs;
}

Value Shape::fill(const Filler& filler) const {
  if (kind == Kind::Constant) return constant;
  if (kind == Kind::Text) return make_value(text.fill(filler));
  Json filled = kind == Kind::List ? Json::array() : Json::object();
  for (size_t i = 0; i < elements.size(); ++i) {
    const Value element = elements[i].fill(filler);
    Json& slot = kind == Kind::List ? filled[i] : filled[keys[i].fill(filler)];
    if (element) slot = *element;
  }
  return make_value(std::move(filled));
}

void Shape::visit(const ReferenceVisitor& visitor) const {
  text.visit(visitor);
  for (const auto& key : keys) key.visit(visitor);
  for (const auto& element : elements) element.visit(visitor);
}

}  // namespace cogway::plan
