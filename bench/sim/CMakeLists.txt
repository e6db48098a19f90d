# The simulated network belongs to the tests.
if(NOT UCTUD_BUILD_TESTS)
    return()
endif()
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)

# Shared with the tests, which run shorter forms.
add_library(uct_ud_sim_traffic STATIC traffic.cc)
target_include_directories(uct_ud_sim_traffic PUBLIC .)
target_link_libraries(uct_ud_sim_traffic PUBLIC uct_ud_sim)

add_executable(ud_sim experiments.cc fabric_plan.cc fabric_run.cc isolation.cc main.cc paths.cc
               rare_loss.cc scale.cc scoreboard.cc)
# CLI11 takes long to optimise, and nothing in main.cc is timed.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)
uctud_build_as_one(ud_sim)
target_link_libraries(ud_sim PRIVATE uct_ud_sim_traffic CLI11::CLI11 fmt::fmt)

foreach(experiment loss reorder long-path rare-loss incast share paths isolation memory idle
        connect)
    uctud_add_test(ud_sim_${experiment} COMMAND ud_sim --busy-machine ${experiment} LABELS release)
endforeach()
uctud_add_test(ud_sim_fabric COMMAND ud_sim fabric load=pair most=1.2 LABELS release)
