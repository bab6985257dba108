#pragma once

#include <optional>
#include <string>

#include "store/home.hpp"

// A state directory may be on a file system that several hosts mount.
namespace cogway::store {

// Shared by the processes of one host, and exclusive between hosts: SQLite's WAL index is in shared memory.
// It must outlive every connection to the database.
class HostLock {
 public:
  // Throws if another host uses the state directory.
  explicit HostLock(const Home& home);
  HostLock(const HostLock&) = delete;
  HostLock& operator=(const HostLock&) = delete;
  ~HostLock();

 private:
  void claim_owner_file(const std::string& root);

  std::string lock_path_;
  std::string owner_path_;  // Set only on a file system whose locks other hosts do not see.
  Fd lock_;
};

// Records that this process's host drives the run. The caller holds the run's lock.
void record_driver_host(const Home& home, const std::string& run_id);
// The host name of the run's latest driver, if its pid is not valid in this process's pid namespace.
std::optional<std::string> find_remote_driver(const Home& home, const std::string& run_id);

}  // namespace cogway::store
