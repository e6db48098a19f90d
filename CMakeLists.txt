cmake_minimum_required(VERSION 3.22)
project(uct_ud VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Reliable active messages over RDMA Unreliable Datagram")

option(UCTUD_BUILD_TESTS "Build the tests and the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(UCTUD_BUILD_TOOLS "Build ud_perf and ud_info" ${PROJECT_IS_TOP_LEVEL})
option(UCTUD_BUILD_FABRIC "Build the libfabric provider if libfabric is found"
       ${PROJECT_IS_TOP_LEVEL})
option(UCTUD_INSTALL "Add install rules" ${PROJECT_IS_TOP_LEVEL})
option(UCTUD_LTO "Optimise the shared library at link time in Release builds" ON)
option(UCTUD_WERROR "Treat warnings as errors" OFF)
set(UCTUD_SANITIZE "" CACHE STRING "A value for -fsanitize, such as address,undefined")

if(UCTUD_BUILD_TESTS AND NOT UCTUD_BUILD_TOOLS)
    message(FATAL_ERROR "The tests run the tools: turn UCTUD_BUILD_TOOLS on or UCTUD_BUILD_TESTS off.")
endif()

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Subdirectories.cmake)
include(cmake/Testing.cmake)

add_subdirectory(src)
if(UCTUD_BUILD_FABRIC)
    uctud_add_subdirectories(src/fabric)
endif()
if(UCTUD_BUILD_TOOLS)
    uctud_add_subdirectories(tools bench)
endif()
if(UCTUD_BUILD_TESTS)
    uctud_add_subdirectories(test)
endif()
