cmake_minimum_required(VERSION 4.4)
project(cogway VERSION 0.2.0 LANGUAGES NONE)

include(cmake/completions.cmake)
include(cmake/wheel.cmake)
# `make wheel` packs the program that cmake/portable.cmake linked.
if(COGWAY_BUILT_PROGRAM)
  fill_wheel(${COGWAY_BUILT_PROGRAM} ${PROJECT_SOURCE_DIR}/.toolchain/portable)
  return()
endif()

include(cmake/prerequisites.cmake)
require_prerequisites()
enable_language(CXX)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Cogway needs GCC 16, but ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}. "
          "Delete ${PROJECT_BINARY_DIR}, or set CMAKE_CXX_COMPILER.")
endif()
include(cmake/build_speed.cmake)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(COGWAY_SANITIZE "" CACHE STRING "The value of -fsanitize, such as address,undefined or thread")
option(COGWAY_FUZZ "Build the libFuzzer targets instead of the program" OFF)

find_package(PkgConfig REQUIRED)
pkg_check_modules(libraries REQUIRED IMPORTED_TARGET libarchive libcurl libseccomp libsodium libxxhash nlohmann_json
                  openssl sqlite3 yaml-0.1)
find_package(CLI11 REQUIRED)
find_package(Boost 1.81 CONFIG REQUIRED)
find_package(Threads REQUIRED)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
# Systems have an older C++ runtime than the compiler's.
add_link_options(-static-libstdc++ -static-libgcc)

include(cmake/remote_launcher.cmake)

if(COGWAY_SANITIZE)
  add_compile_options(-fsanitize=${COGWAY_SANITIZE} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${COGWAY_SANITIZE})
endif()

if(COGWAY_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
  file(GLOB_RECURSE readers CONFIGURE_DEPENDS src/base/*.cpp src/plan/*.cpp src/formats/*.cpp src/engine/*.cpp
       src/launcher/words.cpp)
  list(FILTER readers EXCLUDE REGEX "/embedded\\.cpp$")
  add_library(cogway_readers STATIC ${readers})
  target_include_directories(cogway_readers PUBLIC src)
  target_link_libraries(cogway_readers PUBLIC PkgConfig::libraries)
  foreach(subject pipeline expression values)
    add_executable(fuzz_${subject} tests/fuzz/${subject}.cpp)
    target_link_libraries(fuzz_${subject} PRIVATE cogway_readers -fsanitize=fuzzer)
  endforeach()
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(embedded|main)\\.cpp$")
if(COGWAY_SANITIZE)
  add_library(cogway_core STATIC ${sources})
else()
  list(REMOVE_ITEM sources ${launcher_sources})
  add_library(cogway_core STATIC ${sources})
  target_link_libraries(cogway_core PUBLIC cogway_launcher)
endif()
target_include_directories(cogway_core PUBLIC src)
target_link_libraries(cogway_core PUBLIC PkgConfig::libraries CLI11::CLI11 Boost::headers Threads::Threads)
speed_up_compilation(cogway_core)

file(GLOB_RECURSE page_sources CONFIGURE_DEPENDS web/src/*)
set(page ${PROJECT_BINARY_DIR}/page/main.js ${PROJECT_BINARY_DIR}/page/main.css)
cmake_path(GET NODE_PROGRAM PARENT_PATH node_directory)
set(with_node ${CMAKE_COMMAND} -E env --modify PATH=path_list_prepend:${node_directory})
add_custom_command(OUTPUT ${page}
  COMMAND ${with_node} npm run --silent build -- --outdir=${PROJECT_BINARY_DIR}/page
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/web
  DEPENDS ${page_sources} web/package.json web/package-lock.json
  COMMENT "Bundling the page")
add_custom_target(page DEPENDS ${page})

file(GLOB_RECURSE example_files CONFIGURE_DEPENDS examples/*)
list(FILTER example_files EXCLUDE REGEX "/(__pycache__|\\.venv)/")
# A run inside the checkout fills the folder that stands for its bucket.
list(FILTER example_files EXCLUDE REGEX "/examples/[^/]+/bucket/[^.]")
set(examples ${PROJECT_BINARY_DIR}/examples.tar)
add_custom_command(OUTPUT ${examples}
  COMMAND ${CMAKE_COMMAND} -E tar cf ${examples} --mtime=2020-01-01 -- ${example_files}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/examples
  DEPENDS ${example_files}
  COMMENT "Packing the examples")
add_custom_target(examples DEPENDS ${examples})

# Apart from the rest, which then need not wait for what it holds.
file(GLOB texts CONFIGURE_DEPENDS python/*.py share/*.yaml share/completion/*)
set(programs container_init remote_launcher pod_boot)
list(TRANSFORM programs PREPEND ${PROJECT_BINARY_DIR}/ OUTPUT_VARIABLE program_files)
add_library(cogway_embedded STATIC src/base/embedded.cpp)
target_include_directories(cogway_embedded PRIVATE src)
target_compile_definitions(cogway_embedded PRIVATE SOURCE_FOLDER="${PROJECT_SOURCE_DIR}"
                           BUILD_FOLDER="${PROJECT_BINARY_DIR}" VERSION="${PROJECT_VERSION}")
set_source_files_properties(src/base/embedded.cpp PROPERTIES OBJECT_DEPENDS "${texts};${page};${examples};${program_files}")
# ccache does not see the files that the assembler includes.
set_target_properties(cogway_embedded PROPERTIES CXX_COMPILER_LAUNCHER "")
add_dependencies(cogway_embedded ${programs} page examples)
target_link_libraries(cogway_core INTERFACE cogway_embedded)

add_library(cogway_main OBJECT src/cli/main.cpp)
target_link_libraries(cogway_main PUBLIC cogway_core)
add_executable(cogway)
target_link_libraries(cogway PRIVATE cogway_main)
# A fifth of a short step's cost in Cogway is allocation. The sanitizers bring their own allocator.
set(mimalloc_link_flags -Wl,--push-state,--no-as-needed mimalloc -Wl,--pop-state)
if(COGWAY_SANITIZE)
  target_sources(cogway PRIVATE tests/sanitizer_options.cpp)
  target_compile_definitions(cogway PRIVATE REPORT_PATH="${PROJECT_BINARY_DIR}/sanitizer-report")
else()
  target_link_libraries(cogway PRIVATE ${mimalloc_link_flags})
endif()

if(SKBUILD)
  execute_process(COMMAND ${with_node} ${PROJECT_SOURCE_DIR}/scripts/setup page COMMAND_ERROR_IS_FATAL ANY)
  fill_wheel($<TARGET_FILE:cogway>)
  return()
endif()
include(cmake/deb.cmake)
include(cmake/portable.cmake)

# Only so that the linter knows how to read them.
file(GLOB fuzz_sources tests/fuzz/*.cpp)
add_library(cogway_fuzz_sources OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
target_link_libraries(cogway_fuzz_sources PRIVATE cogway_core)

find_package(GTest)
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS tests/unit/*.cpp)
if(GTest_FOUND AND test_sources)
  add_executable(cogway_tests EXCLUDE_FROM_ALL ${test_sources})
  target_include_directories(cogway_tests PRIVATE tests/unit)
  target_link_libraries(cogway_tests PRIVATE cogway_core GTest::gtest_main)
  speed_up_compilation(cogway_tests <gtest/gtest.h>)
endif()
