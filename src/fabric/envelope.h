// What the provider puts inside the library's messages. Integers are little-endian.
#pragma once

#include <endian.h>
#include <rdma/fabric.h>

#include <cstring>
#include <optional>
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

/// A u32 of two flags over the size, then a tag u64 and data u64, each only if its flag is set.
/// The size of an offer is the library's to tell, and is 0 here.
struct Envelope {
    static constexpr std::size_t kLongest = 20;

    /// Takes the envelope off the front of `bytes`. Nothing if they are too few.
    [[nodiscard]] static std::optional<Envelope> decode(
        std::span<const std::byte>& bytes) noexcept {
        std::uint32_t word = 0;
        if (bytes.size() < sizeof word) return {};
        take(bytes, word);
        word = le32toh(word);
        Envelope envelope{.size = word & (kDataBit - 1),
                          .tagged = (word & kTaggedBit) != 0,
                          .has_data = (word & kDataBit) != 0};
        if (sizeof word + bytes.size() < envelope.encoded_size()) return {};
        if (envelope.tagged) take(bytes, envelope.tag);
        if (envelope.has_data) take(bytes, envelope.data);
        envelope.tag = le64toh(envelope.tag);
        envelope.data = le64toh(envelope.data);
        return envelope;
    }

    /// Requires room for encoded_size() bytes. Returns their end.
    std::byte* encode(std::byte* at, bool offered) const noexcept {
        const auto told_size = static_cast<std::uint32_t>(offered ? 0 : size);
        at = put(at, htole32(told_size | (tagged ? kTaggedBit : 0) | (has_data ? kDataBit : 0)));
        if (tagged) at = put(at, htole64(tag));
        return has_data ? put(at, htole64(data)) : at;
    }

    [[nodiscard]] std::size_t encoded_size() const noexcept {
        return sizeof(std::uint32_t) + (tagged ? sizeof tag : 0) + (has_data ? sizeof data : 0);
    }
    /// As a completion flag.
    [[nodiscard]] std::uint64_t kind() const noexcept { return tagged ? FI_TAGGED : FI_MSG; }

    std::uint64_t tag = 0;
    std::uint64_t data = 0;
    std::uint64_t size = 0;
    bool tagged = false;
    bool has_data = false;

  private:
    static constexpr std::uint32_t kTaggedBit = 1U << 31U;
    static constexpr std::uint32_t kDataBit = 1U << 30U;

    template <class Integer>
    static void take(std::span<const std::byte>& bytes, Integer& value) noexcept {
        std::memcpy(&value, bytes.data(), sizeof value);
        bytes = bytes.subspan(sizeof value);
    }

    template <class Integer>
    static std::byte* put(std::byte* at, Integer value) noexcept {
        std::memcpy(at, &value, sizeof value);
        return at + sizeof value;
    }
};

}  // namespace uct_ud::fabric
