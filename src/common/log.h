// Messages for the user's log handler. Nothing is formatted unless one listens.
#pragma once

#include "uct_ud/iface.h"

namespace uct_ud {

class Log {
  public:
    void set_handler(LogLevel most_verbose, Iface::LogHandler handler, void* arg) noexcept {
        most_verbose_ = most_verbose;
        handler_ = handler;
        arg_ = arg;
    }
    [[nodiscard]] bool wants(LogLevel level) const noexcept {
        return handler_ != nullptr && level <= most_verbose_;
    }
    [[gnu::format(printf, 3, 4), gnu::cold]] void write(LogLevel level, const char* format,
                                                        ...) const noexcept;

  private:
    LogLevel most_verbose_ = LogLevel::kError;
    Iface::LogHandler handler_ = nullptr;
    void* arg_ = nullptr;
};

}  // namespace uct_ud
