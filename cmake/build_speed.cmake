# Most compile time goes to instantiating the same templates again, so sources are compiled in batches.
set(CMAKE_UNITY_BUILD_RELOCATABLE ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
option(COGWAY_UNITY_BUILD "Compile the sources of each directory in batches" ON)

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # base_dir lets checkouts share results. Precompiled headers need the sloppiness settings.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_DEPEND=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
      "CCACHE_COMPILERCHECK=%compiler% --version" ${CCACHE_PROGRAM})
endif()

# Gives `target` unity batches, and a precompiled header of the common headers and those in ARGN.
# A batch stays within one directory, so a new file does not invalidate the batches of the others.
function(speed_up_compilation target)
  target_precompile_headers(${target} PRIVATE <algorithm> <deque> <filesystem> <format> <functional> <list> <map>
                            <memory> <optional> <set> <unordered_set> <variant> <nlohmann/json.hpp> ${ARGN})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${COGWAY_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE relative_path)
    cmake_path(GET relative_path PARENT_PATH directory)
    string(MAKE_C_IDENTIFIER ${directory} directory)
    list(APPEND sources_in_${directory} ${source})
    list(LENGTH sources_in_${directory} source_count)
    math(EXPR batch_index "(${source_count} - 1) / 9")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${directory}_${batch_index})
  endforeach()
endfunction()
