uctud_add_gtest(listener_test SOURCES listener_test.cc LIBRARIES uct_ud_rig LABELS plain threads)
