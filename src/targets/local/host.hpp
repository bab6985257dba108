#pragma once

#include <string>

#include "launcher/request.hpp"

// A step on the host: its variables, and the paths that it expects but the host lacks.
namespace cogway::targets::local {

// The short list of the caller's variables that steps get. Containers get fewer, since paths differ there.
const Environment& inherited_variables(bool in_container);

// Throws unless bubblewrap works here.
void require_bubblewrap(std::string_view for_path);
bool has_bubblewrap();

struct Sandbox {
  std::string backing;  // A folder of the attempt's, for what is written where the host has no folder.
  Strings outputs;      // Paths that the process writes, and that must not reach the host's own folders.
  bool protects_system = false;
};

// Turns a process into one that runs with its mounts in place, through bubblewrap. Returns where on
// this machine each of the outputs will be.
Strings wrap_in_mounts(launcher::Process& process, const Sandbox& sandbox, launcher::Staging& staging);

}  // namespace cogway::targets::local
