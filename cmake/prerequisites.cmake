# Selects the compiler and Node.js, and names all that the build lacks in one message, where find_package
# would stop at the first. It runs before the compiler is tried, since that may be missing too.

# A find_program validator for `required_major_version`.
function(validate_major_version result program)
  execute_process(COMMAND ${program} ${version_option} OUTPUT_VARIABLE version ERROR_QUIET)
  string(REGEX MATCH "[0-9]+" version "${version}")
  if(NOT version OR version LESS required_major_version)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

# Caches in `variable` the first program in ARGN that is recent enough, preferring those of scripts/toolchain.
function(find_tool variable version_option required_major_version)
  find_program(${variable} NAMES ${ARGN} HINTS ${PROJECT_SOURCE_DIR}/.toolchain/bin
               VALIDATOR validate_major_version)
endfunction()

# `probe` is a program or header of the package, and `module` its name for pkg-config, if any.
function(detect_package result probe module)
  if(probe MATCHES "\\.h(pp)?$")
    find_file(found ${probe} PATH_SUFFIXES ${CMAKE_HOST_SYSTEM_PROCESSOR}-linux-gnu NO_CACHE)
  else()
    find_program(found ${probe} NO_CACHE)
  endif()
  if(found AND probe STREQUAL "boost/version.hpp")
    file(STRINGS ${found} version REGEX "^#define BOOST_VERSION ")
    string(REGEX MATCH "[0-9]+" version "${version}")
    if(version LESS 108100)
      set(found FALSE)
    endif()
  elseif(NOT found AND module)
    execute_process(COMMAND pkg-config --exists ${module} RESULT_VARIABLE status)
    string(COMPARE EQUAL "${status}" 0 found)
  endif()
  set(${result} ${found} PARENT_SCOPE)
endfunction()

function(find_missing_packages result)
  file(STRINGS ${PROJECT_SOURCE_DIR}/packaging/build-packages.txt rows REGEX "^[^#]")
  foreach(row IN LISTS rows)
    string(REGEX MATCH "^([^ ]+) +([^ ]+) *(.*)$" row "${row}")
    set(package ${CMAKE_MATCH_1})
    detect_package(is_installed ${CMAKE_MATCH_2} "${CMAKE_MATCH_3}")
    if(NOT is_installed)
      list(APPEND missing_packages ${package})
    endif()
  endforeach()
  # Debian 12's default Boost is too old.
  cmake_host_system_information(RESULT release QUERY DISTRIB_VERSION_CODENAME)
  if(missing_packages AND release STREQUAL "bookworm")
    list(TRANSFORM missing_packages REPLACE "^libboost-dev$" libboost1.81-dev)
  endif()
  list(JOIN missing_packages " " missing_packages)
  set(${result} "${missing_packages}" PARENT_SCOPE)
endfunction()

function(require_prerequisites)
  # pip sets CXX to the compiler that built Python, which may be old or absent.
  string(REGEX MATCH "[^ ]+" environment_compiler "$ENV{CXX}")
  find_tool(CMAKE_CXX_COMPILER -dumpversion 16 ${environment_compiler} g++ g++-16 c++)
  find_tool(NODE_PROGRAM --version 26 node)
  if(NOT CMAKE_CXX_COMPILER)
    list(APPEND missing_tools "GCC 16")
  endif()
  if(NOT NODE_PROGRAM)
    list(APPEND missing_tools "Node.js 26")
  endif()
  if(missing_tools)
    list(JOIN missing_tools " and " missing_tools)
    string(APPEND problems "${missing_tools} must be on PATH. In a checkout, this installs them from conda-forge:\n"
           "  scripts/toolchain\n")
  endif()
  find_missing_packages(missing_packages)
  if(missing_packages)
    string(APPEND problems "System packages are missing. On Debian or Ubuntu, run:\n"
           "  sudo apt-get update && sudo apt-get install --no-install-recommends ${missing_packages}\n"
           "Elsewhere install their equivalents, with Boost 1.81 or later and the static forms of libc, "
           "libseccomp, libsodium, libxxhash and libyaml.\n")
  endif()
  if(problems)
    message(FATAL_ERROR "Cannot build Cogway on this machine.\n${problems}"
            "A wheel needs none of these: see docs/install.md.")
  endif()
endfunction()
