# Checks of the tree and of the built library as a whole. .ci/run runs check-consumers.
set(here ${CMAKE_CURRENT_SOURCE_DIR})
uctud_add_test(layers COMMAND ${here}/check-layers ${PROJECT_SOURCE_DIR} LABELS release)
uctud_add_test(symbols COMMAND ${here}/check-symbols $<TARGET_FILE:uct_ud>
               $<TARGET_FILE:uct_ud_static> ${PROJECT_SOURCE_DIR}/include/uct_ud
               DEPENDS uct_ud uct_ud_static LABELS release)

add_subdirectory(${PROJECT_SOURCE_DIR}/examples examples)
foreach(example hello hello_c)
    uctud_add_test(example_${example} COMMAND ${example}
                   ENVIRONMENT UCTUD_DATAPATH=udp UCTUD_DEVICE=127.0.0.1 TIMEOUT 60)
endforeach()

set(check_kv ${here}/check-kv $<TARGET_FILE_DIR:kv_server>)
uctud_add_test(example_kv_udp COMMAND ${check_kv} udp DEPENDS kv_server kv_client)
uctud_add_test(example_kv_shmverbs COMMAND ${check_kv} shmverbs $<TARGET_FILE:shmverbs>
               DEPENDS kv_server kv_client shmverbs LABELS release)
uctud_add_test(example_kv_verbs COMMAND ${check_kv} verbs DEPENDS kv_server kv_client LABELS verbs)
