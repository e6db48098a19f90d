uctud_add_test(mutants_apply COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/run.py --check
               LABELS release)
