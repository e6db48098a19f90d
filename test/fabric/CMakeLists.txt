if(NOT TARGET uctud-fi)
    uctud_add_test(fabric_test COMMAND sh -c "echo no suitable libfabric was found && exit 77")
    return()
endif()

set(libraries $<TARGET_FILE_DIR:uctud-fi>)
set_source_files_properties(node.cc unload_test.cc PROPERTIES
                            COMPILE_DEFINITIONS PROVIDER_DIRECTORY="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
include_directories(SYSTEM ${UCTUD_LIBFABRIC_HEADERS})
# Or a dependency of libfabric takes over the signals, and the sanitizers' reports with them.
set(plain_crashes IPATH_NO_BACKTRACE=1 HFI_NO_BACKTRACE=1)

find_package(GTest REQUIRED)
add_library(fabric_node OBJECT EXCLUDE_FROM_ALL node.cc)
target_compile_options(fabric_node PRIVATE -O0)
target_precompile_headers(fabric_node REUSE_FROM gtest_runner)
target_link_libraries(fabric_node PUBLIC GTest::gtest ${UCTUD_LIBFABRIC})

uctud_add_gtest(fabric_test
    SOURCES atomics_test.cc completions_test.cc counters_test.cc failure_test.cc
            foreign_peer_test.cc host_and_port_test.cc matching_test.cc memory_test.cc
            messages_test.cc multi_receive_test.cc order_test.cc progress_test.cc rma_test.cc
            setup_test.cc
    LIBRARIES fabric_node uct_ud::uct_ud ${CMAKE_DL_LIBS}
    DEPENDS uctud-fi ENVIRONMENT ${plain_crashes})
target_include_directories(fabric_test PRIVATE ${PROJECT_SOURCE_DIR}/src
                           ${PROJECT_SOURCE_DIR}/test/uct_ud)
uctud_add_gtest(fabric_cards_test SOURCES cards_test.cc LIBRARIES fabric_node shmverbs_linked
                LABELS release DEPENDS uctud-fi ENVIRONMENT ${plain_crashes})
target_include_directories(fabric_cards_test PRIVATE ${PROJECT_SOURCE_DIR}/src
                           ${PROJECT_SOURCE_DIR}/test/uct_ud)
# The library, which the provider loads, is to find the fake verbs device in the program.
set_target_properties(fabric_cards_test PROPERTIES ENABLE_EXPORTS ON)
uctud_add_gtest(fabric_threads_test SOURCES threads_test.cc LIBRARIES fabric_node
                LABELS plain threads DEPENDS uctud-fi ENVIRONMENT ${plain_crashes})
uctud_add_gtest(fabric_unload_test SOURCES unload_test.cc
                LIBRARIES ${UCTUD_LIBFABRIC} ${CMAKE_DL_LIBS}
                DEPENDS uctud-fi ENVIRONMENT ${plain_crashes})

add_subdirectory(model)

# The program needs the fuzz preset. Elsewhere its source is only listed, for clang-tidy.
if(UCTUD_SANITIZE MATCHES fuzzer)
    add_executable(fuzz_envelopes fuzz_envelopes.cc)
    target_link_options(fuzz_envelopes PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzz_envelopes uctud-fi)
else()
    add_library(fuzz_envelopes OBJECT EXCLUDE_FROM_ALL fuzz_envelopes.cc)
endif()
target_include_directories(fuzz_envelopes PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(fuzz_envelopes PRIVATE fabric_node uct_ud::uct_ud)
target_compile_options(fuzz_envelopes PRIVATE -O0 -fno-sanitize=fuzzer-no-link)

set(transfers Messages.* Completions.* LeavingPeer.* Rma.* Atomics.* Counters.* MultiReceive.*
    Order.* Progress.* HostAndPort.* Discovery.*Rdma* Discovery.Names*)
list(JOIN transfers : transfers)
uctud_add_test(fabric_test_on_shmverbs COMMAND fabric_test --gtest_filter=${transfers}
    LABELS release DEPENDS uctud-fi shmverbs
    ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:shmverbs> TEST_VERBS_DEVICE=shm0 SHMVERBS_ABORT=1
                SHMVERBS_LOSS=0.01 SHMVERBS_DUP=0.01 SHMVERBS_REORDER=0.01)
uctud_add_test(fabric_test_with_late_dma
    COMMAND fabric_test --gtest_filter=Rma.*:PolledPair.*:LeavingPeer*:Order.*:Messages.A*
    LABELS release DEPENDS uctud-fi shmverbs
    ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:shmverbs> TEST_VERBS_DEVICE=shm0 SHMVERBS_ABORT=1
                SHMVERBS_LOSS=0.01 SHMVERBS_LATE_POLLS=3)

uctud_add_test(fabric_test_on_libfabric_2 LABELS release DEPENDS fabric_test uctud-fi
    COMMAND sh -c "prefix=$($0 --existing mpich) || exit 77
                   LD_PRELOAD=$prefix/lib/libfabric.so.1 $1 '--gtest_filter=Counters.*:RawKeys.*'"
            ${PROJECT_SOURCE_DIR}/scripts/conda-env $<TARGET_FILE:fabric_test>)

set(old_headers ${CMAKE_CURRENT_BINARY_DIR}/old_headers)
file(WRITE ${old_headers}/rdma/fabric.h "#define FI_MAJOR_VERSION 1\n#define FI_MINOR_VERSION 16\n")
# A script cannot define targets, so this passes only if the provider is left out.
uctud_add_test(fabric_is_skipped_on_old_libfabric LABELS release
    COMMAND ${CMAKE_COMMAND} -DUCTUD_LIBFABRIC_HEADERS=${old_headers} -DUCTUD_LIBFABRIC=fabric
            -P ${PROJECT_SOURCE_DIR}/src/fabric/CMakeLists.txt)

set(check_mpi ${PROJECT_SOURCE_DIR}/scripts/check-mpi --libraries ${libraries})
uctud_add_test(mpi_on_lossy_udp COMMAND ${check_mpi} udp LABELS release DEPENDS uctud-fi SERIAL)
uctud_add_test(mpi_on_shmverbs COMMAND ${check_mpi} shmverbs LABELS release
               DEPENDS uctud-fi shmverbs SERIAL)
uctud_add_test(mpich_and_open_mpi_5 COMMAND ${check_mpi} --conda LABELS release
               DEPENDS uctud-fi shmverbs SERIAL)
uctud_add_test(mpi_on_verbs COMMAND ${check_mpi} verbs LABELS verbs DEPENDS uctud-fi SERIAL)
