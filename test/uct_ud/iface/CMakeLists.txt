uctud_add_gtest(process_test
                SOURCES fork_test.cc node.cc refused_calls_test.cc restart_test.cc sleep_test.cc
                LIBRARIES uct_ud_internal LABELS plain threads)
uctud_add_gtest(threads_test SOURCES background_test.cc node.cc threads_test.cc worker_test.cc
                LIBRARIES uct_ud_internal LABELS plain threads)

add_library(unload_plugin MODULE plugin.cc)
target_link_libraries(unload_plugin PRIVATE uct_ud::uct_ud)
uctud_add_gtest(unload_test SOURCES unload_test.cc LIBRARIES ${CMAKE_DL_LIBS} LABELS plain threads)
add_dependencies(unload_test unload_plugin)
target_compile_definitions(unload_test PRIVATE PLUGIN="$<TARGET_FILE:unload_plugin>"
                           LIBRARY="$<TARGET_FILE:uct_ud>")

uctud_add_gtest(allocation_test SOURCES allocation_test.cc LIBRARIES uct_ud_internal shmverbs_linked)
target_link_options(allocation_test PRIVATE
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=mmap)

uctud_add_gtest(domain_test SOURCES domain_test.cc LIBRARIES uct_ud_internal shmverbs_linked
                LABELS plain threads)
