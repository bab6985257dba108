#pragma once

#include <array>
#include <functional>
#include <optional>

#include "base/node.hpp"
#include "plan/plan.hpp"

// Argo's {{...}} variables.
namespace cogway::formats::argo {

// The exit handler's variables are handed down to the templates that use them, as inputs of these names.
constexpr std::array<std::string_view, 2> kStatusInputs{"workflow.status", "workflow.failures"};

// What all templates of a workflow share.
struct Workflow {
  Node spec;
  plan::Plan& plan;
  const plan::Ports& parameters;
  Findings& findings;

  // Notes each of these fields that `node` has.
  void note_unused(const Node& node, std::initializer_list<std::string_view> fields) const;
};

// Reads the strings of one template.
class Variables {
 public:
  // Gives what a variable stands for, or nothing if it is not one of this place.
  using Lookup = std::function<std::optional<plan::Text>(std::string_view name)>;

  Variables(const Workflow& workflow, plan::Component& component, Lookup lookup)
      : workflow_(workflow), component_(component), lookup_(std::move(lookup)) {}

  plan::Text text(const Node& node) const;
  plan::Shape shape(const Json& json, const Node& place) const;
  plan::Text parse(std::string_view text) const;

 private:
  std::optional<plan::Text> resolve(std::string_view name) const;

  const Workflow& workflow_;
  plan::Component& component_;
  Lookup lookup_;
};

// Throws unless the component has this input parameter.
void require_input(const plan::Component& component, const std::string& name);

// A parameter and an artifact may share a name, and then the artifact's port gets another.
std::string artifact_port(const plan::Ports& ports, const std::string& name);
// The parameter that holds an input artifact's content if that is written in the file.
std::string raw_port(const std::string& artifact);

// The entry of a list whose "name" is this; absent if there is none.
Node entry_named(const Node& list, std::string_view name);

}  // namespace cogway::formats::argo
