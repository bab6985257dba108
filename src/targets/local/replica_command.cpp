#include "targets/local/replica_command.hpp"

#include "base/embedded.hpp"
#include "base/hash.hpp"
#include "launcher/replica_guard.hpp"

namespace cogway::targets::local {

std::vector<launcher::Mount> add_replica_guard(const store::Home& home, const plan::Job& job, bool has_peers,
                                               Strings& command) {
  if (job.program().server_port == 0 || job.rank != 0) return {};
  const std::string program =
      home.tools() + "/launcher-" + hash_of(embedded::remote_launcher()).substr(0, 16);
  if (!exists(program)) publish_file(program, embedded::remote_launcher(), 0755);
  const std::string directory = launcher::get_guard_directory(home.run(job.run->id));
  make_folders(directory);
  // A container's user creates the socket. The directories above are private.
  fs::permissions(directory, fs::perms::all);
  command.insert(command.begin(), {program, launcher::kReplicaGuardOption, directory,
                                   has_peers ? launcher::kServicePortOnly : launcher::kAllPorts});
  return {{program, program, true}, {directory, directory}};
}

}  // namespace cogway::targets::local
