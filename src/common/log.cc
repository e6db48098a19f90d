#include "common/log.h"

#include <array>
#include <cstdarg>
#include <cstdio>

namespace uct_ud {

void Log::write(LogLevel level, const char* format, ...) const noexcept {
    if (!wants(level)) return;
    std::array<char, 640> text{};
    std::va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(text.data(), text.size(), format, arguments);
    va_end(arguments);
    handler_(arg_, level, text.data());
}

}  // namespace uct_ud
