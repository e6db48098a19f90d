# Tests of the whole library, each in the folder of the layer that it is about. Those of the first
# list end in /sim, /udp or /verbs; see support/fixtures.h.
file(GLOB on_every_datapath CONFIGURE_DEPENDS api/*_test.cc ops/*_test.cc port/*_test.cc)
file(GLOB simulated CONFIGURE_DEPENDS channel/*_test.cc endpoint/*_test.cc memory/*_test.cc
     wire/*_test.cc ../sim/*_test.cc)

add_library(behaviour_suite OBJECT ${on_every_datapath})
target_link_libraries(behaviour_suite PUBLIC uct_ud_rig)
uctud_build_as_one(behaviour_suite)
target_compile_options(behaviour_suite PRIVATE -O0)
target_precompile_headers(behaviour_suite REUSE_FROM gtest_runner)

# Long simulations, which run beside the others. None has a thread to show to TSan.
set(long Huge.*:Sharing.*:HandshakeSchedules.*:Overload.*)
uctud_add_gtest(behaviour_test SOURCES ${simulated} LIBRARIES behaviour_suite uct_ud_sim_traffic
    ARGS --gtest_filter=-*/udp:*/verbs:${long})
uctud_add_test(behaviour_test_long COMMAND behaviour_test --gtest_filter=${long}-*/udp:*/verbs)
uctud_add_test(behaviour_test_udp COMMAND behaviour_test --gtest_filter=*/udp LABELS plain threads)
uctud_add_test(behaviour_test_verbs COMMAND behaviour_test --gtest_filter=*/verbs LABELS verbs
               ENVIRONMENT TEST_REQUIRE_VERBS=1)

uctud_add_gtest(behaviour_test_shmverbs LIBRARIES behaviour_suite shmverbs_linked
                ARGS --gtest_filter=*/verbs
                ENVIRONMENT TEST_VERBS_DEVICE=shm0 TEST_VERBS_PEER_DEVICE=shm0)
foreach(profile infiniband efa roce no_inline minimal)
    uctud_add_test(behaviour_test_shmverbs_${profile}
                   COMMAND behaviour_test_shmverbs --gtest_filter=*/verbs
                   ENVIRONMENT TEST_VERBS_DEVICE=shm0 SHMVERBS_PROFILE=${profile} SHMVERBS_ABORT=1)
endforeach()
