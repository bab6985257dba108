#pragma once

#include <string>
#include <vector>

#include "base/json.hpp"

namespace cogway::plan {

struct Artifact {
  std::string name;
  std::string uri;
  std::string type;  // The schema title, such as system.Model.
  Json metadata = Json::object();
  std::string digest;     // Of its content when its step ended; empty if it was not read then.
  std::string signature;  // Of its files' attributes at that time; empty unless Cogway keeps it.
  // "<run>/<step>" that made or imported it; empty for an input of the run.
  std::string producer;

  // Data that is not Cogway's own can change at any time.
  bool is_external() const { return signature.empty(); }
};

void to_json(Json& json, const Artifact& artifact);
void from_json(const Json& json, Artifact& artifact);

using Artifacts = std::vector<Artifact>;

// Whether a stored value, whose port is no longer at hand, is a list of artifacts.
bool holds_artifacts(const Json& value);

// Marks artifacts as the elements of a declared list, which stays a list even if it has only one.
Json marked_as_list(Json artifacts);
bool is_marked_as_list(const Json& artifacts);

bool is_remote(std::string_view uri);

// Where the KFP SDK expects the content: gs://b/k is at /gcs/b/k, and a plain path is itself.
std::string path_of(std::string_view uri);

// "gs://b" for gs://b/k.
std::string bucket_of(std::string_view uri);

}  // namespace cogway::plan
