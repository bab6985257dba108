#include "formats/kfp/envelope.hpp"

namespace cogway::formats::kfp {
namespace {

void note_vertex_fields(const Node& job, Findings& findings) {
  for (const auto& [field, value] : job.entries()) {
    const std::string name = lowercase(replace_all(field, "_", ""));
    if (name == "pipelinespec" || name == "platformspec" || name == "runtimeconfig" || value.json().empty())
      continue;
    findings.note(Blame::Input, "", std::format("the job's field '{}' has no meaning here", excerpt(field)));
  }
}

Node kubernetes_of(const Node& platform_spec, Findings& findings) {
  const Node platforms = platform_spec.only({"platforms"})["platforms"];
  for (const auto& [name, settings] : platforms.entries()) {
    if (name == "kubernetes") continue;
    findings.note(Blame::Input, "",
                  std::format("the settings for the platform '{}' have no meaning here", excerpt(name)));
  }
  return platforms["kubernetes"].only({"deploymentSpec", "pipelineConfig", "platform", "config"});
}

}  // namespace

Envelope open_envelope(const Document& document, Findings& findings) {
  const Node absent(document, member({}, ""));
  Node spec = absent;
  Node platform = absent;
  Node runtime_config = absent;
  const auto set_once = [](Node& part, const Node& found, std::string_view what) {
    if (part) found.fail("this is a second {} in one file. Remove one", what);
    part = found;
  };
  for (const Json& root : document.roots()) {
    Node node(document, root);
    if (!root.is_object()) node.fail("this is {}, not a compiled KFP pipeline", kind_of(root));
    if (node["platforms"]) {
      set_once(platform, node, "platform document");
      continue;
    }
    // A PipelineJob or a REST request wraps the spec, and the request may wrap it once more.
    for (; node["pipelineSpec"]; node = node["pipelineSpec"]) {
      if (node["platformSpec"]) set_once(platform, node["platformSpec"], "platform document");
      if (node["runtimeConfig"]) runtime_config = node["runtimeConfig"];
      note_vertex_fields(node, findings);
    }
    if (node["pipelineInfo"] || node["root"] || node["deploymentSpec"] || node["components"]) {
      set_once(spec, node, "pipeline");
    } else if (document.roots().size() > 1) {
      findings.note(Blame::Input, "",
                    node.place() + ": this document is neither a pipeline nor its platform settings");
    }
  }
  if (!spec) {
    bad_input(
        "{}: not a compiled KFP pipeline, which has 'pipelineInfo' and 'root' or is a Workflow, nor a "
        "SkyPilot task, which has 'run'. Give one of those, or the .py file that defines the pipeline",
        document.name());
  }
  return {spec, kubernetes_of(platform, findings), runtime_config};
}

}  // namespace cogway::formats::kfp
