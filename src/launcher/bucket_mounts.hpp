#pragma once

#include "launcher/supervisor.hpp"

// Buckets as live folders. rclone serves each from a process of its own, outside the step's tree.
namespace cogway::launcher {

// An order to stop throws Stopped.
void mount_buckets(const Request& request, Supervisor& supervisor);

// Waits until what was written has been uploaded, or after an order to stop for the grace period.
// Returns what went wrong, if anything did.
std::string unmount_buckets(const Request& request, Supervisor& supervisor, Log& log);

// Whether the cache directory of a mount has files that its bucket lacks.
bool has_pending_uploads(const std::string& cache);

// Never touches the bucket's content, whatever state the mount is in.
void unmount(const std::string& mount_point);

}  // namespace cogway::launcher
