// How much has gone one way on a connection.
#pragma once

#include <cstdint>

#include "common/serial.h"

namespace uct_ud {

/// The user's messages, and their bytes.
struct Tally {
    std::uint64_t messages = 0;
    std::uint64_t bytes = 0;

    void add(std::uint64_t size, std::uint64_t count = 1) noexcept {
        messages += count;
        bytes += count * size;
    }
};

/// Packed, as an idle endpoint has two. At 30 million a second, 48 bits last three months.
class [[gnu::packed, gnu::aligned(4)]] Volume {
  public:
    Volume() = default;
    Volume(const Tally& tally, std::uint64_t packets, std::uint32_t lost) noexcept
        : bytes_{tally.bytes},
          messages_{tally.messages & kMask},
          packets_{packets & kMask},
          lost_{lost} {}

    [[nodiscard]] Tally tally() const noexcept { return {messages_, bytes_}; }
    /// Sequenced ones, each once.
    [[nodiscard]] std::uint64_t packets() const noexcept { return packets_; }
    /// Those of them that the network has lost; see Receiver::on_repair().
    [[nodiscard]] std::uint32_t lost() const noexcept { return lost_; }
    /// What has been added since `earlier`, across a wrap too.
    [[nodiscard]] Volume since(const Volume& earlier) const noexcept {
        return {{std::uint64_t{messages_} - earlier.messages_, bytes_ - earlier.bytes_},
                packets() - earlier.packets(),
                lost_ - earlier.lost_};
    }

  private:
    static constexpr std::uint64_t kMask = (std::uint64_t{1} << 48U) - 1;

    std::uint64_t bytes_ = 0;
    std::uint64_t messages_ : 48 = 0;
    std::uint64_t packets_ : 48 = 0;
    std::uint32_t lost_ = 0;
};

/// Counts packets by their PSNs, which costs the fast paths nothing.
class Odometer {
  public:
    Odometer(std::uint64_t packets, Psn next) noexcept : packets_{packets}, next_{next} {}

    [[nodiscard]] std::uint64_t at(Psn next) const noexcept {
        return packets_ + next.ahead_of(next_);
    }
    /// Must be called at least once in each lap of the PSNs.
    void update(Psn next) noexcept { *this = {at(next), next}; }

  private:
    std::uint64_t packets_;
    Psn next_;
};

}  // namespace uct_ud
