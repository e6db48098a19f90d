if(NOT TARGET uctud-fi)
    return()
endif()

uctud_add_gtest(fabric_model_test OPTIMIZED
                SOURCES device_test.cc ledger.cc model_test.cc program.cc run.cc
                LIBRARIES uctud-fi-objects uct_ud_sim_process ENVIRONMENT ${plain_crashes})
target_compile_options(fabric_model_test PRIVATE -O1)
