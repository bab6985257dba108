#include "formats/reader.hpp"

#include <algorithm>

#include "base/document.hpp"
#include "base/secrets.hpp"
#include "formats/argo/workflow.hpp"
#include "formats/kfp/spec.hpp"
#include "formats/skypilot/pipeline.hpp"
#include "formats/vertex/custom_job.hpp"
#include "formats/vertex/replica.hpp"

namespace cogway::formats {
namespace {

plan::Plan read_document(const Document& document, Findings& findings, const Caller& caller) {
  if (document.roots().empty())
    bad_input("{}: holds no pipeline, only comments or nothing. Compile it again", document.name());
  for (const Json& root : document.roots()) {
    if (root.is_string() && contains(text_of(root), ":\xC2\xA0"))
      bad_input("{}: has a no-break space after a colon. Replace it with a plain one",
                document.place_of(root));
  }
  const Json& first = document.roots().front();
  if (first.contains(vertex::kReplicaKey))
    return vertex::read_replica(Node(document, first[vertex::kReplicaKey]));
  if (member(first, "kind") == "Workflow") return argo::read_workflow(document, findings);
  if (first.contains("implementation"))
    bad_input("{}: is one component of KFP v1's, not a pipeline. Give the pipeline that loads it",
              document.name());
  if (std::ranges::any_of(document.roots(), kfp::is_part_of_spec) ||
      std::ranges::none_of(document.roots(), skypilot::is_task))
    return kfp::read_spec(document, findings);
  return skypilot::read_pipeline(document, caller, findings);
}

}  // namespace

Reading read_pipeline(const Source& source, Findings& findings, const Caller& caller) {
  Reading reading;
  findings.attempt("", [&] {
    Document document(source.name, source.text, Scalars::PyYaml);
    reading.secrets = take_baked_secrets(document);
    for (const auto& entry : reading.secrets) {
      findings.warn(Blame::Input, "",
                    std::format("{0}: the value of the secret {1} is written in the file, where its readers "
                                "see it. Take it out, and pass --secret {1}",
                                source.name, variable_of_label(entry.first)));
    }
    for (const Json& root : document.roots()) {
      if (!reading.secrets.empty())
        reading.storable_text += (reading.storable_text.empty() ? "" : "\n---\n") + dump(root, 1);
    }
    plan::Plan& plan = reading.plan.emplace(read_document(document, findings, caller));
    find_secret_labels(reading.secrets.empty() ? source.text : reading.storable_text, plan.secrets);
    for (auto& component : plan.components) vertex::take_over_custom_job(component);
  });
  if (findings.has_errors()) reading.plan.reset();
  return reading;
}

std::optional<plan::Plan> read_plan(const Source& source, Findings& findings, const Caller& caller) {
  return read_pipeline(source, findings, caller).plan;
}

}  // namespace cogway::formats
