#include "runner/configuration.hpp"
#include "server/vertex/resources.hpp"
#include "server/vertex/routes.hpp"

namespace cogway::server::vertex {
namespace {

using serving::Version;

Json describe_vertex_model(const Call& call, const Version& version, bool names_version) {
  const Json& body = version.entry.body;
  Json json = describe_entry(call, version.model, "models");
  if (names_version) json["name"] = text_of(json["name"]) + "@" + version.entry.title;
  json.update({{"versionId", version.entry.title},
               {"versionAliases", version.aliases()},
               {"versionDescription", version.entry.description},
               {"versionCreateTime", utc_timestamp(version.entry.created)},
               {"versionUpdateTime", utc_timestamp(version.entry.created)},
               {"artifactUri", body.at("uri")},
               {"labels", body.at("labels")},
               {"supportedDeploymentResourcesTypes", {"DEDICATED_RESOURCES"}}});
  if (!body.at("container").is_null()) json["containerSpec"] = body["container"];
  return json;
}

Version version_in(const Call& call) {
  return serving::find_version(call.state.database, call.ids[0]);
}

Json upload(Call& call) {
  const Body body(call);
  const Node model = body.root()["model"];
  refuse_fields(model, {"explanationSpec", "baseModelSource"});
  serving::Registration registration{.uri = model["artifactUri"].string(),
                                     .description = model["versionDescription"].string(),
                                     .labels = labels_in(model),
                                     .aliases = model["versionAliases"].strings()};
  registration.path =
      storage::local_path(
          registration.uri,
          runner::load_settings(call.state.home, call.origin.folder, call.origin.options).buckets)
          .value_or("");
  registration.container = model["containerSpec"].json();

  const std::string parent = body.root()["parentModel"].string();
  store::Entry entry{.id = body.root()["modelId"].string(),
                     .title = model["displayName"].string(),
                     .description = model["description"].string()};
  if (!parent.empty()) {
    entry = serving::find_version(call.state.database, parent.substr(parent.rfind('/') + 1)).model;
  } else {
    check_new_id(call, entry.id);
  }
  const Version version = serving::add_version(call.state, std::move(entry), registration);
  const std::string name = describe_vertex_model(call, version, false)["name"];
  return done(call, name, "UploadModelResponse", {{"model", name}, {"modelVersionId", version.entry.title}});
}

Json list_models(Call& call) {
  std::vector<Json> models;
  for (const auto& model : store::entries_of(call.state.database, store::kModel))
    models.push_back(
        describe_vertex_model(call, serving::find_version(call.state.database, model.id), false));
  return list(call, "models", std::move(models));
}

Json list_versions(Call& call) {
  std::vector<Json> versions;
  for (const auto& version : serving::versions_of(call.state.database, version_in(call).model))
    versions.push_back(describe_vertex_model(call, version, true));
  return list(call, "models", std::move(versions));
}

Json merge_aliases(Call& call) {
  call.state.database.begin();
  Version version = version_in(call);
  serving::set_aliases(call.state.database, version, Body(call).root()["versionAliases"].strings());
  return describe_vertex_model(call, version, true);
}

Json update_vertex_model(Call& call) {
  const Body body(call);
  call.state.database.begin();
  Version version = version_in(call);
  for (const auto& field : split(call.request.parameter("updateMask"), ','))
    update_field(field, body.root(), version.model, version.entry.body["labels"]);
  save(call.state.database, version.model);
  save(call.state.database, version.entry);
  return describe_vertex_model(call, version, false);
}

Json remove_vertex_model(Call& call) {
  call.state.database.begin();
  if (call.request.path.ends_with(":deleteVersion")) {
    serving::remove_version(call.state.database, version_in(call));
  } else {
    serving::remove_model(call.state.database, version_in(call).model);
  }
  return done(call, location_of(call.request), "");
}

}  // namespace

Routes model_routes() {
  return {
      {"POST", "/models:upload", upload},
      {"GET", "/models", list_models},
      {"GET", "/models/*",
       [](Call& call) { return describe_vertex_model(call, version_in(call), contains(call.ids[0], "@")); }},
      {"GET", "/models/*:listVersions", list_versions},
      {"POST", "/models/*:mergeVersionAliases", merge_aliases},
      {"PATCH", "/models/*", update_vertex_model},
      {"DELETE", "/models/*", remove_vertex_model},
      {"DELETE", "/models/*:deleteVersion", remove_vertex_model}};
}

}  // namespace cogway::server::vertex
