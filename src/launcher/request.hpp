#pragma once

#include <string>
#include <vector>

#include "base/process.hpp"
#include "base/units.hpp"
#include "observation/path_map.hpp"
#include "plan/program.hpp"
#include "plan/value.hpp"

namespace cogway::launcher {

// The variable by which an attempt's processes can be recognised.
constexpr const char* kAttemptVariable = "COGWAY_ATTEMPT_ID";

struct Output {
  std::string name;
  plan::Type type = plan::Type::Any;
  std::string path;
  std::string artifact_type;
  Json metadata;
  // For an output at a path of the program's choosing: that path, and where it is on this machine.
  std::string fixed_path;
  std::string found_at;
  bool is_optional = false;
};

// The step sees `source` at `target`.
struct Mount {
  std::string source;
  std::string target;
  bool is_read_only = false;
};

// A process sees `source` at `view`, and may change it for itself only.
struct Cover {
  std::string source;
  std::string view;
  bool is_folder = true;
};

struct Guard {
  std::vector<Cover> covers;
  Strings writable;            // Folders within those that it really writes.
  std::string changes_folder;  // Takes its changes.
};

struct Process {
  std::string name;  // Goes before its lines in the log, unless it is empty.
  plan::Role role = plan::Role::Main;
  Strings argv;
  Environment environment;
  std::string working_folder;
  Guard guard;
  std::vector<Mount> mounts;
  // For a container, argv starts its engine's client, and these go to its init.
  std::string container_orders;
  // Its argv is the SDK's own wrapper of a Python component, and nothing else must happen before that runs.
  bool may_start_warm = false;

  bool is_container() const { return !container_orders.empty(); }
};

// What must be cleared away after an attempt, by its launcher or by whoever finds it lost.
struct Traces {
  std::string attempt;
  Strings folders;
  std::vector<Strings> remove_containers;  // Commands.
  Strings mount_points;
};

struct Download {
  std::string uri;
  std::string remote;
  std::string signature;  // Without one, the path is the attempt's own, and gets whatever is there.
  std::string path;
};

struct Copy {
  std::string from;
  std::string to;
  bool keeps_links = false;
};

struct BucketMount {
  std::string uri;
  std::string remote;
  std::string mount_point;
  std::string cache;  // Holds what has been written until it is uploaded.
  Strings options;
};

// What is set up before the first process starts, in this order.
struct Staging {
  Strings private_folders;
  Strings folders;
  std::vector<Download> downloads;
  std::vector<Copy> copies;
  std::map<std::string, std::string> files;  // Content by path.
  std::map<std::string, std::string> links;  // Target by path.
  Strings executables;                       // A bucket forgets which files were.
  std::vector<BucketMount> buckets;
};

// The place in a bucket that takes the attempt's artifacts.
struct Publication {
  std::string uri;
  std::string remote;
  std::string downloads;  // If set, keeps the local copies for later steps.
  bool may_hold_leftovers = false;
};

// How the attempt's file accesses are recorded.
struct Observation {
  std::vector<observation::Scope> scopes;  // One for each process, or none if they are not recorded.
  Strings named_paths;                     // As the processes see them. They stand in for missed accesses.
  std::string checkpoint_directory;
  std::string report_directory;  // Shared with the containers' inits.
  bool mentions_sudo = false;
};

// All that a launcher needs to run one attempt.
struct Request {
  std::string record_path;
  std::string log_path;
  std::string metrics_path;
  Strings watched_folders;  // Where it may write TensorBoard's event files.
  Traces traces;
  Strings scratch_folders;  // The launcher's own: emptied after each attempt.
  Staging staging;

  std::vector<Process> processes;  // The first gives the outputs.
  Environment tool_environment;    // For rclone.
  std::string stop_marker;         // Appears if a container's engine has stopped it.
  Strings secrets;
  std::vector<int> restart_codes;
  Millis time_limit = 0;
  Millis run_deadline = 0;
  Millis grace = 0;

  std::string producer;
  std::string output_folder;
  std::string output_uri;  // What the step knows that folder as, if it is or stands for a place in a bucket.
  std::string executor_output_path;
  std::string uri_prefix;
  std::vector<Output> outputs;
  Publication publication;
  // If there are any, all other paths end with the attempt, as in a pod.
  Strings lasting_folders;
  Observation observation;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Traces, attempt, folders, remove_containers, mount_points)

// The mount that shows a path; null if none does.
const Mount* innermost_mount(const std::vector<Mount>& mounts, const std::string& path);

Json json_of(const Request& request);
Request request_from(const Json& json);
std::string encode(const Request& request);
Request decode_request(std::string_view bytes);

// Messages between Cogway and a launcher, each with its length before it.
[[nodiscard]] bool send_message(int socket, std::string_view message);
std::optional<std::string> receive_message(int socket);

}  // namespace cogway::launcher
