#pragma once

// How the launcher and the first process of a step's container talk. The engine stores a container's
// arguments and variables, so all goes through standard input instead: fields, each a tag, text and a NUL,
// then one more NUL. After that come single-byte orders. The input's end kills the step.
namespace cogway::container_init {

enum Tag : char {
  kArgument = 'A',
  kVariable = 'V',       // NAME=VALUE.
  kUser = 'U',           // Runs the command: NAME or ID, then optionally :GROUP. Without one, root.
  kWorkingFolder = 'W',  // Made if need be.
  kOutput = 'O',         // Copied, once the command has succeeded, to the destination in the same position.
  kDestination = 'D',
  kOwnedFolder = 'F',    // Given to the owner in the end.
  kOwner = 'N',          // UID:GID.
  kHostNetwork = 'H',    // The name of the host's network namespace.
  kHostVariable = 'I',   // Holds only if the engine's own settings have left the container in that.
  kStopMarker = 'S',     // A file to create if the engine stops the container.
  kObservedScope = 'B',  // JSON of an observation::Scope. Without it, file accesses are not recorded.
  kAccessReport = 'R',   // The file that gets them.
};

constexpr char kTerminate = 'T';
constexpr char kKill = 'K';
constexpr const char* kPath = "/.cogway-init";

}  // namespace cogway::container_init
