// A sequence of messages in one direction, and the bytes that --verify puts in them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "uct_ud/endpoint.h"

namespace ud_perf {

inline constexpr uct_ud::HandlerId kDataHandler = 0;
inline constexpr uct_ud::HandlerId kIntroductionHandler = 1;

struct Flow {
    uct_ud::Endpoint* endpoint = nullptr;
    std::uint32_t id = 0;    ///< The same at both ends, and unique in the test.
    std::uint64_t next = 0;  ///< The number of the next message.
};

/// The content of one message. It differs with the flow, the message and the position in it.
class Pattern {
  public:
    Pattern() = default;
    Pattern(std::uint32_t flow, std::uint64_t number);

    void fill(std::span<std::byte> bytes) const;
    /// The offset of the first wrong byte.
    [[nodiscard]] std::optional<std::size_t> find_error(std::span<const std::byte> bytes) const;

  private:
    [[nodiscard]] std::uint64_t word_at(std::size_t offset) const;

    std::uint64_t key_ = 0;
};

}  // namespace ud_perf
