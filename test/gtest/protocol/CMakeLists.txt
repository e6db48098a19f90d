find_package(rapidcheck REQUIRED)

uctud_add_gtest(protocol_test SOURCES property_test.cc policy_test.cc
                LIBRARIES uct_ud_internal rapidcheck)
