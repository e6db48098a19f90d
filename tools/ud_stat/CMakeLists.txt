find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(ud_stat files.cc findings.cc hosts.cc json.cc live.cc loss.cc main.cc parse.cc survey.cc
               text.cc)
uctud_build_as_one(ud_stat)
target_compile_definitions(ud_stat PRIVATE UD_STAT_VERSION="${PROJECT_VERSION}")
target_include_directories(ud_stat PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(ud_stat PRIVATE uct_ud::uct_ud CLI11::CLI11 fmt::fmt
                      nlohmann_json::nlohmann_json)
