uctud_add_gtest(tools_test SOURCES diagnosis_test.cc dissector_test.cc ud_info_test.cc
                LIBRARIES uct_ud_internal shmverbs_linked)
add_dependencies(tools_test shmverbs ud_info ud_perf)
target_compile_definitions(tools_test PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                           SHMVERBS="$<TARGET_FILE:shmverbs>" UD_INFO="$<TARGET_FILE:ud_info>"
                           UD_PERF="$<TARGET_FILE:ud_perf>")

find_package(nlohmann_json REQUIRED)
uctud_add_gtest(ud_stat_test SOURCES ud_stat_files_test.cc ud_stat_live_test.cc ../uct_ud/iface/node.cc
                LIBRARIES uct_ud_internal nlohmann_json::nlohmann_json LABELS plain threads)
add_dependencies(ud_stat_test ud_stat)
target_compile_definitions(ud_stat_test PRIVATE UD_STAT="$<TARGET_FILE:ud_stat>"
                           LIBRARY="$<TARGET_SONAME_FILE:uct_ud>")

if(TARGET uctud-fi AND TARGET uct_uctud)
    uctud_add_test(ud_stat_mpi COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-stat ${PROJECT_BINARY_DIR}
                   DEPENDS ud_stat uctud-fi uct_uctud LABELS release SERIAL)
endif()
