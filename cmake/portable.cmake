# The wheel's program: the objects of `cogway`, linked again against the glibc 2.28 and the shared libraries that
# `scripts/setup wheel` installs. The link fails if any object needs a later glibc.
set(portable_prefix ${PROJECT_SOURCE_DIR}/.toolchain/portable)
set(sysroot ${portable_prefix}/x86_64-conda-linux-gnu/sysroot)

foreach(name archive bz2 lzma nettle seccomp sodium sqlite3 xxhash yaml z)
  list(APPEND static_libraries /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/lib${name}.a)
endforeach()
add_executable(cogway_portable EXCLUDE_FROM_ALL packaging/old_glibc.cpp $<TARGET_OBJECTS:cogway_main>)
add_dependencies(cogway_portable cogway_core cogway_embedded)
set(own_libraries $<TARGET_FILE:cogway_core> $<TARGET_FILE:cogway_launcher> $<TARGET_FILE:cogway_embedded>)
set_target_properties(cogway_portable PROPERTIES SKIP_BUILD_RPATH ON LINK_DEPENDS "${own_libraries}")
target_link_options(cogway_portable PRIVATE --sysroot=${sysroot} -B${sysroot}/usr/lib64 -pthread
                    LINKER:--exclude-libs,ALL "LINKER:-rpath-link,${sysroot}/lib64:${portable_prefix}/lib")
target_link_libraries(cogway_portable PRIVATE ${own_libraries} ${static_libraries} -L${portable_prefix}/lib
                      ${mimalloc_link_flags} curl ssl crypto zstd dl rt)
