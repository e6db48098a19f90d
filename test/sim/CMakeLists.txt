add_library(uct_ud_sim STATIC device.cc host.cc leaf_spine.cc network.cc packet.cc)
target_include_directories(uct_ud_sim PUBLIC ..)
target_link_libraries(uct_ud_sim PUBLIC uct_ud_internal)
uctud_build_as_one(uct_ud_sim)
# Simulations spend most of their time here, so it is optimised, and not sanitized, in every
# build type. The device reads by memcmp and memmove, which the sanitizers check all the same.
target_compile_options(uct_ud_sim PRIVATE -O2 -fno-sanitize=all)
