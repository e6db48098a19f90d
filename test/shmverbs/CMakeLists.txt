find_package(Threads REQUIRED)

set(sources adapter config cq device domain lock lock_free notifier profile qp receive report
    routing send shared_file unsupported wire)
list(TRANSFORM sources REPLACE ".+" "src/\\0.cc")
# Its definitions disagree with the declarations that the others include.
set_source_files_properties(src/unsupported.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# For tests: linked in, with the build's sanitizers, and steered through shmverbs/control.h.
add_library(shmverbs_linked OBJECT EXCLUDE_FROM_ALL ${sources})
target_compile_definitions(shmverbs_linked PRIVATE SHMVERBS_PLAIN_LOCKS)
target_compile_options(shmverbs_linked PRIVATE -O0 $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
uctud_build_as_one(shmverbs_linked)
target_include_directories(shmverbs_linked INTERFACE ..)
target_link_libraries(shmverbs_linked PUBLIC Threads::Threads)

# For LD_PRELOAD: the same in every kind of build. libstdc++ is linked in and hidden, so that
# programs keep the one they were built for.
add_library(shmverbs MODULE ${sources} src/device_node.cc)
set(flags -O2 -fno-sanitize=all -fomit-frame-pointer -fno-plt -fno-semantic-interposition
    -ftls-model=initial-exec -fno-tree-vectorize $<$<CXX_COMPILER_ID:GNU>:-flto=auto>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    list(APPEND flags -mprfchw)
endif()
target_compile_options(shmverbs PRIVATE ${flags})
uctud_build_as_one(shmverbs)
target_link_options(shmverbs PRIVATE ${flags} -static-libstdc++ -static-libgcc
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map,-z,defs)
target_link_libraries(shmverbs PRIVATE Threads::Threads)

add_executable(rawbench programs/rawbench.cc)
target_compile_options(rawbench PRIVATE -O2)
target_link_libraries(rawbench PRIVATE ${UCTUD_IBVERBS} Threads::Threads)

add_executable(shmverbs_selftest programs/selftest.cc)
target_compile_options(shmverbs_selftest PRIVATE -O0)
target_link_libraries(shmverbs_selftest PRIVATE ${UCTUD_IBVERBS} Threads::Threads)
uctud_add_test(shmverbs_selftest COMMAND shmverbs_selftest LABELS release DEPENDS shmverbs
               ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:shmverbs>)
