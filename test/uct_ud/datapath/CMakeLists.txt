uctud_add_gtest(datapath_test
                SOURCES capture_test.cc open_test.cc selection_test.cc
                        udp/address_test.cc udp/transfer_test.cc
                LIBRARIES uct_ud_internal shmverbs_linked)
# Lets tests count these calls and make them fail.
target_link_options(datapath_test PRIVATE LINKER:--wrap=sendto,--wrap=sendmmsg)
