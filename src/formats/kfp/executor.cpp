#include "formats/kfp/executor.hpp"

#include "formats/kfp/placeholders.hpp"
#include "formats/kfp/ports.hpp"

namespace cogway::formats::kfp {
namespace {

using plan::Component;
using plan::Reference;
using plan::Text;

class ExecutorReader {
 public:
  explicit ExecutorReader(Component& component) : component_(component) {}

  void read_container(const Node& container) {
    container.only({"image", "command", "args", "env", "resources", "lifecycle"});
    if (const Node hook = container["lifecycle"]; !hook.entries().empty()) {
      hook.fail("'lifecycle' hooks are not supported. Put the command in the step itself");
    }
    const std::string image = container["image"].required_string();
    if (image == "argostub/createpvc" || image == "argostub/deletepvc") {
      component_.kind =
          image.ends_with("createpvc") ? Component::Kind::CreateVolume : Component::Kind::DeleteVolume;
      return;
    }
    component_.kind = Component::Kind::Program;
    plan::Program& program = component_.program;
    program.image = text(container["image"]);
    program.uses_entrypoint = container["command"].elements().empty();
    for (const auto* field : {"command", "args"}) {
      for (const auto& element : container[field].elements()) {
        program.command.push_back(element.locate([&] { return parse_argument(without_nul(element)); }));
        check(program.command.back(), element);
      }
    }
    for (const auto& variable : container["env"].elements()) {
      const std::string name = variable.only({"name", "value"})["name"].required_string();
      if (name.find_first_of(std::string_view("=\0", 2)) != std::string::npos) {
        variable.fail("'{}' cannot be the name of a variable", excerpt(name));
      }
      program.environment.emplace_back(name, text(variable["value"]));
    }
    read_resources(container["resources"], program.resources);
  }

  void read_importer(const Node& importer, Findings& findings) {
    importer.only({"artifactUri", "typeSchema", "metadata", "reimport", "downloadToWorkspace", "properties",
                   "customProperties"});
    component_.kind = Component::Kind::Import;
    if (!importer["artifactUri"]) importer.fail("an importer needs an 'artifactUri'");
    plan::Import& import = component_.import;
    import.uri = read_runtime_value(importer["artifactUri"]);
    import.metadata = {.kind = plan::Shape::Kind::Object};
    const auto add_metadata = [&](const std::string& key, plan::Shape value) {
      import.metadata.keys.push_back(parse_text(key));
      import.metadata.elements.push_back(std::move(value));
    };
    for (const auto& [key, value] : importer["metadata"].entries())
      add_metadata(key, parse_constant(value.json()));
    for (const auto* field : {"properties", "customProperties"}) {
      for (const auto& [key, value] : importer[field].entries()) add_metadata(key, read_runtime_value(value));
    }
    import.uri.visit(checker(importer));
    import.metadata.visit(checker(importer));
    if (component_.outputs.size() != 1 || !component_.outputs.begin()->second.is_artifact()) {
      importer.fail("the component '{}' must declare one output artifact for its importer", component_.name);
    }
    if (const Node schema = importer["typeSchema"]) {
      component_.outputs.begin()->second.artifact_type = read_artifact_type(schema);
    }
    if (importer["reimport"].boolean()) {
      findings.note(Blame::Input, "",
                    "reimport changes nothing: the cache always follows an imported file's content");
    }
    if (importer["downloadToWorkspace"].boolean()) {
      findings.note(Blame::Input, "",
                    "download_to_workspace copies nothing: steps read a local file where it is");
    }
  }

  NamedNodes take_undeclared() { return std::move(undeclared_); }

 private:
  static std::string without_nul(const Node& node) {
    std::string source = node.spelling();
    if (source.contains('\0')) bad_input("a command or variable cannot hold a NUL character");
    return source;
  }

  plan::ReferenceVisitor checker(const Node& place) {
    return [this, place](const Reference& reference) {
      if (!check_reference(reference, component_, place)) undeclared_.emplace_back(reference.name, place);
    };
  }

