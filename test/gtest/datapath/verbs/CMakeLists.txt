uctud_add_gtest(verbs_test SOURCES discovery_test.cc queues_test.cc recovery_test.cc
                LIBRARIES fake_verbs uct_ud_internal LABELS plain threads)
