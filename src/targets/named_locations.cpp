#include "targets/named_locations.hpp"

#include <algorithm>
#include <array>

#include "plan/artifact.hpp"
#include "plan/command.hpp"

namespace cogway::targets {
namespace {

constexpr std::string_view kLocationDelimiters = " \t\r\n\"'`,;:|&<>()[]=\\";
constexpr std::string_view kWildcards = "{$*?%";
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kBucketMountPoints{
    {{"/gcs/", "gs://"}, {"/s3/", "s3://"}, {"/minio/", "minio://"}}};

// Up to the end of the location, or to the last directory before a wildcard or a template's field.
std::string_view take_location(std::string_view text) {
  text = text.substr(0, text.find_first_of(kLocationDelimiters));
  if (const size_t wildcard = text.find_first_of(kWildcards); wildcard != std::string_view::npos)
    text = text.substr(0, text.rfind('/', wildcard) + 1);
  while (text.ends_with('/')) text.remove_suffix(1);
  return text;
}

void add_named_uri(std::string_view scheme, std::string_view rest, NamedLocations& locations) {
  if (const std::string_view location = take_location(rest); !location.empty()) {
    locations.uris.insert(std::string(scheme).append(location));
  } else if (!rest.empty() && !kLocationDelimiters.contains(rest.front())) {
    locations.has_unknown_bucket = true;
  }
}

bool is_data_path(std::string_view path) {
  constexpr std::array kSystemDirectories{"/bin",  "/dev", "/etc",  "/kfp-workspace", "/lib", "/lib64",
                                          "/proc", "/run", "/sbin", "/sys",           "/usr"};
  constexpr std::array kSharedDirectories{"", "/gcs", "/home", "/s3", "/tmp", "/var", "/var/tmp"};
  return !std::ranges::contains(kSharedDirectories, path) && !path.starts_with("//") &&
         std::ranges::none_of(kSystemDirectories,
                              [&](const char* system) { return is_inside(path, system); });
}

void add_parameter_locations(const std::string& name, const Json& value, const Settings& settings,
                             NamedLocations& locations) {
  if (value.is_structured()) {
    for (const auto& [key, inner] : value.items()) add_parameter_locations(key, inner, settings, locations);
  }
  if (!value.is_string()) return;
  const auto& text = value.get_ref<const std::string&>();
  add_named_locations(text, locations);
  // A value may be one path with spaces in it.
  if (text.starts_with('/') && text.contains(' ') && is_data_path(text) && exists(text))
    locations.paths.insert(text);
  const bool is_bare_name = !text.empty() && text.find_first_of(":/ \n") == std::string::npos;
  if (is_bare_name && (lowercase(name).contains("bucket") || settings.buckets.contains("gs://" + text)))
    locations.uris.insert((lowercase(name).contains("s3") ? "s3://" : "gs://") + text);
}

}  // namespace

void add_named_locations(std::string_view text, NamedLocations& locations) {
  for (size_t index = text.find('/'); index != std::string_view::npos; index = text.find('/', index + 1)) {
    if (index > 0 && !kLocationDelimiters.contains(text[index - 1])) continue;
    std::string_view rest = text.substr(index);
    if (consume(rest, "//")) {
      for (const std::string_view scheme : {"gs://", "s3://", "minio://", "r2://"}) {
        if (text.substr(0, index + 2).ends_with(scheme)) add_named_uri(scheme, rest, locations);
      }
      if (!text.substr(0, index).ends_with("file:")) continue;
    }
    for (const auto& [mount_point, scheme] : kBucketMountPoints) {
      if (!consume(rest, mount_point)) continue;
      add_named_uri(scheme, rest, locations);
      rest = "";
    }
    if (const std::string_view path = take_location(rest); is_data_path(path)) locations.paths.emplace(path);
  }
}

NamedLocations find_named_locations(const plan::Job& job, const Settings& settings) {
  NamedLocations locations;
  for (const plan::Job& process : job.processes()) {
    for (const auto& word : plan::known_words(process)) add_named_locations(word, locations);
  }
  // A custom job's parameters also name its root, and its processes' words hold the rest.
  for (const auto& [name, port] : job.component().inputs) {
    const plan::Value value = plan::value_named(job.inputs, name);
    if (value && !plan::is_unknown(value) && !port.is_artifact() && job.members.empty() &&
        !job.member.program)
      add_parameter_locations(name, *value, settings, locations);
  }
  for (const auto& [name, source] : settings.variables) {
    if (!name.ends_with("PATH") || name == "PYTHONPATH")
      add_parameter_locations(name, source.read().value_or(""), settings, locations);
  }
  std::erase_if(locations.paths, [&](const auto& path) { return is_inside(path, job.run->workspace); });
  if (!locations.uris.empty()) locations.has_unknown_bucket = false;
  return locations;
}

}  // namespace cogway::targets
