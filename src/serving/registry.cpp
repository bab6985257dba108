#include "serving/registry.hpp"

#include <algorithm>
#include <cctype>

#include "base/secret_values.hpp"
#include "base/secrets.hpp"
#include "serving/endpoints.hpp"
#include "serving/names.hpp"
#include "serving/provenance.hpp"

namespace cogway::serving {
namespace {

void check_alias(const std::string& alias) {
  const auto is_allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_'; };
  if (alias.empty() || alias == "latest" || std::isalpha(static_cast<unsigned char>(alias.front())) == 0 ||
      !std::ranges::all_of(alias, is_allowed))
    bad_input(
        "'{}' cannot be an alias. Start with a letter, use letters, digits, '-' and '_', and avoid 'latest'",
        excerpt(alias));
}

void require_unused(store::Database& database, const Version& version) {
  for (const auto& deployment : live_deployments(database)) {
    if (member(deployment.body, "version") == version.entry.id)
      bad_input("{} is deployed on the endpoint '{}'. Undeploy it first", version.name(),
                store::require_entry(database, store::kEndpoint, deployment.parent).title);
  }
}

}  // namespace

Json Version::document() const {
  Json json = entry.body;
  json.update({{"name", model.title},
               {"id", model.id},
               {"version", parse_integer(entry.title).value_or(0)},
               {"aliases", aliases()},
               {"description", entry.description},
               {"created", utc_timestamp(entry.created)}});
  return json;
}

Strings Version::aliases() const {
  Strings names;
  for (const auto& [alias, number] : model.body.at("aliases").items()) {
    if (number == entry.title) names.push_back(alias);
  }
  return names;
}

store::Entry find_named(store::Database& database, const char* kind, const std::string& reference) {
  if (auto entry = store::entry_with_id(database, kind, reference)) return std::move(*entry);
  std::vector<store::Entry> entries = store::entries_of(database, kind);
  Strings names;
  for (const auto& entry : entries) names.push_back(entry.title);
  std::erase_if(entries, [&](const store::Entry& entry) { return entry.title != reference; });
  if (entries.empty())
    throw NotFound("there is no {} '{}'. {}", kind, excerpt(reference), suggest(reference, names));
  if (entries.size() > 1)
    bad_input("'{}' could be {} or {}. Give the id", excerpt(reference), entries[0].id, entries[1].id);
  return std::move(entries.front());
}

Version find_version(store::Database& database, const std::string& reference) {
  const size_t at = reference.rfind('@');
  store::Entry model = find_named(database, store::kModel, reference.substr(0, at));
  const std::string wanted = at == std::string::npos ? kDefaultAlias : reference.substr(at + 1);
  const Json& aliases = model.body.at("aliases");
  auto entry = wanted == "latest" ? store::latest_entry(database, store::kModelVersion, model.id)
                                  : store::entry_titled(database, store::kModelVersion, model.id,
                                                        aliases.value(wanted, wanted));
  if (!entry)
    throw NotFound("the model '{0}' has no version or alias '{1}'. `cogway model show {0}` lists them",
                   excerpt(model.title), excerpt(wanted));
  return {std::move(model), std::move(*entry)};
}

Version version_with_id(store::Database& database, const std::string& id) {
  store::Entry entry = store::require_entry(database, store::kModelVersion, id);
  return {store::require_entry(database, store::kModel, entry.parent), std::move(entry)};
}

std::vector<Version> versions_of(store::Database& database, const store::Entry& model) {
  std::vector<Version> versions;
  for (auto& entry : store::entries_of(database, store::kModelVersion, model.id))
    versions.push_back({model, std::move(entry)});
  return versions;
}

Version add_version(runner::StateStore& state, store::Entry model, const Registration& registration) {
  store::Database& database = state.database;
  if (!is_name(model.title) || contains(model.title, "@"))
    bad_input("a model needs a name, in UTF-8, on one line and without an @");
  for (const Json& variable : member(registration.container, "env")) {
    if (const std::string name = text_of(member(variable, "name"));
        looks_like_secret(name, text_of(member(variable, "value"))))
      bad_input(
          "the serving variable {0} holds a secret, which the registry would store. Leave it out, and give "
          "Cogway --secret {0}",
          name);
  }
  if (!find_embedded_credentials(dump(registration.container)).empty())
    bad_input(
        "the serving command or its variables hold a password or token, which the registry would store. Read "
        "it from a variable, and give Cogway --secret NAME");
  // Under the lock, gc cannot take the artifact between this look and the commit.
  database.begin();
  if (!registration.path.empty() && !exists(registration.path))
    bad_input("there is nothing at {}", registration.uri);
  Provenance provenance = trace(database, registration.path);
  provenance.metrics.update(registration.metrics);
  if (model.number == 0) {
    model.kind = store::kModel;
    model.body = {{"aliases", {{kDefaultAlias, "1"}}}, {"versions", 0}};
  } else {
    model = store::require_entry(database, store::kModel, model.id);
  }
  model.body["versions"] = model.body["versions"].get<int64_t>() + 1;
  save(database, model);
  const auto latest = store::latest_entry(database, store::kModelVersion, model.id);
  Version version{
      model,
      {.kind = store::kModelVersion,
       .parent = model.id,
       .title = dump(model.body["versions"]),
       .description = registration.description,
       .body = {{"uri", registration.uri},
                {"container", registration.container.is_null() && latest ? latest->body["container"]
                                                                         : registration.container},
                {"labels", registration.labels},
                {"metrics", std::move(provenance.metrics)},
                {"lineage", std::move(provenance.lineage)}}}};
  save(database, version.entry);
  set_aliases(database, version, registration.aliases);
  return version;
}

void set_aliases(store::Database& database, Version& version, const Strings& aliases) {
  Json& known = version.model.body["aliases"];
  for (const auto& alias : aliases) {
    if (!alias.starts_with('-')) {
      check_alias(alias);
      known[alias] = version.entry.title;
    } else if (alias.substr(1) == kDefaultAlias) {
      bad_input("a model always has a default version. Give that alias to another instead");
    } else if (member(known, alias.substr(1)) == version.entry.title) {
      known.erase(alias.substr(1));
    }
  }
  save(database, version.model);
}

void remove_version(store::Database& database, Version version) {
  require_unused(database, version);
  Strings aliases = version.aliases();
  if (std::ranges::count(aliases, kDefaultAlias) > 0)
    bad_input(
        "{} is the default version. Give another that alias with `cogway model alias`, or delete the whole "
        "model",
        version.name());
  for (auto& alias : aliases) alias.insert(0, "-");
  set_aliases(database, version, aliases);
  store::remove(database, version.entry);
}

void remove_model(store::Database& database, const store::Entry& model) {
  for (const auto& version : versions_of(database, model)) require_unused(database, version);
  store::remove(database, model);
}

}  // namespace cogway::serving
