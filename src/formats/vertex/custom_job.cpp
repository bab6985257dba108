#include "formats/vertex/custom_job.hpp"

#include "formats/vertex/workers.hpp"

namespace cogway::formats::vertex {
namespace {

using plan::Text;

bool is_word(const plan::Argument& argument, std::string_view word) {
  return argument.kind == plan::Argument::Kind::Text && argument.text.is_literal() &&
         argument.text.fill({}) == word;
}

const plan::Argument* option(const plan::Program& program, std::string_view name) {
  for (size_t i = 0; i + 1 < program.command.size(); ++i) {
    if (is_word(program.command[i], name)) return &program.command[i + 1];
  }
  return nullptr;
}

// Some releases build the payload with Concat.
Text flattened(const plan::Argument& argument) {
  Text text = argument.text;
  for (const auto& part : argument.parts) text += flattened(part);
  return text;
}

Text resources_output(const Whereabouts& where) {
  Text text = Text::literal(R"({"resources": [{"resourceType": "CustomJob", "resourceUri": "https://)");
  const auto add = [&](Text part, std::string_view after) {
    for (auto& piece : part.pieces) {
      if (auto* hole = std::get_if<plan::Reference>(&piece)) hole->json_escapes = 1;
    }
    (text += part) += after;
  };
  add(where.location, "-aiplatform.googleapis.com/v1/projects/");
  add(where.project, "/locations/");
  add(where.location, "/customJobs/");
  add(Text::hole(plan::Reference::Kind::JobNumber), R"("}]})");
  return text;
}

}  // namespace

void take_over_custom_job(plan::Component& component) {
  plan::Program& program = component.program;
  const auto* module = option(program, "-m");
  if (module == nullptr || !module->text.mentions("google_cloud_pipeline_components.") ||
      !module->text.mentions(".launcher"))
    return;
  const auto* type = option(program, "--type");
  const auto* payload = option(program, "--payload");
  if (type == nullptr || payload == nullptr || !is_word(*type, "CustomJob")) return;

  const auto given_or = [&](std::string_view name, plan::Reference::Kind fact) {
    const auto* argument = option(program, name);
    return argument != nullptr ? flattened(*argument) : Text::hole(fact);
  };
  const Whereabouts where{given_or("--project", plan::Reference::Kind::CloudProject),
                          given_or("--location", plan::Reference::Kind::CloudLocation)};
  program.gang = [text = flattened(*payload), where](const plan::Call& call) {
    return read_workers(Payload(text, call), where);
  };
  // It never runs, and some of its placeholders have no value.
  program.command.clear();
  for (auto& [name, port] : component.outputs) {
    if (name.ends_with("gcp_resources") && !port.is_artifact())
      port.fallback = plan::Shape::of(resources_output(where));
  }
}

}  // namespace cogway::formats::vertex
