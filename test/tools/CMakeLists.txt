uctud_add_gtest(tools_test SOURCES diagnosis_test.cc dissector_test.cc ud_info_test.cc
                LIBRARIES uct_ud_internal shmverbs_linked)
add_dependencies(tools_test shmverbs ud_info ud_perf)
target_compile_definitions(tools_test PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                           SHMVERBS="$<TARGET_FILE:shmverbs>" UD_INFO="$<TARGET_FILE:ud_info>"
                           UD_PERF="$<TARGET_FILE:ud_perf>")
