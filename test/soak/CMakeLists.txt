add_executable(ud_soak cards.cc main.cc paths.cc run.cc)
target_link_libraries(ud_soak PRIVATE uct_ud_model uct_ud_model_options)
uctud_build_as_one(ud_soak)
target_compile_options(ud_soak PRIVATE -O0 -fno-sanitize=all)

uctud_add_test(soak COMMAND ud_soak --seed 1 --runs 5000 LABELS release)
# In the builds that have assertions, this also checks cached state after every poll.
uctud_add_test(soak_short COMMAND ud_soak --seed 5001 --runs 2000)
uctud_add_test(soak_replays COMMAND sh -c "test \"$(\"$0\" --runs 200)\" = \"$(\"$0\" --runs 200)\""
               $<TARGET_FILE:ud_soak> LABELS release DEPENDS ud_soak)
