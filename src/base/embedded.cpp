#include "base/embedded.hpp"

#define EMBED(name, path)                                                                          \
  asm(".pushsection .rodata\n" #name "_begin: .incbin \"" path "\"\n" #name "_end:\n.popsection"); \
  extern "C" const char name##_begin;                                                              \
  extern "C" const char name##_end;                                                                \
  std::string_view name() {                                                                        \
    return {&name##_begin, &name##_end};                                                           \
  }

namespace cogway::embedded {

std::string_view version() {
  return VERSION;
}

EMBED(compile_shim, SOURCE_FOLDER "/python/compile_pipeline.py")
EMBED(load_guard_shim, SOURCE_FOLDER "/python/cogway_load_guard.py")
EMBED(library_guard_shim, SOURCE_FOLDER "/python/cogway_library_guard.py")
EMBED(command_guard_shim, SOURCE_FOLDER "/python/cogway_command_guard.py")
EMBED(long_arguments_shim, SOURCE_FOLDER "/python/long_arguments.py")
EMBED(describe_shim, SOURCE_FOLDER "/python/describe_environment.py")
EMBED(warm_start_shim, SOURCE_FOLDER "/python/warm_start.py")
EMBED(vertex_shim, SOURCE_FOLDER "/python/redirect_google.py")
EMBED(settings_schema, SOURCE_FOLDER "/share/cogway.schema.yaml")
EMBED(bash_completion, SOURCE_FOLDER "/share/completion/cogway.bash")
EMBED(zsh_completion, SOURCE_FOLDER "/share/completion/cogway.zsh")
EMBED(fish_completion, SOURCE_FOLDER "/share/completion/cogway.fish")
EMBED(remote_launcher, BUILD_FOLDER "/remote_launcher")
EMBED(pod_boot, BUILD_FOLDER "/pod_boot")
EMBED(container_init, BUILD_FOLDER "/container_init")
EMBED(examples, BUILD_FOLDER "/examples.tar")
EMBED(page_script, BUILD_FOLDER "/page/main.js")
EMBED(page_style, BUILD_FOLDER "/page/main.css")

}  // namespace cogway::embedded
