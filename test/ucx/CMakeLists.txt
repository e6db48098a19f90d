if(NOT TARGET uct_uctud)
    uctud_add_test(ucx_test COMMAND sh -c "echo no suitable UCX was found && exit 77")
    return()
endif()

# UCX's hooks on signals and on malloc would be in the sanitizers' way.
set(plain_ucx UCX_ERROR_SIGNALS= UCX_DEBUG_SIGNO=0 UCX_MEM_EVENTS=no UCX_MODULES=none)

function(add_ucx_test name ucx component)
    uctud_add_gtest(${name} ${ARGN} DEPENDS ${component} ENVIRONMENT ${plain_ucx}
        SOURCES access_test.cc connections_test.cc devices_test.cc events_test.cc messages_test.cc
                ucp_test.cc uct_node.cc
        LIBRARIES ${ucx}::ucp shmverbs_linked ${CMAKE_DL_LIBS})
    target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src
                               ${PROJECT_SOURCE_DIR}/test/uct_ud)
    target_compile_definitions(${name} PRIVATE COMPONENT_FILE="$<TARGET_FILE:${component}>")
    # The library, which the component loads, is to find the fake verbs device in the program.
    set_target_properties(${name} PROPERTIES ENABLE_EXPORTS ON)
endfunction()

add_ucx_test(ucx_test ucx uct_uctud LABELS plain threads)
add_subdirectory(model)

uctud_add_gtest(ucx_unload_test SOURCES unload_test.cc LIBRARIES ${CMAKE_DL_LIBS}
                LABELS plain threads DEPENDS uct_uctud ENVIRONMENT ${plain_ucx})
target_include_directories(ucx_unload_test SYSTEM PRIVATE
                           $<TARGET_PROPERTY:ucx::headers,INTERFACE_INCLUDE_DIRECTORIES>)
get_target_property(libraries ucx::ucp INTERFACE_LINK_LIBRARIES)
list(GET libraries 0 libucp)
target_compile_definitions(ucx_unload_test PRIVATE UCP_FILE="${libucp}"
                           COMPONENT_FILE="$<TARGET_FILE:uct_uctud>")

set(check ${PROJECT_SOURCE_DIR}/scripts/check-ucx --libraries ${PROJECT_BINARY_DIR}/lib)

function(add_program_tests name component)
    foreach(network udp shmverbs hosts)
        uctud_add_test(${name}_on_${network} COMMAND ${check} ${ARGN} ${network} LABELS release
                       SERIAL DEPENDS ${component} shmverbs)
    endforeach()
endfunction()

add_program_tests(ucx_programs uct_uctud)
# They are compiled here, and not in the guest. Without an MPI, the test is skipped.
add_custom_target(ucx_programs COMMAND ${check} none || test $$? = 77 DEPENDS uct_uctud)
uctud_add_test(ucx_programs_on_verbs COMMAND ${check} verbs LABELS verbs SERIAL
               DEPENDS ucx_programs TIMEOUT 900)

if(TARGET uct_uctud_other)
    add_program_tests(ucx_programs_conda uct_uctud_other --conda)
endif()

include(Releases.cmake)
