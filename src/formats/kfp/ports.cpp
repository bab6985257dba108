#include "formats/kfp/ports.hpp"

#include <array>

#include "formats/kfp/placeholders.hpp"

namespace cogway::formats::kfp {
namespace {

using plan::Port;
using plan::Type;

Type read_type(const Node& parameter) {
  constexpr std::array kOldTypes{Type::Any, Type::Integer, Type::Double, Type::String};
  const size_t type = parameter["parameterType"].choice({"PARAMETER_TYPE_ENUM_UNSPECIFIED", "NUMBER_DOUBLE",
                                                         "NUMBER_INTEGER", "STRING", "BOOLEAN", "LIST",
                                                         "STRUCT", "TASK_FINAL_STATUS", "TASK_CONFIG"});
  if (type != 0) return static_cast<Type>(type);  // Type lists its members in the same order.
  return kOldTypes.at(parameter["type"].choice({"PRIMITIVE_TYPE_UNSPECIFIED", "INT", "DOUBLE", "STRING"}));
}

Port read_parameter(const Node& node) {
  node.only({"type", "parameterType", "defaultValue", "isOptional", "description", "literals"});
  Port port{.type = read_type(node), .is_optional = node["isOptional"].boolean()};
  port.is_optional = port.is_optional || port.type == Type::TaskConfig;
  for (const auto& choice : node["literals"].elements())
    port.choices.push_back(with_whole_numbers(choice.json()));
  if (const Node value = node["defaultValue"]) set_default(port, value.json(), value);
  return port;
}

Port read_artifact(const Node& node) {
  node.only({"artifactType", "isArtifactList", "isOptional", "description", "metadata", "properties",
             "customProperties"});
  Port port{.type = Type::Artifacts,
            .is_optional = node["isOptional"].boolean(),
            .artifact_type = read_artifact_type(node["artifactType"]),
            .is_artifact_list = node["isArtifactList"].boolean()};
  for (const auto& [key, value] : node["metadata"].entries())
    port.metadata[key] = with_whole_numbers(value.json());
  for (const auto* field : {"properties", "customProperties"}) {
    if (!node[field].entries().empty())
      node[field].fail("'{}' is no longer part of KFP. Use 'metadata'", field);
  }
  return port;
}

}  // namespace

plan::Ports read_ports(const Node& definitions) {
  definitions.only({"parameters", "artifacts"});
  plan::Ports ports;
  for (const auto& [name, node] : definitions["parameters"].entries())
    ports.emplace(name, read_parameter(node));
  for (const auto& [name, node] : definitions["artifacts"].entries()) {
    if (!ports.emplace(name, read_artifact(node)).second) {
      node.fail("'{}' is both a parameter and an artifact. Rename one", name);
    }
  }
  return ports;
}

std::string read_artifact_type(const Node& schema) {
  schema.only({"schemaTitle", "schemaUri", "instanceSchema", "schemaVersion"});
  const std::string title = schema["schemaTitle"].string();
  return title.empty() ? "system.Artifact" : title;
}

Json read_typed_value(const Node& value) {
  value.only({"intValue", "doubleValue", "stringValue"});
  if (const Node whole = value["intValue"]) return whole.integer();
  if (const Node real = value["doubleValue"]) return real.number();
  return value["stringValue"].string();
}

plan::Shape read_runtime_value(const Node& value) {
  value.only({"constant", "constantValue", "runtimeParameter"});
  if (const Node name = value["runtimeParameter"]) {
    return {.kind = plan::Shape::Kind::Text, .text = {{plan::Reference{.name = name.string()}}}};
  }
  const Node typed = value["constantValue"];
  return parse_constant(typed ? read_typed_value(typed) : value["constant"].json());
}

void set_default(Port& port, const Json& value, const Node& place) {
  plan::Shape shape = parse_constant(value);
  try {
    shape.constant = plan::convert(shape.constant, port.type);
  } catch (const Error& error) {
    place.fail("the default {}", error.what());
  }
  port.fallback = std::move(shape);
  port.is_optional = true;
}

const Port& port_named(const plan::Ports& ports, const std::string& name, bool is_artifact,
                       std::string_view what, const Node& place) {
  const auto found = ports.find(name);
  if (found == ports.end())
    place.fail("'{}' is not an {}. {}", excerpt(name), what, suggest(name, keys_of(ports)));
  if (found->second.is_artifact() != is_artifact) {
    place.fail("the {} called '{}' is {}, but is used as {}", what, name,
               is_artifact ? "a parameter" : "an artifact", is_artifact ? "an artifact" : "a parameter");
  }
  return found->second;
}

}  // namespace cogway::formats::kfp
