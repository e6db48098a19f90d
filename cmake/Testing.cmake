# Registers tests with CTest. Labels say where a test runs:
#   plain    needs no RDMA device; runs in every build but TSan's (the default)
#   release  the same, but only in the release build: too slow or unfit for sanitizers
#   threads  runs under TSan; give it along with plain
#   verbs    needs a real device, named by TEST_VERBS_DEVICE and TEST_VERBS_PEER_DEVICE
# The target LABEL_tests builds what the tests with that label need.
if(UCTUD_BUILD_TESTS)
    enable_testing()
    foreach(label plain release threads verbs)
        add_custom_target(${label}_tests)
    endforeach()
endif()

# uctud_add_test(NAME COMMAND word... [LABELS label...] [DEPENDS target...]
#                [ENVIRONMENT name=value...] [TIMEOUT seconds] [SERIAL])
# Exit status 77 means skipped. SERIAL is for tests that need every core.
function(uctud_add_test name)
    if(NOT UCTUD_BUILD_TESTS)
        return()
    endif()
    cmake_parse_arguments(PARSE_ARGV 1 arg SERIAL TIMEOUT "COMMAND;LABELS;DEPENDS;ENVIRONMENT")
    if(NOT arg_LABELS)
        set(arg_LABELS plain)
    endif()
    if(NOT arg_TIMEOUT)
        set(arg_TIMEOUT 300)
    endif()
    list(GET arg_COMMAND 0 program)
    if(TARGET ${program})
        list(APPEND arg_DEPENDS ${program})
    endif()

    add_test(NAME ${name} COMMAND ${arg_COMMAND})
    set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" TIMEOUT ${arg_TIMEOUT}
                         ENVIRONMENT "${arg_ENVIRONMENT}" RUN_SERIAL ${arg_SERIAL})
    if(verbs IN_LIST arg_LABELS)
        # These run only where there is a device, so a suite that did nothing has failed.
        set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "PASSED  . 0 tests")
    else()
        set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77
                             SKIP_REGULAR_EXPRESSION "PASSED  . 0 tests..\\[  SKIPPED [^F]*$")
    endif()
    foreach(label IN LISTS arg_LABELS)
        foreach(dependency IN LISTS arg_DEPENDS)
            add_dependencies(${label}_tests ${dependency})
        endforeach()
    endforeach()
endfunction()
