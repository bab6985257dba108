#include "launcher/bucket_mounts.hpp"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "launcher/process_tree.hpp"
#include "storage/rclone.hpp"

namespace cogway::launcher {
namespace {

constexpr Millis kUploadInterval = 100;
constexpr Millis kReportInterval = 10'000;

std::string log_of(const BucketMount& bucket) {
  return bucket.cache + "/rclone.log";
}

// rclone keeps a note for each file in its cache, which says whether the bucket has it yet.
size_t count_unsent(const std::string& path) {
  if (!is_folder(path)) {
    // It rewrites a note in place, so one that cannot be read is about to change.
    const auto note = read_file_if_present(path);
    return note && member(Json::parse(*note, nullptr, false), "Dirty") != false ? 1 : 0;
  }
  size_t count = 0;
  for (const auto& name : list_folder(path)) count += count_unsent(path + "/" + name);
  return count;
}

// The kernel answers a stat from its cache, but always asks the server this.
bool is_served(const BucketMount& bucket) {
  struct statfs status{};
  return statfs(bucket.mount_point.c_str(), &status) == 0 || errno != ENOTCONN;
}

bool await_uploads(const BucketMount& bucket, Supervisor& supervisor, Log& log, Millis grace) {
  std::optional<Millis> give_up_at;
  Millis report_at = now() + kReportInterval / 10;
  while (const size_t unsent = count_unsent(bucket.cache + "/vfsMeta")) {
    const std::string complaints = join(last_lines(log_of(bucket), 3), "\n");
    if (supervisor.stop() && !give_up_at) give_up_at = now() + grace;
    if (!is_served(bucket) || supervisor.must_kill() || (give_up_at && now() >= *give_up_at) ||
        storage::is_refusal(complaints))
      return false;
    if (now() >= report_at) {
      log.say(
          std::format("uploading {} to {}{}", counted(unsent, "file"), bucket.uri,
                      contains(complaints, "failed to upload") ? ": " + storage::cause_in(complaints) : ""));
      report_at = now() + kReportInterval;
    }
    supervisor.pause(kUploadInterval);
  }
  return true;
}

// Its output goes to a file: the daemon inherits it, and would keep a pipe open for ever.
bool start_daemon(Spawn command, const std::string& log, Supervisor& supervisor) {
  const Fd output = open_file(log, O_WRONLY | O_CREAT | O_APPEND);
  command.program = find_program("rclone").value_or("rclone");
  command.output = command.errors = output.get();
  const pid_t child = spawn(command);
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    supervisor.pause(kUploadInterval);
    if (!supervisor.stop()) continue;
    kill(child, SIGKILL);
    wait_for_exit(child);
    throw Stopped();
  }
  return status == 0;
}

}  // namespace

void mount_buckets(const Request& request, Supervisor& supervisor) {
  if (request.staging.buckets.empty()) return;
  prctl(PR_SET_CHILD_SUBREAPER, 0);
  Environment environment = request.tool_environment;
  environment[kAttemptVariable] = request.traces.attempt;
  for (const auto& bucket : request.staging.buckets) {
    make_folders(bucket.mount_point);
    make_folders(bucket.cache);
    Strings command{"rclone",
                    "mount",
                    "--daemon",
                    "--vfs-cache-mode=writes",
                    "--vfs-write-back=1s",
                    "--vfs-cache-max-age=1m",
                    "--dir-cache-time=5s",
                    "--file-perms=0777",
                    "--s3-no-check-bucket",
                    "--cache-dir=" + bucket.cache,
                    "--log-file=" + log_of(bucket)};
    command.insert(command.end(), bucket.options.begin(), bucket.options.end());
    command.insert(command.end(), {"--", bucket.remote, bucket.mount_point});
    if (!start_daemon({.argv = command, .environment = environment, .folder = "/"}, log_of(bucket),
                      supervisor))
      bad_environment("cannot mount {}: {}", bucket.uri,
                      excerpt(join(last_lines(log_of(bucket), 3), " "), 400));
  }
}

std::string unmount_buckets(const Request& request, Supervisor& supervisor, Log& log) {
  if (request.staging.buckets.empty()) return "";
  std::string problem;
  Strings spent;
  for (const auto& bucket : request.staging.buckets) {
    if (await_uploads(bucket, supervisor, log, request.grace)) {
      spent.push_back(bucket.cache);
      // A script without `set -e` goes on, and succeeds, when its writes fail.
      if (!is_served(bucket)) problem = std::format("the mount of {} broke while it ran", bucket.uri);
    } else {
      problem = std::format("some of what it wrote has not reached {}, and is kept under {}/vfs", bucket.uri,
                            bucket.cache);
      log.say(problem + ". " + storage::cause_in(join(last_lines(log_of(bucket), 3), "\n")));
    }
    unmount(bucket.mount_point);
  }
  kill_marked_processes(std::format("{}={}", kAttemptVariable, request.traces.attempt));
  for (const auto& cache : spent) remove_tree(cache);
  return problem;
}

bool has_pending_uploads(const std::string& cache) {
  return count_unsent(cache + "/vfsMeta") > 0;
}

void unmount(const std::string& mount_point) {
  if (umount2(mount_point.c_str(), MNT_DETACH) != 0) {
    const auto helper =
        find_program("fusermount3") ? find_program("fusermount3") : find_program("fusermount");
    if (helper) run_program({*helper, "-uz", mount_point}, {});
  }
  rmdir(mount_point.c_str());
}

}  // namespace cogway::launcher
