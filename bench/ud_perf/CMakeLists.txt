find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

set(measured connects.cc flow.cc ping_pong.cc receiver.cc requests.cc sender.cc streams.cc)
set(other control.cc cpu.cc failure.cc main.cc mesh.cc node.cc plan.cc session.cc stopwatch.cc)
# Nothing in these is timed, and their headers take long to optimise.
set(text messages.cc options.cc report.cc)
set_source_files_properties(${text} PROPERTIES COMPILE_OPTIONS -O0 SKIP_UNITY_BUILD_INCLUSION ON)

add_library(ud_perf_objects OBJECT ${measured} ${other} ${text})
uctud_build_as_one(ud_perf_objects)
target_include_directories(ud_perf_objects PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(ud_perf_objects PRIVATE UD_PERF_VERSION="${PROJECT_VERSION}")
target_compile_options(ud_perf_objects PRIVATE -fno-plt)
target_link_libraries(ud_perf_objects PUBLIC uct_ud::uct_ud fmt::fmt
                      PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

add_executable(ud_perf)
target_link_libraries(ud_perf PRIVATE ud_perf_objects)
