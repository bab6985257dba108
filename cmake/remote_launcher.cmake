# The programs that Cogway brings to a cluster or into a container. They run inside users' images, whatever libraries those
# have, so they are static and never instrumented. They are small, since each run uploads them.
file(GLOB_RECURSE launcher_sources CONFIGURE_DEPENDS src/launcher/*.cpp src/observation/*.cpp)
list(FILTER launcher_sources EXCLUDE REGEX "/main\\.cpp$")
foreach(name base/document base/error base/files base/format base/hash base/json base/process base/text base/units base/yaml_scalar
             plan/artifact plan/value storage/content storage/file_digests storage/rclone storage/sibling_files)
  list(APPEND launcher_sources ${PROJECT_SOURCE_DIR}/src/${name}.cpp)
endforeach()
add_library(cogway_launcher STATIC ${launcher_sources})
target_include_directories(cogway_launcher PUBLIC src)
target_compile_options(cogway_launcher PRIVATE -ffunction-sections -fdata-sections)
speed_up_compilation(cogway_launcher)

add_executable(remote_launcher src/launcher/remote/main.cpp)
target_link_libraries(remote_launcher PRIVATE cogway_launcher seccomp sodium xxhash yaml)
add_executable(container_init src/container_init/main.cpp)
target_link_libraries(container_init PRIVATE cogway_launcher seccomp sodium xxhash yaml)
add_executable(pod_boot src/pod_boot/main.cpp)
foreach(program container_init remote_launcher pod_boot)
  target_link_options(${program} PRIVATE -static -s -Wl,--gc-sections)
endforeach()
