find_package(GTest REQUIRED)

# Compiling the tests takes far longer than running them, hence -O0, one precompiled header, and
# one unit for each program.
add_library(gtest_runner OBJECT main.cc)
target_include_directories(gtest_runner PUBLIC . uct_ud)
target_link_libraries(gtest_runner PUBLIC GTest::gtest)
target_compile_options(gtest_runner PRIVATE -O0)
target_precompile_headers(gtest_runner PRIVATE <gtest/gtest.h> <algorithm> <chrono> <functional>
                          <map> <optional> <random> <span> <thread> <variant>)

# uctud_add_gtest(NAME SOURCES file... [LIBRARIES target...] [ARGS word...] [OPTIMIZED]
#                 [any option of uctud_add_test but COMMAND])
# One program and one CTest entry. OPTIMIZED keeps the build's optimisation level.
function(uctud_add_gtest name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "OPTIMIZED;SERIAL" TIMEOUT
                          "SOURCES;LIBRARIES;ARGS;LABELS;DEPENDS;ENVIRONMENT")
    add_executable(${name} ${arg_SOURCES})
    target_link_libraries(${name} PRIVATE gtest_runner ${arg_LIBRARIES})
    uctud_build_as_one(${name})
    if(NOT arg_OPTIMIZED)
        target_compile_options(${name} PRIVATE -O0)
        target_precompile_headers(${name} REUSE_FROM gtest_runner)
    endif()
    if(arg_DEPENDS)
        add_dependencies(${name} ${arg_DEPENDS})
    endif()
    if(arg_SERIAL)
        set(serial SERIAL)
    endif()
    uctud_add_test(${name} COMMAND ${name} ${arg_ARGS} ${serial} TIMEOUT ${arg_TIMEOUT}
                   LABELS ${arg_LABELS} DEPENDS ${arg_DEPENDS} ENVIRONMENT ${arg_ENVIRONMENT})
endfunction()
