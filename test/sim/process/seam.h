// Taking over a symbol with the linker's --wrap.
#pragma once

/// Declares simulated_NAME, which gets the calls of `symbol`, and real_NAME, which is the original.
/// CMakeLists.txt reads the symbols from the lines that begin with this macro.
#define SEAM(symbol, name, result, ...)                             \
    result real_##name(__VA_ARGS__) noexcept asm("__real_" symbol); \
    result simulated_##name(__VA_ARGS__) noexcept asm("__wrap_" symbol)
