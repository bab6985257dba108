#pragma once

#include "base/files.hpp"

// The parent process of a replica, which keeps all but Cogway's server from connecting to it.
//
// A replica needs its host's network for outbound traffic, so a network namespace will not do. Instead,
// seccomp reports its calls of listen() and connect(). Each listening socket gets a random TCP MD5 key
// (RFC 2385), and the kernel then drops every segment that is not signed with it. The replica's own
// connections to those sockets get the key too. The server receives signed connections over a Unix socket
// in the state directory. The key never leaves the guard.
namespace cogway::launcher {

constexpr const char* kReplicaGuardOption = "--guard-replica";
constexpr const char* kAllPorts = "all-ports";
constexpr const char* kServicePortOnly = "service-port";

// `arguments` are the socket's directory, kAllPorts or kServicePortOnly, and the command. The service port
// is $COGWAY_PORT. Returns the command's exit status.
int run_replica_guard(const Strings& arguments);

// Where the guard of the run in `run_directory` has its socket.
inline std::string get_guard_directory(const std::string& run_directory) {
  return run_directory + "/replica";
}

// Returns a non-blocking TCP socket that is connecting to the replica; invalid if that does not listen.
Fd request_replica_connection(const std::string& guard_directory);

}  // namespace cogway::launcher
