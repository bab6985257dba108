#include "server/submissions.hpp"

#include "runner/configuration.hpp"
#include "runner/pipeline_secrets.hpp"

namespace cogway::server {
namespace {

store::Entry version_in(runner::StateStore& state, const Json& reference) {
  const std::string pipeline = reference.value("pipeline_id", "");
  if (const std::string id = reference.value("pipeline_version_id", ""); !id.empty()) {
    store::Entry version = require_entry(state.database, store::kVersion, id);
    if (!pipeline.empty() && version.parent != pipeline)
      throw NotFound("the pipeline {} has no version {}", excerpt(pipeline), id);
    return version;
  }
  auto latest = store::latest_entry(state.database, store::kVersion,
                                    require_entry(state.database, store::kPipeline, pipeline).id);
  if (!latest) throw NotFound("the pipeline {} has no version yet. Upload one", pipeline);
  return std::move(*latest);
}

}  // namespace

store::Run require_run(runner::StateStore& state, const std::string& id) {
  auto run = store::run_with_id(state.database, id);
  if (!run) throw NotFound("there is no run '{}'", excerpt(id));
  return std::move(*run);
}

void require_secrets(runner::StateStore& state, const store::Run& run, const Environment& held_variables) {
  targets::Settings settings = runner::load_settings(state.home, run.folder, run.options);
  settings.secrets.merge(settings.variables);
  for (const auto& [name, source] : settings.secrets) {
    if (!source.read() && !held_variables.contains(source.text) &&
        !held_variables.contains(runner::get_held_variable(name)))
      bad_input(
          "the run needs the secret {0}, which this server lacks. Start the server with it, or go on from a "
          "terminal: cogway resume {1}",
          name, run.short_id());
  }
}

Json read_order(const Node& request, formats::BakedSecrets& secrets) {
  const Node spec = request["pipelineSpec"];
  const Node reference = request["pipelineVersionReference"];
  const Node configuration = request["runtimeConfig"];
  const std::string version = (reference ? reference : request)["pipelineVersionId"].string();
  configuration.only({"parameters", "pipelineRoot"})["parameters"].entries();
  if (static_cast<bool>(spec) == (reference || !version.empty()))
    request.fail("give either pipeline_spec or pipeline_version_reference");
  Json order{{"parameters", configuration["parameters"].json()},
             {"pipeline_root", configuration["pipelineRoot"].string()}};
  if (spec) {
    runner::Storable storable = runner::make_storable({"pipeline_spec", dump(spec.json(), 1)});
    order["documents"] = std::move(storable.documents);
    secrets = std::move(storable.secrets);
  } else {
    order["pipeline_version_reference"] = {{"pipeline_id", reference["pipelineId"].string()},
                                           {"pipeline_version_id", version}};
  }
  return order;
}

store::Run enqueue_order(runner::StateStore& state, const Json& order, const runner::Origin& origin,
                         store::Filing filing, formats::BakedSecrets& secrets) {
  runner::Order whole{
      .documents = member(order, "documents"), .parameters = order.at("parameters"), .secrets = secrets};
  if (order.contains("pipeline_version_reference")) {
    const store::Entry version = version_in(state, order["pipeline_version_reference"]);
    filing.origin["pipeline_version_reference"] = {{"pipeline_id", version.parent},
                                                   {"pipeline_version_id", version.id}};
    whole.documents = version.body.at("documents");
  }
  if (const std::string root = order.at("pipeline_root"); !root.empty())
    whole.settings["root"] = filing.origin["pipeline_root"] = root;
  return enqueue(state, whole, origin, std::move(filing), &secrets);
}

}  // namespace cogway::server
