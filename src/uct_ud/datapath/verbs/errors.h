// How failures of the device are worded and counted.
#pragma once

#include <array>
#include <cerrno>
#include <cstdint>

#include "uct_ud/status.h"

namespace uct_ud::verbs {

/// What the two queues report to the datapath, which repairs the queue pair.
struct Faults {
    std::uint64_t count = 0;
    /// The queue pair may have left the ready state.
    bool suspect = false;
    /// Our records of the queues cannot be trusted until the queue pair has been reset.
    bool needs_reset = false;
    /// A request has come back flushed since the last repair.
    bool flushed = false;

    void add() noexcept {
        ++count;
        suspect = true;
    }
    void on_flushed() noexcept { suspect = flushed = true; }
    void demand_reset() noexcept { suspect = needs_reset = true; }
    void on_repaired() noexcept { suspect = needs_reset = flushed = false; }
};

[[nodiscard]] inline bool is_unsupported(int error) noexcept {
    return error == EOPNOTSUPP || error == ENOSYS;
}

/// kNoDevice, so that another port or UDP is taken.
[[gnu::cold]] Error no_datagrams(const char* device) noexcept;

/// The text of an errno value.
[[nodiscard]] std::array<char, 64> reason(int error) noexcept;

/// `action` completes "cannot ...".
[[gnu::cold]] Error call_failed(const char* device, const char* action, int error) noexcept;
/// call_failed() for a call that pins memory, of which the interface needs `needed_bytes` in all.
[[gnu::cold]] Error pinning_failed(const char* device, const char* action, int error,
                                   std::uint64_t needed_bytes) noexcept;

}  // namespace uct_ud::verbs
