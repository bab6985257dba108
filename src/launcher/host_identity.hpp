#pragma once

#include <string>

namespace cogway::launcher {

std::string get_host_name();
// Differs between hosts, and between boots of one host.
const std::string& get_boot_id();
// A pid names the same process only where this and the boot id are equal.
const std::string& get_pid_namespace();

}  // namespace cogway::launcher