  Text text(const Node& node) {
    Text parsed = parse_text(node.locate([&] { return without_nul(node); }));
    parsed.visit(checker(node));
    return parsed;
  }

  void check(const plan::Argument& argument, const Node& place) {
    argument.text.visit(checker(place));
    if (argument.kind == plan::Argument::Kind::IfPresent && !component_.inputs.contains(argument.input)) {
      if (component_.program.typed_parameters) return;  // Its compiler leaves out inputs that are not passed.
      place.fail("IfPresent asks about '{}', which is not an input. {}", excerpt(argument.input),
                 suggest(argument.input, keys_of(component_.inputs)));
    }
    for (const auto& part : argument.parts) check(part, place);
    for (const auto& part : argument.otherwise) check(part, place);
  }

  void read_resources(const Node& node, plan::ResourceTexts& resources) {
    node.only({"cpuLimit", "cpuRequest", "memoryLimit", "memoryRequest", "resourceCpuLimit",
               "resourceCpuRequest", "resourceMemoryLimit", "resourceMemoryRequest", "accelerator"});
    const auto amount = [&](const Node& newer, const Node& older, std::string_view unit) {
      if (!newer.spelling().empty()) return text(newer);
      return older.number() == 0 ? Text() : Text::literal(std::format("{}{}", older.number(), unit));
    };
    resources.cpu_limit = amount(node["resourceCpuLimit"], node["cpuLimit"], "");
    resources.cpu_request = amount(node["resourceCpuRequest"], node["cpuRequest"], "");
    resources.memory_limit = amount(node["resourceMemoryLimit"], node["memoryLimit"], "G");
    resources.memory_request = amount(node["resourceMemoryRequest"], node["memoryRequest"], "G");
    const Node accelerator = node["accelerator"];
    accelerator.only({"type", "count", "resourceType", "resourceCount"});
    resources.gpu_model =
        text(accelerator[accelerator["resourceType"].spelling().empty() ? "type" : "resourceType"]);
    resources.gpu_count = amount(accelerator["resourceCount"], accelerator["count"], "");
  }

  Component& component_;
  NamedNodes undeclared_;
};

}  // namespace

NamedNodes read_executor(const Node& executor, Component& component, Findings& findings) {
  executor.only({"container", "importer", "resolver", "customJob"});
  ExecutorReader reader(component);
  if (const Node container = executor["container"]) {
    reader.read_container(container);
  } else if (const Node importer = executor["importer"]) {
    reader.read_importer(importer, findings);
  } else {
    executor.fail("only container and importer executors are supported");
  }
  return reader.take_undeclared();
}

bool check_reference(const Reference& reference, const Component& component, const Node& place) {
  using Kind = Reference::Kind;
  if (reference.kind == Kind::Parameter) {
    if (!component.inputs.contains(reference.name)) return false;
    port_named(component.inputs, reference.name, false, std::format("input of '{}'", component.name), place);
  } else if (reference.kind >= Kind::InputUri && reference.kind <= Kind::InputList) {
    port_named(component.inputs, reference.name, true, std::format("input of '{}'", component.name), place);
  } else if (reference.kind >= Kind::OutputUri && reference.kind <= Kind::OutputParameterFile) {
    port_named(component.outputs, reference.name, reference.kind != Kind::OutputParameterFile,
               std::format("output of '{}'", component.name), place);
  }
  return true;
}

plan::Passthroughs read_passthroughs(const Node& list) {
  plan::Passthroughs passthroughs;
  for (const auto& entry : list.elements()) {
    const size_t field = entry.only({"field", "applyToTask"})["field"].choice(
        {"NONE", "RESOURCES", "ENV", "KUBERNETES_AFFINITY", "KUBERNETES_TOLERATIONS",
         "KUBERNETES_NODE_SELECTOR", "KUBERNETES_VOLUMES", "KUBERNETES_RESOURCE_CLAIMS"});
    // ConfigField lists its members in the same order.
    if (field > 0) passthroughs[static_cast<plan::ConfigField>(field - 1)] = entry["applyToTask"].boolean();
  }
  return passthroughs;
}

}  // namespace cogway::formats::kfp
