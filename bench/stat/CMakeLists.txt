find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)

add_executable(ud_stat_cost main.cc)
add_dependencies(ud_stat_cost ud_stat)
target_compile_definitions(ud_stat_cost PRIVATE UD_STAT="$<TARGET_FILE:ud_stat>")
target_link_libraries(ud_stat_cost PRIVATE uct_ud::uct_ud CLI11::CLI11 fmt::fmt)
