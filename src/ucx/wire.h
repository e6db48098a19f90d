// What the component puts inside the library's messages.
#pragma once

#include <endian.h>
#include <uct/api/uct.h>

#include <array>
#include <cstring>
#include <optional>

#include "uct_ud/message.h"

namespace uct_ud::ucx {

using Bytes = std::span<const std::byte>;

/// Handler ids. Those below UCT_AM_ID_MAX are the user's.
enum WireId : HandlerId {
    kEndOfStream = UCT_AM_ID_MAX,
    kPut,     ///< An offer, whose header is an Access.
    kGet,     ///< An Access. Gets are answered in order.
    kAnswer,  ///< An offer of the bytes that a get asked for; of none if it is refused.
};

inline Error foreign_peer() noexcept {
    return {Status::kProtocolError,
            "it sent what the uctud component never does: use the same release everywhere"};
}

/// Three little-endian u64.
struct Access {
    using Encoded = std::array<std::uint64_t, 3>;

    [[nodiscard]] Encoded encode() const noexcept {
        return {htole64(key), htole64(address), htole64(size)};
    }
    /// Empty if it is malformed.
    [[nodiscard]] static std::optional<Access> decode(Bytes bytes) noexcept {
        Encoded words{};
        if (bytes.size() != sizeof words) return std::nullopt;
        std::memcpy(words.data(), bytes.data(), sizeof words);
        return Access{le64toh(words[0]), le64toh(words[1]), le64toh(words[2])};
    }

    std::uint64_t key = 0;
    std::uint64_t address = 0;
    std::uint64_t size = 0;
};

}  // namespace uct_ud::ucx
