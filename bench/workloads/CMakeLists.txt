if(TARGET other_ucx::uct)
    set(ucx other_ucx)
elseif(TARGET ucx::uct)
    set(ucx ucx)
else()
    return()
endif()
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)

# UCX's verbs module needs the libibverbs that came with it.
find_library(ibverbs ibverbs HINTS ${UCTUD_OTHER_UCX_PREFIX}/lib NO_CACHE)

# Only bench/compare builds it.
add_executable(ud_workloads EXCLUDE_FROM_ALL main.cc)
target_include_directories(ud_workloads PRIVATE ../ud_perf)
target_include_directories(ud_workloads SYSTEM PRIVATE ${PROJECT_SOURCE_DIR}/test)
target_compile_options(ud_workloads PRIVATE -fno-plt)
target_link_libraries(ud_workloads PRIVATE uct_ud::uct_ud ${ucx}::uct ${ibverbs} CLI11::CLI11 fmt::fmt)
