# The programs need the fuzz preset. Elsewhere the sources are only listed, for clang-tidy.
foreach(name address listener packets settings)
    if(UCTUD_SANITIZE MATCHES fuzzer)
        add_executable(fuzz_${name} ${name}.cc)
        target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    else()
        add_library(fuzz_${name} OBJECT EXCLUDE_FROM_ALL ${name}.cc)
    endif()
    target_link_libraries(fuzz_${name} PRIVATE uct_ud_model)
    # Only the library's branches should guide the fuzzer.
    target_compile_options(fuzz_${name} PRIVATE -O0 -fno-sanitize=all)
endforeach()
