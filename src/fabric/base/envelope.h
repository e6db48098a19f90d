// What the provider puts inside the library's messages. Integers are little-endian.
//
// Each message is an envelope and then its payload. Above kEagerSize the payload is offered, with
// the envelope as the offer's header. Answers come in the order of the requests that ask for one.
#pragma once

#include <endian.h>

#include <cstring>

#include "fabric/base/atomic_operation.h"
#include "fabric/base/buffers.h"
#include "uct_ud/message.h"

namespace uct_ud::fabric {

/// It travels as the library's handler id. Those before kAnswer are requests.
enum class Kind : HandlerId {
    kSend,    ///< Declining its offer discards it. If it `wants_answer`, an offer's is FI_ENOMSG
              ///< unless a receive has matched.
    kWrite,   ///< Answered once the payload is in the region.
    kRead,    ///< Answered with the region's bytes.
    kAtomic,  ///< Answered, with the old values if `wants_answer`.
    kAnswer,  ///< `code` is 0 or an FI_E* number.
    kFlow,    ///< `code` is a Flow.
};

[[nodiscard]] constexpr HandlerId id_of(Kind kind) noexcept { return static_cast<HandlerId>(kind); }

/// Which messages a receiver wants, given how many of the sender's lie unmatched.
enum class Flow : std::uint8_t {
    kOpen,
    kHoldBack,  ///< Offer all above the inject size.
    kPause,     ///< Take on no more.
};

/// Thrown for what no provider would send.
struct Violation {};

inline void require(bool condition) {
    if (!condition) [[unlikely]]
        throw Violation{};
}

template <std::size_t kSize = sizeof(std::uint64_t)>
std::uint64_t take_integer(Bytes& bytes) {
    std::uint64_t value = 0;
    require(bytes.size() >= kSize);
    std::memcpy(&value, bytes.data(), kSize);
    bytes = bytes.subspan(kSize);
    return le64toh(value);
}

inline std::byte* put_integer(std::byte* at, std::uint64_t value) noexcept {
    value = htole64(value);
    std::memcpy(at, &value, sizeof value);
    return at + sizeof value;
}

/// A u64 of the size, three flags and the code; then `key`, `data` and `address`, each a u64 that
/// is present only if its flag or the kind says so.
struct Envelope {
    using Room = std::array<std::byte, 4 * sizeof(std::uint64_t)>;

    /// Takes the envelope off `bytes`, the front of `whole_size` in all. May throw Violation.
    [[nodiscard]] static Envelope decode(Kind kind, Bytes& bytes, std::size_t whole_size) {
        const std::size_t rest = whole_size - bytes.size();
        const std::uint64_t head = take_integer(bytes);
        Envelope envelope{.size = head & (kKeyBit - 1),
                          .kind = kind,
                          .has_key = (head & kKeyBit) != 0,
                          .has_data = (head & kDataBit) != 0,
                          .wants_answer = (head & kAnswerBit) != 0,
                          .code = static_cast<std::uint16_t>(head >> kCodeShift)};
        if (envelope.has_key) envelope.key = take_integer(bytes);
        if (envelope.has_data) envelope.data = take_integer(bytes);
        if (envelope.has_address()) envelope.address = take_integer(bytes);
        require(envelope.size <= kMaxMessageSize && bytes.size() + rest == envelope.payload_size());
        return envelope;
    }

    [[nodiscard]] Bytes encode(Room& room) const noexcept {
        std::byte* at = put_integer(
            room.data(), size | (has_key ? kKeyBit : 0) | (has_data ? kDataBit : 0) |
                             (wants_answer ? kAnswerBit : 0) | std::uint64_t{code} << kCodeShift);
        if (has_key) at = put_integer(at, key);
        if (has_data) at = put_integer(at, data);
        return {room.data(), has_address() ? put_integer(at, address) : at};
    }

    [[nodiscard]] std::size_t payload_size() const noexcept {
        if (kind == Kind::kSend || kind == Kind::kWrite || kind == Kind::kAnswer) return size;
        return kind == Kind::kAtomic ? size * atomic().arrays() : 0;
    }
    [[nodiscard]] AtomicOperation atomic() const noexcept {
        return {.op = code & 0xffU, .datatype = unsigned{code} >> 8U};
    }
    [[nodiscard]] static std::uint16_t code_of(AtomicOperation atomic) noexcept {
        return static_cast<std::uint16_t>(atomic.op | atomic.datatype << 8U);
    }
    /// The completion flags that describe a message.
    [[nodiscard]] std::uint64_t message_flags() const noexcept {
        return (has_key ? FI_TAGGED : FI_MSG) | (has_data ? FI_REMOTE_CQ_DATA : 0);
    }

    std::uint64_t size = 0;
    std::uint64_t key = 0;   ///< A message's tag, or a region's key.
    std::uint64_t data = 0;  ///< For the peer's completion queue.
    std::uint64_t address = 0;
    Kind kind = Kind::kSend;
    bool has_key = false;
    bool has_data = false;
    bool wants_answer = false;
    std::uint16_t code = 0;

  private:
    static constexpr std::uint64_t kKeyBit = std::uint64_t{1} << 45U;
    static constexpr std::uint64_t kDataBit = std::uint64_t{1} << 46U;
    static constexpr std::uint64_t kAnswerBit = std::uint64_t{1} << 47U;
    static constexpr unsigned kCodeShift = 48;

    [[nodiscard]] bool has_address() const noexcept {
        return kind >= Kind::kWrite && kind <= Kind::kAtomic;
    }
};

/// An eager message that asks for no answer has a shorter envelope: only its tag and its CQ data,
/// if it has them, and the data in 4 bytes if that is enough. The handler id gives the form.
class ShortForm {
  public:
    static constexpr HandlerId kFirstId = id_of(Kind::kFlow) + 1;
    static constexpr HandlerId kCount = 6;

    constexpr explicit ShortForm(HandlerId id) noexcept
        : has_key_{(id - kFirstId) % 2 != 0}, data_size_{(id - std::size_t{kFirstId}) / 2 * 4} {}
    explicit ShortForm(const Envelope& envelope) noexcept
        : has_key_{envelope.has_key},
          data_size_{envelope.has_data ? (envelope.data >> 32U != 0 ? 8U : 4U) : 0U} {}

    [[nodiscard]] HandlerId id() const noexcept {
        return static_cast<HandlerId>(kFirstId + data_size_ / 2 + has_key_);
    }

    /// As Envelope::decode().
    [[nodiscard]] Envelope decode(Bytes& bytes, std::size_t whole_size) const {
        const std::size_t rest = whole_size - bytes.size();
        Envelope envelope{.has_key = has_key_, .has_data = data_size_ != 0};
        if (has_key_) envelope.key = take_integer(bytes);
        if (data_size_ == 4) envelope.data = take_integer<4>(bytes);
        if (data_size_ == 8) envelope.data = take_integer(bytes);
        envelope.size = bytes.size() + rest;
        return envelope;
    }

    [[nodiscard]] Bytes encode(const Envelope& envelope, Envelope::Room& room) const noexcept {
        std::byte* const at = has_key_ ? put_integer(room.data(), envelope.key) : room.data();
        if (data_size_ != 0) put_integer(at, envelope.data);  // The low half comes first.
        return {room.data(), at + data_size_};
    }

  private:
    bool has_key_;
    std::size_t data_size_;
};

inline constexpr HandlerId kHandlerCount = ShortForm::kFirstId + ShortForm::kCount;

}  // namespace uct_ud::fabric
