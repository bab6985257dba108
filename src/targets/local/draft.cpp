#include "targets/local/draft.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "launcher/remote/order.hpp"

namespace cogway::targets::local {

const std::string& Draft::own_folder(bool in_memory) {
  std::string& folder = own_folders_.at(in_memory ? 1 : 0);
  if (folder.empty()) {
    folder = (in_memory ? "/dev/shm/cogway" : scratch.home) + "-" + attempt.token;
    request.staging.private_folders.push_back(folder);
    request.traces.folders.push_back(folder);
  }
  return folder;
}

std::string Draft::new_path(std::string_view kind) {
  return std::format("{}/{}-{}", own_folder(false), kind, paths_++);
}

std::string Draft::new_folder(std::string_view kind) {
  return request.staging.folders.emplace_back(new_path(kind));
}

std::string Draft::shared_folder(const std::string& name, bool in_memory) {
  std::string& folder = shared_folders_[name];
  if (folder.empty())
    request.staging.folders.push_back(folder = std::format("{}/shared-{}", own_folder(in_memory), paths_++));
  return folder;
}

std::string Draft::port_named(const std::string& name) {
  if (node) return launcher::late_word("port-" + name);
  // The socket stays open until the request is whole, so that no two names get one port.
  auto& [holder, port] = ports_[name];
  if (holder) return port;
  holder = Fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET};
  socklen_t size = sizeof address;
  auto* any = reinterpret_cast<sockaddr*>(&address);
  if (bind(holder.get(), any, size) != 0 || getsockname(holder.get(), any, &size) != 0)
    system_failure("find", "a free port");
  return port = std::to_string(ntohs(address.sin_port));
}

const Fetched& Draft::fetch(const std::string& uri) {
  if (const auto known = fetched_.find(uri); known != fetched_.end()) return known->second;
  const std::string remote = storage::require_remote(uri);
  const storage::Listing listing = storage::list_patiently(remote);
  const std::string path = storage::download_path(home.downloads(), uri, listing);
  request.tool_environment = storage::rclone_environment();
  if (listing.files > 0) request.staging.downloads.push_back({uri, remote, listing.signature, path});
  return fetched_[uri] = {path, listing};
}

std::string Draft::mount_bucket(const std::string& uri) {
  std::string& point = mount_points_[uri];
  if (!point.empty()) return point;
  require_fuse(uri);
  const std::string name = std::format("{}-{}-{}", attempt.token, node.value_or(0), mount_points_.size());
  // Apart from the run's folders, so that nothing which clears those can ever reach into a bucket.
  point = home.mount_points() + "/" + name;
  Strings options;
  // A container's other users, or its engine, need it. Only root may always ask for it.
  if (getuid() == 0 || contains(read_file_if_present("/etc/fuse.conf").value_or(""), "\nuser_allow_other"))
    options.emplace_back("--allow-other");
  request.tool_environment = storage::rclone_environment();
  request.staging.buckets.push_back(
      {uri, storage::require_remote(uri), point, home.uploads(job.run->id) + "/" + name, std::move(options)});
  request.traces.mount_points.push_back(point);
  return point;
}

}  // namespace cogway::targets::local
