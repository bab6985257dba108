#include "formats/kfp/spec.hpp"

#include <algorithm>

#include "formats/kfp/envelope.hpp"
#include "formats/kfp/graph.hpp"
#include "formats/kfp/kubernetes.hpp"
#include "formats/kfp/ports.hpp"
#include "formats/linking.hpp"
#include "plan/usage.hpp"

namespace cogway::formats::kfp {
namespace {

using Status = plan::Component::Status;

// A map of the file's, indexed by its exact keys.
class Catalogue {
 public:
  explicit Catalogue(const Node& map) {
    for (auto& entry : map.entries()) entries_.emplace_hint(entries_.end(), std::move(entry));
  }

  const Node* find(const std::string& name) const {
    const auto found = entries_.find(name);
    return found == entries_.end() ? nullptr : &found->second;
  }

  const Node& named(const std::string& name, std::string_view what, const Node& place) const {
    const Node* node = find(name);
    if (node == nullptr)
      place.fail("there is no {} '{}'. {}", what, excerpt(name), suggest(name, keys_of(entries_)));
    return *node;
  }

  const std::map<std::string, Node>& entries() const { return entries_; }

 private:
  std::map<std::string, Node> entries_;
};

// KFP's backend reports success as COMPLETE, Vertex and kfp.local as SUCCEEDED. Code that compares with
// only the first was written for the backend.
bool expects_complete(const plan::Component& component) {
  if (component.is_graph()) {
    return std::ranges::any_of(component.graph.tasks,
                               [](const auto& task) { return task.component->status == Status::KfpBackend; });
  }
  const auto quotes = [&](const std::string& word) {
    return component.program.mentions("'" + word + "'") || component.program.mentions('"' + word + '"');
  };
  const auto is_status = [](const auto& entry) { return entry.second.type == plan::Type::FinalStatus; };
  return std::ranges::any_of(component.inputs, is_status) && quotes("COMPLETE") && !quotes("SUCCEEDED");
}

class SpecReader {
 public:
  SpecReader(const Envelope& envelope, Findings& findings)
      : envelope_(envelope),
        findings_(findings),
        components_(envelope.spec["components"]),
        executors_(envelope.spec["deploymentSpec"].only({"executors"})["executors"]),
        pods_(envelope.kubernetes["deploymentSpec"].only({"executors"})["executors"]) {}

  plan::Plan read() {
    const Node& spec = envelope_.spec;
    plan_.name = spec["pipelineInfo"].only({"name", "displayName", "description"})["name"].required_string();
    const std::string version = spec["schemaVersion"].spelling();
    if (version != "2.0.0" && version != "2.1.0") {
      spec["schemaVersion"].fail(
          "the schemaVersion is '{}', but only 2.0.0 and 2.1.0 are known. Compile the pipeline again",
          excerpt(version));
    }
    is_old_schema_ = version == "2.0.0";
    if (!spec["root"]["dag"]) spec["root"].fail("the pipeline has no 'root' with a 'dag'. Compile it again");
    for (const auto& [label, settings] : pods_.entries()) executors_.named(label, "executor", settings);

    Definition root;
    define(spec["root"], plan_.name, root, false);
    plan_.root = root.component;
    read_runtime_config(*root.component);
    if (is_old_schema_ && root.is_sound) plan::mark_boolean_texts(*root.component);
    read_pipeline_config(envelope_.kubernetes["pipelineConfig"]);
    note_root(spec["defaultPipelineRoot"]);
    return std::move(plan_);
  }

 private:
  const Definition& definition_of(const Node& reference, bool is_group) {
    const std::string name = reference.required_string();
    const Node& node = components_.named(name, "component", reference);
    if (std::ranges::find(open_, name) != open_.end()) {
      reference.fail("the components form a cycle: {} uses {}. A KFP v2 pipeline cannot contain itself",
                     join({std::ranges::find(open_, name), open_.end()}, " uses "), name);
    }
    const auto known = definitions_.find(name);
    if (open_.size() + (known == definitions_.end() ? 1 : known->second.height) > kDeepestGraph) {
      reference.fail("pipelines, loops and conditions nest deeper than the limit of {} levels",
                     kDeepestGraph);
    }
    if (known != definitions_.end()) return known->second;
    Definition& definition = definitions_[name];
    open_.push_back(name);
    findings_.attempt("", [&] { define(node, name, definition, is_group); });
    open_.pop_back();
    return definition;
  }

