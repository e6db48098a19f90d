cmake_minimum_required(VERSION 3.22)
project(uct_ud VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Reliable active messages over RDMA Unreliable Datagram")

option(UCTUD_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(UCTUD_BUILD_TOOLS "Build ud_perf and ud_info" ${PROJECT_IS_TOP_LEVEL})
option(UCTUD_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_options(-Wall -Wextra -Wconversion -Wno-missing-field-initializers
                    $<$<BOOL:${UCTUD_WERROR}>:-Werror>)

add_subdirectory(src)
