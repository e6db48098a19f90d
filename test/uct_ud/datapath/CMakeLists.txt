uctud_add_gtest(datapath_test
                SOURCES capture_test.cc open_test.cc selection_test.cc
                        udp/address_test.cc udp/transfer_test.cc
                LIBRARIES uct_ud_internal shmverbs_linked)
# Lets tests count these calls and make them fail.
target_link_options(datapath_test PRIVATE LINKER:--wrap=sendto,--wrap=sendmmsg)

# Apart from datapath_test, since these need privilege and the kernel's own sockets.
uctud_add_gtest(namespace_test
                SOURCES udp/dark_hosts_test.cc udp/ecmp_test.cc udp/layouts_test.cc
                        udp/paths_test.cc
                LIBRARIES uct_ud_internal)
