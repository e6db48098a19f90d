uctud_add_gtest(histogram_test SOURCES histogram_test.cc LABELS release)
target_include_directories(histogram_test PRIVATE ${PROJECT_SOURCE_DIR}/bench/ud_perf)
