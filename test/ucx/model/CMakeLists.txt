if(NOT TARGET uct_uctud)
    return()
endif()

# The component is compiled in, so that the linker can put it on the simulated network.
file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/ucx/*.cc)
add_library(uct_uctud_simulated OBJECT ${sources})
target_link_libraries(uct_uctud_simulated PUBLIC uct_ud_internal ucx::uct ${CMAKE_DL_LIBS})
uctud_build_as_one(uct_uctud_simulated)
set_target_properties(uct_uctud_simulated PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(uct_uctud_simulated PRIVATE -O0)

uctud_add_gtest(ucx_model_test SOURCES join.cc model_test.cc program.cc stream.cc window.cc
                LIBRARIES uct_uctud_simulated uct_ud_sim_process uct_ud_payload
                ENVIRONMENT ${plain_ucx})
