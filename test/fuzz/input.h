// A fuzzer's bytes, read as choices.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "model/verdict.h"
#include "sim/host.h"

namespace uct_ud::fuzz {

class Input {
  public:
    Input(const std::uint8_t* data, std::size_t size)
        : rest_{std::as_bytes(std::span{data, size})} {}

    [[nodiscard]] bool empty() const { return rest_.empty(); }
    [[nodiscard]] std::span<const std::byte> rest() const { return rest_; }
    /// Fewer at the end.
    std::span<const std::byte> take(std::size_t size) {
        const auto taken = rest_.first(std::min(size, rest_.size()));
        rest_ = rest_.subspan(taken.size());
        return taken;
    }
    /// From 0 to `count` - 1, and 0 at the end.
    std::size_t below(std::size_t count) {
        std::size_t value = 0;
        for (const std::byte byte : take(count > 256 ? 2 : 1)) {
            value = value << 8U | std::to_integer<std::size_t>(byte);
        }
        return value % count;
    }

  private:
    std::span<const std::byte> rest_;
};

inline void require(bool holds, const char* promise) {
    if (!holds) model::fail(promise);
}

/// Quick to open, and quick to time out.
inline sim::HostOptions small_host() {
    sim::HostOptions options;
    options.config.mtu = 256;
    options.config.tx_buffers = options.config.rx_spare_buffers = 8;
    options.config.peer_timeout = options.config.linger = std::chrono::milliseconds{1};
    return options;
}

}  // namespace uct_ud::fuzz
