uctud_add_gtest(verbs_test
                SOURCES adapter_test.cc discovery_test.cc domain_test.cc fabric_test.cc
                        memory_test.cc ownership_test.cc paths_test.cc queues_test.cc
                        rails_test.cc recovery_test.cc silent_hosts_test.cc vendors_test.cc
                LIBRARIES shmverbs_linked uct_ud_internal uct_ud_rig LABELS plain threads)
uctud_add_test(verbs_test_old_kernel COMMAND verbs_test --gtest_filter=VerbsFork.*
               ENVIRONMENT SHMVERBS_NEEDS_FORK_INIT=1)

uctud_add_gtest(verbs_exhaustion_test SOURCES exhaustion_test.cc
                LIBRARIES shmverbs_linked uct_ud_internal)
target_link_options(verbs_exhaustion_test PRIVATE LINKER:--wrap=mmap,--wrap=munmap)

uctud_add_gtest(verbs_device_test SOURCES device_test.cc LIBRARIES uct_ud_internal uct_ud_rig
                LABELS verbs SERIAL)
