# Needs no GoogleTest.
add_library(uct_ud_payload STATIC payload.cc)
target_include_directories(uct_ud_payload PUBLIC ..)
target_compile_options(uct_ud_payload PRIVATE -O2)

find_package(GTest REQUIRED)
add_library(uct_ud_rig STATIC fixtures.cc node.cc rig.cc stream.cc)
target_link_libraries(uct_ud_rig PUBLIC uct_ud_payload uct_ud_sim GTest::gtest)
uctud_build_as_one(uct_ud_rig)
target_compile_options(uct_ud_rig PRIVATE -O0)
target_precompile_headers(uct_ud_rig REUSE_FROM gtest_runner)
