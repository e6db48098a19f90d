set(seams library_seam.cc system_seam.cc)
add_library(uct_ud_sim_process STATIC process.cc timers.cc world.cc ${seams})
target_link_libraries(uct_ud_sim_process PUBLIC uct_ud_sim)
uctud_build_as_one(uct_ud_sim_process)
target_compile_options(uct_ud_sim_process PRIVATE -O1)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${seams})
foreach(seam IN LISTS seams)
    file(STRINGS ${seam} lines REGEX "^SEAM\\(")
    list(TRANSFORM lines REPLACE "^SEAM\\(\"([^\"]+)\".*" "LINKER:--wrap=\\1")
    target_link_options(uct_ud_sim_process INTERFACE ${lines})
endforeach()

uctud_add_gtest(world_test SOURCES world_test.cc LIBRARIES uct_ud_sim_process)
