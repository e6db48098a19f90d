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

uctud_add_gtest(networks_test
                SOURCES udp/changes_test.cc udp/crash_test.cc udp/naming_test.cc udp/nat_test.cc
                        udp/offload_test.cc udp/rails_test.cc
                LIBRARIES uct_ud_internal)

# It skips the programs whose plugin is not built.
uctud_add_gtest(ecmp_programs_test SOURCES udp/ecmp_programs_test.cc LABELS release)
target_include_directories(ecmp_programs_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
set(component "")
set(provider "")
if(TARGET uct_uctud)
    set(component $<TARGET_FILE:uct_uctud>)
    add_dependencies(ecmp_programs_test uct_uctud)
endif()
if(TARGET uctud-fi)
    set(provider $<TARGET_FILE_DIR:uctud-fi>)
    add_dependencies(ecmp_programs_test uctud-fi)
endif()
target_compile_definitions(ecmp_programs_test PRIVATE COMPONENT_FILE="${component}"
                           PROVIDER_DIRECTORY="${provider}")
