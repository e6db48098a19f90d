// How a run ends early.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

#include "uct_ud/status.h"

namespace ud_perf {

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
    throw std::runtime_error{fmt::format(format, std::forward<Args>(args)...)};
}

inline void require(const uct_ud::Error& error) {
    if (error) throw std::runtime_error{error.message()};
}

template <class T>
T require(uct_ud::Result<T> result) {
    if (!result) throw std::runtime_error{result.error().message()};
    return *std::move(result);
}

/// The message for the user.
const char* describe_failure(const std::exception& error);

struct Interrupted : std::runtime_error {
    explicit Interrupted(int number) : std::runtime_error{"interrupted"}, signal{number} {}
    int signal;
};

/// Makes SIGINT and SIGTERM show at the next throw_if_interrupted(). A second one kills.
void catch_interrupts();
void throw_if_interrupted();

}  // namespace ud_perf
