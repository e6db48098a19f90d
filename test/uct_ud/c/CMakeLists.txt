uctud_add_gtest(c_api_test SOURCES service_test.cc setup_test.cc traffic_test.cc LIBRARIES uct_ud::uct_ud)