  void define(const Node& node, const std::string& name, Definition& definition, bool is_group) {
    plan::Component& component = plan_.components.emplace_back();
    definition.component = &component;
    component.name = name;
    node.only({"inputDefinitions", "outputDefinitions", "dag", "executorLabel", "taskConfigPassthroughs",
               "singlePlatformSpecs"});
    if (const Node specs = node["singlePlatformSpecs"]; !specs.elements().empty()) {
      specs.fail("'singlePlatformSpecs' is not supported. Put the settings in the platform document");
    }
    component.inputs = read_ports(node["inputDefinitions"]);
    component.outputs = read_ports(node["outputDefinitions"]);
    definition.has_ports = true;
    if (const Node dag = node["dag"]) {
      const auto lookup = [this](const Node& reference, bool group) -> const Definition& {
        return definition_of(reference, group);
      };
      read_graph(dag, definition, is_group, lookup, findings_);
    } else {
      define_step(node, definition);
    }
    if (definition.is_sound && expects_complete(component)) component.status = Status::KfpBackend;
  }

  void define_step(const Node& node, Definition& definition) {
    plan::Component& component = *definition.component;
    // Schema 2.0.0 does not say which inputs are optional.
    for (auto& entry : component.inputs)
      entry.second.is_optional = entry.second.is_optional || is_old_schema_;
    const std::string label = node["executorLabel"].required_string();
    component.program.typed_parameters = is_old_schema_;
    component.program.passthroughs = read_passthroughs(node["taskConfigPassthroughs"]);
    definition.undeclared_inputs =
        read_executor(executors_.named(label, "executor", node["executorLabel"]), component, findings_);
    if (const Node* settings = pods_.find(label)) {
      auto [pod, inputs] = read_pod_settings(*settings);
      component.program.pod = {.constant = plan::make_value(std::move(pod))};
      definition.setting_inputs = std::move(inputs);
    }
    definition.is_sound = true;
  }

  // A job's parameter values serve as the pipeline's defaults.
  void read_runtime_config(plan::Component& root) {
    const Node& config = envelope_.runtime_config;
    config.only({"gcsOutputDirectory", "pipelineRoot", "parameters", "parameterValues", "inputArtifacts",
                 "failurePolicy"});
    for (const std::string_view field : {"parameters", "parameterValues"}) {
      for (const auto& [name, value] : config[field].entries()) {
        port_named(root.inputs, name, false, "input of the pipeline", value);
        const bool is_typed = field == "parameters" && value.json().is_object() && value.json().size() == 1 &&
                              (value["intValue"] || value["doubleValue"] || value["stringValue"]);
        if (value) set_default(root.inputs[name], is_typed ? read_typed_value(value) : value.json(), value);
      }
    }
    if (const Node artifacts = config["inputArtifacts"]; !artifacts.entries().empty()) {
      artifacts.fail(
          "these are ids in Vertex's metadata store. Remove them, and give each artifact with -p NAME=PATH");
    }
    // Google's SDK sends an enum's number over REST.
    if (const std::string policy = config["failurePolicy"].spelling();
        policy == "PIPELINE_FAILURE_POLICY_FAIL_FAST" || policy == "2")
      plan_.fails_fast = true;
    note_root(config["gcsOutputDirectory"]);
    note_root(config["pipelineRoot"]);
  }

  void read_pipeline_config(const Node& config) {
    config.only({"workspace", "activeDeadlineSeconds", "resourceTtlOnCompletion", "resourceTtlOnSuccess",
                 "resourceTtlOnFailure", "resourceTtl", "semaphoreKey", "mutexName"});
    plan_.time_limit = std::clamp<int64_t>(config["activeDeadlineSeconds"].integer(), 0, INT32_MAX) * 1000;
    if (config["workspace"].only({"size", "kubernetes"})) {
      findings_.note(
          Blame::Input, "",
          "the workspace is a folder of the run: its size and claim settings have no meaning here");
    }
    for (const auto& [field, value] : config.entries()) {
      if (field.starts_with("resource") || field.starts_with("semaphore") || field.starts_with("mutex")) {
        findings_.note(Blame::Input, "",
                       std::format("the pipeline's {} has no meaning off a cluster", field));
      }
    }
  }

  void note_root(const Node& root) {
    if (root.string().empty()) return;
    findings_.note(Blame::Input, "",
                   std::format("the file's pipeline root {} is not used. --root chooses where artifacts go",
                               excerpt(root.string(), 200)));
  }

  const Envelope& envelope_;
  Findings& findings_;
  Catalogue components_;
  Catalogue executors_;
  Catalogue pods_;
  plan::Plan plan_;
  std::map<std::string, Definition> definitions_;
  Strings open_;  // The components being read, outermost first.
  bool is_old_schema_ = false;
};

}  // namespace

bool is_part_of_spec(const Json& root) {
  return std::ranges::any_of(std::array{"pipelineSpec", "pipeline_spec", "pipelineInfo", "pipeline_info",
                                        "root", "components", "platforms"},
                             [&](const char* field) { return root.contains(field); });
}

plan::Plan read_spec(const Document& document, Findings& findings) {
  const Envelope envelope = open_envelope(document, findings);
  envelope.spec.only({"pipelineInfo", "deploymentSpec", "sdkVersion", "schemaVersion", "components", "root",
                      "defaultPipelineRoot"});
  return SpecReader(envelope, findings).read();
}

}  // namespace cogway::formats::kfp
