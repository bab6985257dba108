#pragma once

#include <string_view>

// Files that are built into the program.
namespace cogway::embedded {

std::string_view version();
std::string_view compile_shim();
std::string_view load_guard_shim();
std::string_view library_guard_shim();
std::string_view command_guard_shim();
std::string_view describe_shim();
std::string_view long_arguments_shim();
std::string_view warm_start_shim();
std::string_view vertex_shim();
std::string_view settings_schema();
std::string_view bash_completion();
std::string_view zsh_completion();
std::string_view fish_completion();
std::string_view remote_launcher();
std::string_view pod_boot();
std::string_view container_init();
std::string_view page_script();
std::string_view page_style();
// A tar archive with a folder for each.
std::string_view examples();

}  // namespace cogway::embedded
