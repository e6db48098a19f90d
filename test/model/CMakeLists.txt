find_package(CLI11 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)

add_library(uct_ud_model STATIC EXCLUDE_FROM_ALL actor.cc callbacks.cc calls.cc causes.cc ending.cc
            sends.cc service.cc verdict.cc)
target_include_directories(uct_ud_model PUBLIC ..)
target_link_libraries(uct_ud_model PUBLIC uct_ud_sim fmt::fmt)
uctud_build_as_one(uct_ud_model)
# Sanitizing the model would double the cost of a run and of its build, and check nothing that we
# ship. Its memory still comes from the sanitizer's allocator.
target_compile_options(uct_ud_model PRIVATE -O1 -fno-sanitize=all)

add_library(uct_ud_model_options STATIC EXCLUDE_FROM_ALL options.cc)
target_include_directories(uct_ud_model_options PUBLIC ..)
target_link_libraries(uct_ud_model_options PRIVATE CLI11::CLI11)
target_compile_options(uct_ud_model_options PRIVATE -O0 -fno-sanitize=all)
