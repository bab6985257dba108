#include "formats/argo/variables.hpp"

#include <algorithm>

namespace cogway::formats::argo {
namespace {

using plan::Text;
using ReferenceKind = plan::Reference::Kind;

constexpr size_t kLongestVariable = 1024;

constexpr std::array<std::pair<std::string_view, ReferenceKind>, 5> kFacts{
    {{"workflow.uid", ReferenceKind::RunId},
     {"workflow.name", ReferenceKind::RunResourceName},
     {"workflow.creationTimestamp", ReferenceKind::RunCreated},
     {"pod.name", ReferenceKind::PodName},
     {"kfp-project-id", ReferenceKind::CloudProject}}};

// Argo leaves other text in braces alone: users' source code is text too.
bool is_reserved(std::string_view name) {
  return std::ranges::any_of(
      std::array{"inputs.", "outputs.", "tasks.", "steps.", "workflow.", "pod.", "item."},
      [&](const char* prefix) { return name.starts_with(prefix); });
}

}  // namespace

void Workflow::note_unused(const Node& node, std::initializer_list<std::string_view> fields) const {
  for (const auto field : fields) {
    if (node[field])
      findings.note(Blame::Input, "", std::format("the workflow's {} has no meaning here", field));
  }
}

std::optional<Text> Variables::resolve(std::string_view name) const {
  if (std::ranges::find(kStatusInputs, name) != kStatusInputs.end()) {
    component_.inputs[std::string(name)].type = plan::Type::String;
    return lookup_(std::format("inputs.parameters.{}", name));
  }
  if (auto own = lookup_(name)) return own;
  for (const auto& [fact, kind] : kFacts) {
    if (fact == name) return Text::hole(kind);
  }
  if (name == "workflow.namespace" || name == "workflow.serviceAccountName") return Text::literal("default");
  if (std::string_view parameter = name; consume(parameter, "workflow.parameters.")) {
    if (!workflow_.parameters.contains(parameter)) {
      bad_input("the workflow has no parameter '{}'. {}", excerpt(parameter),
                suggest(parameter, keys_of(workflow_.parameters)));
    }
    workflow_.plan.used_anywhere.emplace(parameter);
    return Text::hole(ReferenceKind::RunParameter, std::string(parameter));
  }
  if (is_reserved(name))
    bad_input("the variable {{{{{}}}}} has no value in this place. Correct its name", excerpt(name));
  return std::nullopt;
}

Text Variables::parse(std::string_view text) const {
  if (text.contains('\0')) bad_input("a value cannot hold a NUL character");
  Text parsed;
  size_t done = 0;
  for (size_t at = text.find("{{"); at != std::string_view::npos;
       at = text.find("{{", std::max(at + 1, done))) {
    const std::string_view rest = text.substr(at + 2, kLongestVariable);
    const size_t length = rest.find_first_of("{}");
    if (length == std::string_view::npos || !rest.substr(length).starts_with("}}")) continue;
    const auto value = resolve(trim(rest.substr(0, length)));
    if (!value) continue;
    (parsed += text.substr(done, at - done)) += *value;
    done = at + length + 4;
  }
  return parsed += text.substr(done);
}

Text Variables::text(const Node& node) const {
  const std::string source = node.json().is_structured() ? dump(node.json()) : node.spelling();
  return node.locate([&] { return parse(source); });
}

plan::Shape Variables::shape(const Json& json, const Node& place) const {
  return place.locate(
      [&] { return plan::Shape::of(json, [this](std::string_view text) { return parse(text); }); });
}

void require_input(const plan::Component& component, const std::string& name) {
  const auto port = component.inputs.find(name);
  if (port != component.inputs.end() && !port->second.is_artifact()) return;
  bad_input("the template '{}' has no input parameter '{}'. {}", component.name, excerpt(name),
            suggest(name, keys_of(component.inputs)));
}

std::string artifact_port(const plan::Ports& ports, const std::string& name) {
  const auto same = ports.find(name);
  return same != ports.end() && !same->second.is_artifact() ? name + ".file" : name;
}

std::string raw_port(const std::string& artifact) {
  return artifact + ".raw";
}

Node entry_named(const Node& list, std::string_view name) {
  for (const auto& entry : list.elements()) {
    if (entry["name"].string() == name) return entry;
  }
  return list.absent();
}

}  // namespace cogway::formats::argo
