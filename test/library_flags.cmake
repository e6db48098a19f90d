# For CMAKE_PROJECT_INCLUDE: adds TEST_LIBRARY_FLAGS to the code of src/ alone, so that a compiler
# cache can give scripts/coverage and scripts/mutants the tests of an ordinary release build.
function(uctud_add_library_flags)
    foreach(target uct_ud_objects uctud-fi-objects)
        if(TARGET ${target})
            target_compile_options(${target} PRIVATE ${TEST_LIBRARY_FLAGS})
        endif()
    endforeach()
endfunction()
cmake_language(DEFER CALL uctud_add_library_flags)
