#include "launcher/host_identity.hpp"

#include <sys/utsname.h>

#include "base/files.hpp"

namespace cogway::launcher {

std::string get_host_name() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

const std::string& get_boot_id() {
  static const std::string id(trim(read_file_if_present("/proc/sys/kernel/random/boot_id").value_or("")));
  return id;
}

const std::string& get_pid_namespace() {
  std::error_code ignored;
  static const std::string name = fs::read_symlink("/proc/self/ns/pid", ignored);
  return name;
}

}  // namespace cogway::launcher
