#pragma once

#include "runner/session.hpp"
#include "store/catalog.hpp"

// Models and their versions. A version's title is its number, and its body has "uri", "container" (Vertex's
// containerSpec), "labels", "metrics" and "lineage". A model's body has "aliases" and "versions", the count.
namespace cogway::serving {

constexpr const char* kDefaultAlias = "default";

struct Version {
  store::Entry model;
  store::Entry entry;

  // "t5@3".
  std::string name() const { return model.title + "@" + entry.title; }
  Strings aliases() const;
  Json document() const;
};

// By id or name. Throws NotFound, or an Error if several have the name.
store::Entry find_named(store::Database& database, const char* kind, const std::string& reference);
// "MODEL", for its default version, or "MODEL@NUMBER", "MODEL@ALIAS" or "MODEL@latest".
Version find_version(store::Database& database, const std::string& reference);
Version version_with_id(store::Database& database, const std::string& id);
std::vector<Version> versions_of(store::Database& database, const store::Entry& model);

struct Registration {
  std::string uri;
  std::string path;  // Where that is on this machine, if it is.
  std::string description;
  Json container;  // If null, the latest version's.
  Json labels = Json::object();
  Json metrics = Json::object();  // Besides those that are found.
  Strings aliases;
};

// Adds the model too unless it has been saved. The first version is the default. The caller commits.
Version add_version(runner::StateStore& state, store::Entry model, const Registration& registration);
// An alias that starts with "-" is removed.
void set_aliases(store::Database& database, Version& version, const Strings& aliases);
// Both throw if a version is deployed.
void remove_version(store::Database& database, Version version);
void remove_model(store::Database& database, const store::Entry& model);

}  // namespace cogway::serving
