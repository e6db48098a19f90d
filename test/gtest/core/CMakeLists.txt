# The behavioural suite. Its tests end in /sim, /udp or /verbs; see support/fixtures.h.
add_library(behaviour_suite OBJECT batch_test.cc callback_test.cc closing_test.cc
            connection_test.cc inspection_test.cc large_test.cc message_test.cc sleeping_test.cc)
target_link_libraries(behaviour_suite PUBLIC uct_ud_rig)
uctud_build_as_one(behaviour_suite)
target_compile_options(behaviour_suite PRIVATE -O0)
target_precompile_headers(behaviour_suite REUSE_FROM gtest_runner)

# Long simulations in one thread, which have nothing to show to TSan.
set(long Huge.*:Sharing.*:HandshakeSchedules.*:Overload.*)
uctud_add_gtest(core_test
    SOURCES bad_packet_test.cc failure_test.cc handshake_test.cc overload_test.cc ownership_test.cc
            congestion_test.cc extremes_test.cc corner_test.cc recovery_test.cc simulator_test.cc
    LIBRARIES behaviour_suite uct_ud_sim_traffic
    ARGS --gtest_filter=-*/udp:*/verbs:${long} LABELS plain threads)
uctud_add_test(core_test_long COMMAND core_test --gtest_filter=${long}-*/udp:*/verbs)
uctud_add_test(core_test_udp COMMAND core_test --gtest_filter=*/udp LABELS plain threads)
uctud_add_test(core_test_verbs COMMAND core_test --gtest_filter=*/verbs LABELS verbs
               ENVIRONMENT TEST_REQUIRE_VERBS=1)

uctud_add_gtest(core_test_shmverbs LIBRARIES behaviour_suite shmverbs_linked
                ARGS --gtest_filter=*/verbs ENVIRONMENT TEST_VERBS_DEVICE=shm0 TEST_VERBS_PEER_DEVICE=shm0)
foreach(profile infiniband efa roce no_inline minimal)
    uctud_add_test(core_test_shmverbs_${profile} COMMAND core_test_shmverbs --gtest_filter=*/verbs
                   ENVIRONMENT TEST_VERBS_DEVICE=shm0 SHMVERBS_PROFILE=${profile} SHMVERBS_ABORT=1)
endforeach()
