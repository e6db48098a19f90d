find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(ud_info json.cc main.cc survey.cc text.cc)
uctud_build_as_one(ud_info)
target_compile_definitions(ud_info PRIVATE UD_INFO_VERSION="${PROJECT_VERSION}")
# Nothing here is timed, and the headers take long to optimise.
target_compile_options(ud_info PRIVATE -O0)
target_link_libraries(ud_info PRIVATE uct_ud::uct_ud CLI11::CLI11 fmt::fmt
                      nlohmann_json::nlohmann_json)
