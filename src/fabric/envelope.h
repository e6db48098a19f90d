// What the provider puts inside the library's messages. Integers are little-endian.
#pragma once

#include <endian.h>
#include <rdma/fabric.h>

#include <array>
#include <cstring>
#include <span>

#include "uct_ud/message.h"

namespace uct_ud::fabric {

/// An envelope, then the first bytes of an eager message; or the header of an offer.
inline constexpr HandlerId kStartHandler = 0;
/// The next bytes of the eager message that was started last.
inline constexpr HandlerId kMoreHandler = 1;
/// One Notice.
inline constexpr HandlerId kNoticeHandler = 2;

enum class Notice : std::uint8_t {
    kConfirm = 0,    ///< Answer kConfirmed, now that all before this has been processed.
    kConfirmed = 1,  ///< Answers the oldest kConfirm.
    kHoldBack = 2,   ///< Too much of yours is unmatched: offer what is above the inject size.
    kResume = 3,
};

/// tag u64, data u64, size u56, flags u8.
struct Envelope {
    using Bytes = std::array<std::byte, 24>;

    /// Requires sizeof(Bytes) bytes.
    [[nodiscard]] static Envelope decode(const std::byte* bytes) noexcept {
        std::array<std::uint64_t, 3> words{};
        std::memcpy(words.data(), bytes, sizeof words);
        const std::uint64_t last = le64toh(words[2]);
        return {.tag = le64toh(words[0]),
                .data = le64toh(words[1]),
                .size = last & (kTaggedBit - 1),
                .tagged = (last & kTaggedBit) != 0,
                .has_data = (last & kDataBit) != 0};
    }

    [[nodiscard]] Bytes encode() const noexcept {
        const std::uint64_t last = size | (tagged ? kTaggedBit : 0) | (has_data ? kDataBit : 0);
        const std::array<std::uint64_t, 3> words{htole64(tag), htole64(data), htole64(last)};
        Bytes bytes;
        std::memcpy(bytes.data(), words.data(), sizeof words);
        return bytes;
    }

    /// As a completion flag.
    [[nodiscard]] std::uint64_t kind() const noexcept { return tagged ? FI_TAGGED : FI_MSG; }

    static constexpr std::uint64_t kTaggedBit = std::uint64_t{1} << 56U;
    static constexpr std::uint64_t kDataBit = std::uint64_t{1} << 57U;

    std::uint64_t tag = 0;
    std::uint64_t data = 0;
    std::uint64_t size = 0;
    bool tagged = false;
    bool has_data = false;
};

}  // namespace uct_ud::fabric
