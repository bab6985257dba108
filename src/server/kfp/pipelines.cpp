#include "server/kfp/resources.hpp"
#include "server/kfp/routes.hpp"

namespace cogway::server::kfp {
namespace {

Json describe_pipeline(const store::Entry& pipeline) {
  Json json = describe_entry(pipeline, "pipeline_id");
  json["name"] = pipeline.title;
  return json;
}

Json describe_version(const store::Entry& version) {
  Json json = describe_entry(version, "pipeline_version_id");
  json["name"] = version.title;
  json["pipeline_id"] = version.parent;
  return json;
}

Json describe_whole_version(const store::Entry& version) {
  Json json = describe_version(version);
  json["pipeline_spec"] = spec_of(version.body.at("documents"));
  return json;
}

store::Entry named_in(const Node& request, const char* kind) {
  return {.kind = kind,
          .title = request[request["displayName"] ? "displayName" : "name"].string(),
          .description = request["description"].string()};
}

store::Entry uploaded(const Call& call, formats::BakedSecrets& secrets) {
  const Request& request = call.request;
  runner::Storable storable =
      runner::make_storable(formats::open_source("the uploaded file", request.form_part("uploadfile")));
  secrets = std::move(storable.secrets);
  Json& documents = storable.documents;
  std::string title = request.parameter(request.parameter("display_name").empty() ? "name" : "display_name");
  if (const Json& name = member(member(documents[0], "pipelineInfo"), "name");
      title.empty() && name.is_string())
    title = name;
  return {.kind = store::kVersion,
          .title = std::move(title),
          .description = request.parameter("description"),
          .body = {{"documents", std::move(documents)}}};
}

Json add_version(const Call& call, store::Entry version, const std::string& pipeline,
                 const formats::BakedSecrets& secrets) {
  call.state.database.begin();
  version.parent = require_entry(call.state.database, store::kPipeline, pipeline).id;
  const store::Entry added = add_entry(call, std::move(version));
  call.dispatcher.hold_secrets(added.id, secrets);
  return describe_whole_version(added);
}

Json upload_pipeline(Call& call) {
  formats::BakedSecrets secrets;
  store::Entry version = uploaded(call, secrets);
  const store::Entry pipeline =
      add_entry(call, {.kind = store::kPipeline, .title = version.title, .description = version.description});
  add_version(call, std::move(version), pipeline.id, secrets);
  return describe_pipeline(pipeline);
}

Json upload_version(Call& call) {
  formats::BakedSecrets secrets;
  store::Entry version = uploaded(call, secrets);
  return add_version(call, std::move(version), call.request.parameter("pipelineid"), secrets);
}

Json create_version(Call& call) {
  const Body body(call);
  const Node spec = body.root()["pipelineSpec"];
  if (!spec)
    bad_input("a version needs its pipeline_spec. Cogway fetches no package_url: upload the file instead");
  store::Entry version = named_in(body.root(), store::kVersion);
  runner::Storable storable = runner::make_storable({"pipeline_spec", dump(spec.json(), 1)});
  version.body["documents"] = std::move(storable.documents);
  return add_version(call, std::move(version), call.ids[0], storable.secrets);
}

Json get_by_name(Call& call) {
  const auto pipeline = store::entry_titled(call.state.database, store::kPipeline, "", call.ids[0]);
  if (!pipeline) throw NotFound("there is no pipeline named '{}'", excerpt(call.ids[0]));
  return describe_pipeline(*pipeline);
}

store::Entry version_in(const Call& call) {
  store::Entry version = require_entry(call.state.database, store::kVersion, call.ids[1]);
  if (version.parent != call.ids[0])
    throw NotFound("the pipeline {} has no version {}", excerpt(call.ids[0]), version.id);
  return version;
}

Json remove_pipeline(Call& call) {
  store::Database& database = call.state.database;
  database.begin();
  const store::Entry pipeline = require_entry(call.state.database, store::kPipeline, call.ids[0]);
  if (store::latest_entry(database, store::kVersion, pipeline.id) &&
      lowercase(call.request.parameter("cascade")) != "true")
    bad_input("the pipeline '{}' still has versions. Delete them first, or pass cascade=true",
              excerpt(pipeline.title));
  store::remove(database, pipeline);
  return Json::object();
}

Json remove_version(Call& call) {
  store::remove(call.state.database, version_in(call));
  return Json::object();
}

Json list_versions(Call& call) {
  return list_entries(call, store::kVersion,
                      require_entry(call.state.database, store::kPipeline, call.ids[0]).id,
                      {{"pipeline_version_id", "id"}}, "pipeline_versions", describe_version);
}

}  // namespace

Routes pipeline_routes() {
  return {
      {"POST", "/pipelines/upload", upload_pipeline},
      {"POST", "/pipelines/upload_version", upload_version},
      {"POST", "/pipelines",
       [](Call& call) {
         return describe_pipeline(add_entry(call, named_in(Body(call).root(), store::kPipeline)));
       }},
      {"GET", "/pipelines",
       [](Call& call) {
         return list_entries(call, store::kPipeline, "", {{"pipeline_id", "id"}}, "pipelines",
                             describe_pipeline);
       }},
      {"GET", "/pipelines/names/*", get_by_name},
      {"GET", "/pipelines/*",
       [](Call& call) {
         return describe_pipeline(require_entry(call.state.database, store::kPipeline, call.ids[0]));
       }},
      {"DELETE", "/pipelines/*", remove_pipeline},
      {"POST", "/pipelines/*/versions", create_version},
      {"GET", "/pipelines/*/versions", list_versions},
      {"GET", "/pipelines/*/versions/*", [](Call& call) { return describe_whole_version(version_in(call)); }},
      {"DELETE", "/pipelines/*/versions/*", remove_version}};
}

}  // namespace cogway::server::kfp
