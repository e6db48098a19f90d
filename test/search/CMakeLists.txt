add_executable(ud_search main.cc schedule.cc)
target_link_libraries(ud_search PRIVATE uct_ud_model uct_ud_model_options)
uctud_build_as_one(ud_search)
target_compile_options(ud_search PRIVATE -O0 -fno-sanitize=all)

uctud_add_test(search COMMAND ud_search --departures 1)
