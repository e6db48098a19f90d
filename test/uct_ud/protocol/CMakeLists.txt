find_package(rapidcheck REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *_test.cc ../../common/*_test.cc)
uctud_add_gtest(protocol_test SOURCES ${sources} LIBRARIES uct_ud_internal rapidcheck)
target_compile_definitions(protocol_test PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
