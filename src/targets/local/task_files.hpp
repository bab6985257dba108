#pragma once

#include "targets/local/view.hpp"

namespace cogway::targets::local {

// The directory in which the files of one process of the attempt outlive it; see store/retained_files.hpp.
std::string get_retained_directory(const Draft& draft, const plan::Job& job);
// Has the launcher create that directory, and prune it when the attempt ends.
std::string stage_retained_directory(Draft& draft, const plan::Job& job);

// Makes a SkyPilot task write its home, and the copies that `view` gets from here on, to that directory.
// They are there from the start, so they survive the launcher too.
void retain_task_files(Draft& draft, const plan::Job& job, bool is_container, View& view,
                       launcher::Process& process);

}  // namespace cogway::targets::local
