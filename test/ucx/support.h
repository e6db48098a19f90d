// What the tests through UCT and through UCP share.
#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <ucs/debug/log_def.h>
#include <ucs/type/status.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace uct_ud::test {

using namespace std::chrono_literals;

inline void require(ucs_status_t status) {
    if (status != UCS_OK) throw std::runtime_error{ucs_status_string(status)};
}

#ifdef COMPONENT_FILE
inline void load_component() {
    const char* other = std::getenv("TEST_UCX_COMPONENT");
    if (dlopen(other != nullptr ? other : COMPONENT_FILE, RTLD_NOW) == nullptr)
        throw std::runtime_error{dlerror()};
}
#endif

/// Bytes that differ with the seed and with the position.
inline std::string pattern(std::size_t size, std::size_t seed) {
    std::string bytes(size, 0);
    for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<char>(seed * 131 + i + i / 251);
    return bytes;
}

/// Throws if `done` does not come to hold.
inline void wait_until(const std::function<bool()>& done, const std::function<void()>& step = {}) {
    const auto deadline = std::chrono::steady_clock::now() + 60s;
    while (!done()) {
        if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error{"timed out"};
        step ? step() : std::this_thread::sleep_for(1ms);
    }
}

/// An environment variable, for a scope.
class Variable {
  public:
    Variable(const char* name, const char* value) : name_{name} {
        if (const char* old = std::getenv(name)) before_ = old;
        set(value);
    }
    ~Variable() { set(before_ ? before_->c_str() : nullptr); }
    Variable(const Variable&) = delete;
    Variable& operator=(const Variable&) = delete;

  private:
    void set(const char* value) { value != nullptr ? setenv(name_, value, 1) : unsetenv(name_); }

    const char* name_;
    std::optional<std::string> before_;
};

/// Takes UCX's warnings and errors. A test fails if it leaves any that it has not looked at.
class Log {
  public:
    Log() { ucs_log_push_handler(record); }
    ~Log() {
        ucs_log_pop_handler();
        EXPECT_EQ(take(), "");
    }
    Log(const Log&) = delete;
    Log& operator=(const Log&) = delete;

    static std::string take() {
        const std::lock_guard lock{mutex};
        return std::exchange(text, {});
    }
    static testing::AssertionResult has(const std::string& part) {
        const std::string all = take();
        return testing::AssertionResult{all.find(part) != std::string::npos} << "log: " << all;
    }

    static inline std::mutex mutex;
    static inline std::string text;

  private:
    static ucs_log_func_rc_t record(const char* /*file*/, unsigned /*line*/,
                                    const char* /*function*/, ucs_log_level_t level,
                                    const ucs_log_component_config_t* /*component*/,
                                    const char* format, va_list arguments) {
        if (level > UCS_LOG_LEVEL_WARN) return UCS_LOG_FUNC_RC_CONTINUE;
        std::array<char, 1024> line{};
        std::vsnprintf(line.data(), line.size(), format, arguments);
        const std::lock_guard lock{mutex};
        text.append(line.data()).append("\n");
        return UCS_LOG_FUNC_RC_STOP;
    }
};

}  // namespace uct_ud::test
