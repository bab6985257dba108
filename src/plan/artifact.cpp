#include "plan/artifact.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace cogway::plan {

void to_json(Json& json, const Artifact& artifact) {
  json = Json::object();
  json["name"] = artifact.name;
  json["uri"] = artifact.uri;
  json["type"] = artifact.type;
  json["metadata"] = artifact.metadata;
  json["digest"] = artifact.digest;
  json["signature"] = artifact.signature;
  json["producer"] = artifact.producer;
}

void from_json(const Json& json, Artifact& artifact) {
  json.at("name").get_to(artifact.name);
  json.at("uri").get_to(artifact.uri);
  json.at("type").get_to(artifact.type);
  artifact.metadata = json.at("metadata");
  json.at("digest").get_to(artifact.digest);
  json.at("signature").get_to(artifact.signature);
  json.at("producer").get_to(artifact.producer);
}

bool holds_artifacts(const Json& value) {
  const auto is_artifact = [](const Json& json) {
    return member(json, "uri").is_string() && member(json, "signature").is_string() &&
           member(json, "producer").is_string() && member(json, "type").is_string() &&
           member(json, "metadata").is_object();
  };
  return value.is_array() && !value.empty() && std::all_of(value.begin(), value.end(), is_artifact);
}

Json marked_as_list(Json artifacts) {
  if (artifacts.size() == 1) artifacts.front()["in_list"] = true;
  return artifacts;
}

bool is_marked_as_list(const Json& artifacts) {
  return artifacts.size() != 1 || artifacts.front().contains("in_list");
}

bool is_remote(std::string_view uri) {
  return !uri.starts_with('/') && contains(uri, "://");
}

std::string bucket_of(std::string_view uri) {
  return std::string(uri.substr(0, uri.find('/', uri.find("://") + 3)));
}

std::string path_of(std::string_view uri) {
  if (consume(uri, "gs://")) return "/gcs/" + std::string(uri);
  if (consume(uri, "s3://")) return "/s3/" + std::string(uri);
  if (consume(uri, "minio://")) return "/minio/" + std::string(uri);
  if (consume(uri, "oci://")) return "/oci/" + replace_all(uri, "/", "_");
  return std::string(uri);
}

}  // namespace cogway::plan
