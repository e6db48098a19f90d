uctud_add_gtest(config_test SOURCES config_test.cc LIBRARIES uct_ud_internal)
target_compile_definitions(config_test PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
