#include <algorithm>
#include <cstring>

#include "cli/commands.hpp"
#include "cli/terminal.hpp"
#include "serving/names.hpp"
#include "serving/registry.hpp"

namespace cogway::cli {
namespace {

using serving::Version;

std::string pairs_of(const Json& object) {
  Strings pairs;
  for (const auto& [name, value] : object.items()) pairs.push_back(name + "=" + text_of(value));
  return excerpt(join(pairs, " "), 100);
}

void print_versions(const std::vector<Version>& versions, const char* field, const Arguments& arguments) {
  Json list = Json::array();
  std::vector<Strings> rows{{"MODEL", "ALIASES", "CREATED", "METRICS"}};
  for (const auto& version : versions) {
    list.push_back(version.document());
    rows.push_back({version.name(), join(version.aliases(), ","), local_timestamp(version.entry.created),
                    pairs_of(version.entry.body["metrics"])});
  }
  arguments.as_json ? print_json({{field, list}}) : print(table(rows));
}

Json read_pairs(const Strings& pairs, const char* option, plan::Type type) {
  Json object = Json::object();
  for (const auto& pair : pairs) {
    const size_t equals = pair.find('=');
    if (equals == std::string::npos || !serving::is_name(pair.substr(0, equals)))
      bad_input("{} {}: needs a name and a value. Write NAME=VALUE", option, excerpt(pair));
    try {
      object[std::string(trim(pair.substr(0, equals)))] = plan::parse_as(pair.substr(equals + 1), type);
    } catch (const Error& error) {
      bad_input("{} {}: {}", option, excerpt(pair), error.what());
    }
  }
  return object;
}

// The one artifact that is meant among a run's or a step's outputs.
std::string artifact_in(runner::StateStore& state, const Arguments& arguments) {
  const store::Run run = store::find_run(state.database, arguments.run);
  const Json outputs = arguments.step.empty()
                           ? run.outputs
                           : store::stored_json(find_step(state, run, arguments.step).outputs);
  const std::string& wanted = arguments.serving.output;
  Strings names;
  Strings models;
  for (const auto& [name, value] : outputs.items()) {
    if (!plan::holds_artifacts(value) || value.size() != 1) continue;
    names.push_back(name);
    if (wanted.empty() ? value[0]["type"] == "system.Model" : name == wanted) models.push_back(name);
  }
  if (models.size() == 1) return outputs[models.front()][0]["uri"];
  if (names.empty())
    bad_input("there is no artifact among those outputs. Name a step that made one with --step");
  bad_input("say which output is the model with --output. {}", suggest(wanted, names));
}

Json container_of(const Arguments& arguments) {
  const ServingArguments& given = arguments.serving;
  Json container;
  if (!arguments.command.empty()) container["command"] = arguments.command;
  for (const auto& [field, path] :
       {std::pair("predictRoute", given.predict_route), {"healthRoute", given.health_route}}) {
    if (path.empty()) continue;
    serving::check_route(path);
    container[field] = path;
  }
  if (given.port != 0) container["ports"] = Json::array({{{"containerPort", given.port}}});
  if (given.image.empty() && !container.is_null())
    bad_input("a serving command, route or port needs --serving-image too");
  if (!given.image.empty())
    container["imageUri"] = given.image.starts_with("host:")
                                ? "host:" + absolute_path(given.image.substr(5), current_folder())
                                : given.image;
  return container;
}

}  // namespace

int list_models(runner::StateStore& state, const Arguments& arguments) {
  std::vector<Version> versions;
  for (const auto& model : store::entries_of(state.database, store::kModel))
    versions.push_back(serving::find_version(state.database, model.id));
  print_versions(versions, "models", arguments);
  return kSucceeded;
}

int show_model(runner::StateStore& state, const Arguments& arguments) {
  const Version version = serving::find_version(state.database, arguments.serving.name);
  if (!contains(arguments.serving.name, "@")) {
    print_versions(serving::versions_of(state.database, version.model), "versions", arguments);
    return kSucceeded;
  }
  Json document = version.document();
  if (arguments.as_json) {
    print_json(document);
    return kSucceeded;
  }
  std::vector<Strings> rows{{"model", version.name()},
                            {"aliases", join(version.aliases(), ", ")},
                            {"created", local_timestamp(version.entry.created)},
                            {"uri", text_of(document["uri"])},
                            {"labels", pairs_of(document["labels"])}};
  if (!version.entry.description.empty()) rows.push_back({"description", version.entry.description});
  if (document["container"].contains("imageUri"))
    rows.push_back({"image", text_of(document["container"]["imageUri"])});
  for (const auto& [name, value] : document["metrics"].items())
    rows.push_back({"metric", name + " = " + dump(value)});
  if (const Json& lineage = document["lineage"]; !lineage.is_null()) {
    rows.push_back(
        {"made by",
         std::format("{} in run {}{}{}", text_of(lineage["step"]), text_of(lineage["run"]).substr(0, 8),
                     lineage["parameters"].empty() ? "" : ", with ", pairs_of(lineage["parameters"]))});
    for (const Json& data : lineage["data"]) rows.push_back({"from", text_of(data["uri"])});
  }
  print(table(rows));
  return kSucceeded;
}

int register_model(runner::StateStore& state, const Arguments& arguments) {
  const ServingArguments& given = arguments.serving;
  if (arguments.run.empty() == given.uri.empty())
    bad_input("say where the model is, with either --run or --uri");
  serving::Registration registration{.uri = given.uri.empty() ? artifact_in(state, arguments) : given.uri,
                                     .description = given.description,
                                     .container = container_of(arguments),
                                     .labels = read_pairs(given.labels, "--label", plan::Type::String),
                                     .metrics = read_pairs(given.metrics, "--metric", plan::Type::Double),
                                     .aliases = given.aliases};
  if (registration.uri.starts_with("file:///")) registration.uri.erase(0, std::strlen("file://"));
  if (!plan::is_remote(registration.uri))
    registration.uri = registration.path = absolute_path(registration.uri, current_folder());
  // A version must stay the same artifact when the user's symlink to it is changed or removed.
  std::error_code missing;
  if (const std::string real_path = fs::canonical(registration.path, missing);
      is_inside(real_path, state.home.root()) && !is_inside(registration.path, state.home.root()))
    registration.uri = registration.path = real_path;
  // As with Vertex's SDK.
  if (given.aliases.empty()) registration.aliases = {serving::kDefaultAlias};
  state.database.begin();
  const bool is_known = store::entry_titled(state.database, store::kModel, "", given.name) ||
                        store::entry_with_id(state.database, store::kModel, given.name);
  const Version version =
      serving::add_version(state,
                           is_known ? serving::find_named(state.database, store::kModel, given.name)
                                    : store::Entry{.title = given.name},
                           registration);
  state.database.commit(true);
  arguments.as_json ? print_json(version.document()) : print(version.name() + "\n");
  return kSucceeded;
}

int compare_models(runner::StateStore& state, const Arguments& arguments) {
  Json documents = Json::array();
  std::map<std::pair<int, std::string>, Strings> values;
  std::vector<Strings> rows{{""}};
  const Strings& names = arguments.serving.models;
  for (size_t i = 0; i < names.size(); ++i) {
    const Version version = serving::find_version(state.database, names[i]);
    const Json& document = documents.emplace_back(version.document());
    rows.front().push_back(version.name());
    const auto add = [&](int order, const std::string& kind, const Json& object) {
      for (const auto& [name, value] : object.items())
        values.try_emplace({order, kind + name}, names.size(), "-").first->second[i] =
            excerpt(text_of(value));
    };
    add(0, "", document["metrics"]);
    add(1, "parameter ", member(document["lineage"], "parameters"));
    add(2, "label ", document["labels"]);
  }
  for (auto& [key, row] : values) {
    if (key.first > 0 && std::ranges::count(row, row.front()) == std::ssize(row)) continue;
    row.insert(row.begin(), key.second);
    rows.push_back(row);
  }
  arguments.as_json ? print_json({{"versions", documents}}) : print(table(rows));
  return kSucceeded;
}

int alias_model(runner::StateStore& state, const Arguments& arguments) {
  state.database.begin();
  Version version = serving::find_version(state.database, arguments.serving.name);
  serving::set_aliases(state.database, version, arguments.serving.aliases);
  state.database.commit();
  print_versions(serving::versions_of(state.database, version.model), "versions", arguments);
  return kSucceeded;
}

int delete_model(runner::StateStore& state, const Arguments& arguments) {
  state.database.begin();
  const Version version = serving::find_version(state.database, arguments.serving.name);
  contains(arguments.serving.name, "@") ? serving::remove_version(state.database, version)
                                        : serving::remove_model(state.database, version.model);
  state.database.commit();
  if (arguments.as_json) print_json({{"deleted", arguments.serving.name}});
  return kSucceeded;
}

}  // namespace cogway::cli
