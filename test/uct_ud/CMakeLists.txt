# The behavioural suite. Its tests end in /sim, /udp or /verbs; see support/fixtures.h.
file(GLOB api CONFIGURE_DEPENDS api/*_test.cc)
add_library(behaviour_suite OBJECT ${api})
target_link_libraries(behaviour_suite PUBLIC uct_ud_rig)
uctud_build_as_one(behaviour_suite)
target_compile_options(behaviour_suite PRIVATE -O0)
target_precompile_headers(behaviour_suite REUSE_FROM gtest_runner)

# Long simulations, which run beside the others. None has a thread to show to TSan.
set(long Huge.*:Sharing.*:HandshakeSchedules.*:Overload.*)
file(GLOB simulated CONFIGURE_DEPENDS channel/*_test.cc endpoint/*_test.cc ../sim/*_test.cc)
uctud_add_gtest(core_test SOURCES ${simulated} LIBRARIES behaviour_suite uct_ud_sim_traffic
    ARGS --gtest_filter=-*/udp:*/verbs:${long})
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
