#include "launcher/request.hpp"

#include <unistd.h>

#include <cereal/archives/binary.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>

#define ARCHIVE_FIELD(field) archive(value.field);
// As JSON for clusters, which fill in words late, and as plain bytes for a launcher on this machine.
#define FIELDS(Type, ...)                                                 \
  NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Type, __VA_ARGS__)                   \
  template <typename Archive>                                             \
  void serialize(Archive& archive, Type& value) {                         \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(ARCHIVE_FIELD, __VA_ARGS__)) \
  }

namespace cereal {

// Json converts from anything, so these must be told apart by its exact type.
template <std::same_as<cogway::Json> Json>
void save(BinaryOutputArchive& archive, const Json& json) {
  archive(cogway::Json::to_msgpack(json));
}

template <std::same_as<cogway::Json> Json>
void load(BinaryInputArchive& archive, Json& json) {
  std::vector<uint8_t> bytes;
  archive(bytes);
  json = cogway::Json::from_msgpack(bytes);
}

}  // namespace cereal

namespace cogway::observation {

template <typename Archive>
void serialize(Archive& archive, Scope& scope) {
  archive(scope.mounts, scope.ignored_paths, scope.input_paths, scope.working_directory,
          scope.state_directory, scope.is_container);
}

}  // namespace cogway::observation

namespace cogway::launcher {

template <typename Archive>
void serialize(Archive& archive, Traces& traces) {
  archive(traces.attempt, traces.folders, traces.remove_containers, traces.mount_points);
}

FIELDS(Output, name, type, path, artifact_type, metadata, fixed_path, found_at, is_optional)
FIELDS(Mount, source, target, is_read_only)
FIELDS(Cover, source, view, is_folder)
FIELDS(Guard, covers, writable, changes_folder)
FIELDS(Process, name, role, argv, environment, working_folder, guard, mounts, container_orders,
       may_start_warm)
FIELDS(Download, uri, remote, signature, path)
FIELDS(Copy, from, to, keeps_links)
FIELDS(BucketMount, uri, remote, mount_point, cache, options)
FIELDS(Staging, private_folders, folders, downloads, copies, files, links, executables, buckets)
FIELDS(Publication, uri, remote, downloads, may_hold_leftovers)
FIELDS(Observation, scopes, named_paths, checkpoint_directory, report_directory, mentions_sudo)
FIELDS(Request, record_path, log_path, metrics_path, watched_folders, traces, scratch_folders, staging,
       processes, tool_environment, stop_marker, secrets, restart_codes, time_limit, run_deadline, grace,
       producer, output_folder, output_uri, executor_output_path, uri_prefix, outputs, publication,
       lasting_folders, observation)

namespace {

bool receive_exactly(int socket, void* buffer, size_t size) {
  for (auto* next = static_cast<char*>(buffer); size > 0;) {
    const ssize_t count = read(socket, next, size);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    next += count;
    size -= static_cast<size_t>(count);
  }
  return true;
}

}  // namespace

const Mount* innermost_mount(const std::vector<Mount>& mounts, const std::string& path) {
  const Mount* innermost = nullptr;
  for (const auto& mount : mounts) {
    if (is_inside(path, mount.target) && (innermost == nullptr || mount.target >= innermost->target))
      innermost = &mount;
  }
  return innermost;
}

Json json_of(const Request& request) {
  return request;
}

Request request_from(const Json& json) {
  return json.get<Request>();
}

std::string encode(const Request& request) {
  std::ostringstream bytes;
  cereal::BinaryOutputArchive{bytes}(request);
  return std::move(bytes).str();
}

Request decode_request(std::string_view bytes) {
  std::istringstream stream{std::string(bytes)};
  Request request;
  cereal::BinaryInputArchive{stream}(request);
  return request;
}

bool send_message(int socket, std::string_view message) {
  const uint64_t size = message.size();
  std::string framed(reinterpret_cast<const char*>(&size), sizeof size);
  return write_all(socket, framed.append(message));
}

std::optional<std::string> receive_message(int socket) {
  uint64_t size = 0;
  if (!receive_exactly(socket, &size, sizeof size)) return std::nullopt;
  std::string message(size, '\0');
  if (!receive_exactly(socket, message.data(), size)) return std::nullopt;
  return message;
}

}  // namespace cogway::launcher
