set(bench ${PROJECT_SOURCE_DIR}/bench)
set(here ${CMAKE_CURRENT_SOURCE_DIR})

set(am_short _ZN6uct_ud8Endpoint8am_shortEhSt4spanIKSt4byteLm18446744073709551615EE)
string(CONCAT am_large _ZN6uct_ud8Endpoint8am_largeEhSt4spanIKSt4byteLm18446744073709551615EE
              NS_15RegisteredBytesEPNS_10CompletionE)
add_executable(ud_perf_faulty faulty_sends.cc)
target_include_directories(ud_perf_faulty PRIVATE ${bench}/ud_perf)
target_compile_definitions(ud_perf_faulty PRIVATE AM_SHORT="${am_short}" AM_LARGE="${am_large}")
target_link_options(ud_perf_faulty PRIVATE LINKER:--wrap=${am_short},--wrap=${am_large})
target_link_libraries(ud_perf_faulty PRIVATE ud_perf_objects)

uctud_add_test(ud_perf COMMAND python3 -B ${here}/ud_perf_test.py SERIAL
               DEPENDS ud_perf ud_perf_faulty
               ENVIRONMENT UD_PERF=$<TARGET_FILE:ud_perf>
                           UD_PERF_FAULTY=$<TARGET_FILE:ud_perf_faulty>)

set(matrix ${here}/verify-matrix $<TARGET_FILE:ud_perf>)
uctud_add_test(ud_perf_matrix_udp COMMAND ${matrix} udp DEPENDS ud_perf SERIAL)
uctud_add_test(ud_perf_matrix_shmverbs COMMAND ${matrix} shmverbs $<TARGET_FILE:shmverbs>
               DEPENDS ud_perf shmverbs SERIAL)
uctud_add_test(ud_perf_matrix_verbs COMMAND ${matrix} verbs LABELS verbs DEPENDS ud_perf SERIAL
               TIMEOUT 600)

uctud_add_test(compare COMMAND python3 -B ${here}/compare_test.py LABELS release
               ENVIRONMENT PYTHONPATH=${bench})

uctud_add_gtest(histogram_test SOURCES histogram_test.cc LABELS release)
target_include_directories(histogram_test PRIVATE ${PROJECT_SOURCE_DIR}/bench/ud_perf)
