if(NOT UCTUD_BUILD_TESTS)
    return()
endif()
find_package(benchmark REQUIRED)

add_executable(ud_micro send_poll.cc timers.cc window.cc)
uctud_build_as_one(ud_micro)
target_link_libraries(ud_micro PRIVATE uct_ud_internal benchmark::benchmark_main)

# Each case checks that it did its work. This runs them briefly, and asserts no timing.
uctud_add_test(ud_micro COMMAND ud_micro --benchmark_min_time=0.001 LABELS release)
set_tests_properties(ud_micro PROPERTIES FAIL_REGULAR_EXPRESSION "ERROR OCCURRED")
