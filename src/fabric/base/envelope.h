// What the provider puts inside the library's messages. Integers are little-endian.
//
// A connection carries two streams each way, requests and answers, whose packets may alternate.
// Each item of a stream is an envelope and then its payload, which may go on in further packets.
// Answers come in the order of the requests that ask for one.
#pragma once

#include <endian.h>

#include <cstring>

#include "fabric/base/atomic_operation.h"
#include "fabric/base/buffers.h"
#include "uct_ud/message.h"

namespace uct_ud::fabric {

/// What a packet starts with. It travels as the library's handler id.
enum class Kind : HandlerId {
    kSend,         ///< A message and its payload. It is answered if `wants_answer`.
    kAnnounce,     ///< A message that waits at the sender; `address` is its number there.
                   ///< If it `wants_answer` and no receive matches it, a kUnmatched says so.
    kPull,         ///< Asks for the first `size` bytes of an announced message.
    kRelease,      ///< The receiver is done with an announced message.
    kWrite,        ///< Answered once the payload is in the region.
    kRead,         ///< Answered with the region's bytes.
    kAtomic,       ///< Answered, with the old values if `wants_answer`.
    kMoreRequest,  ///< No envelope: more of the last request's payload.
    kAnswer,       ///< `code` is 0 or an FI_E* number.
    kMoreAnswer,   ///< No envelope: more of the last answer's payload.
    kAbort,        ///< The last answer ends here, with the error in `code`.
    kFlow,         ///< In neither stream: `code` is a Flow.
    kUnmatched,    ///< A request that says so of the announced message with the number in `key`.
};

/// Which messages a receiver wants, given how many of the sender's lie unmatched.
enum class Flow : std::uint8_t {
    kOpen,
    kHoldBack,  ///< Announce all above the inject size.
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

template <std::size_t kSize = sizeof(std::uint64_t)>
std::byte* put_integer(std::byte* at, std::uint64_t value) noexcept {
    value = htole64(value);
    std::memcpy(at, &value, kSize);
    return at + kSize;
}

/// A u64 of the size, three flags and the code; then `key`, `data` and `address`, each a u64 that
/// is present only if its flag or the kind says so.
struct Envelope {
    /// Takes the envelope off the front of `bytes`. May throw Violation.
    [[nodiscard]] static Envelope decode(Kind kind, Bytes& bytes) {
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
        require(envelope.size <= kMaxMessageSize && bytes.size() <= envelope.payload_size());
        return envelope;
    }

    /// Requires room for encoded_size() bytes. Returns their end.
    std::byte* encode(std::byte* at) const noexcept {
        at = put_integer(at, size | (has_key ? kKeyBit : 0) | (has_data ? kDataBit : 0) |
                                 (wants_answer ? kAnswerBit : 0) |
                                 std::uint64_t{code} << kCodeShift);
        if (has_key) at = put_integer(at, key);
        if (has_data) at = put_integer(at, data);
        return has_address() ? put_integer(at, address) : at;
    }

    [[nodiscard]] std::size_t encoded_size() const noexcept {
        return sizeof(std::uint64_t) * (1U + has_key + has_data + has_address());
    }
    /// The bytes that follow it in its stream.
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
        return kind >= Kind::kAnnounce && kind <= Kind::kAtomic;
    }
};

/// A message that fits one packet and asks for no answer has a shorter envelope: only its tag and
/// its CQ data, if it has them, and the data in 4 bytes if that is enough. The handler id gives the
/// form, and the packet's length the size.
class ShortForm {
  public:
    static constexpr HandlerId kFirstId = static_cast<HandlerId>(Kind::kUnmatched) + 1;
    static constexpr HandlerId kCount = 6;

    constexpr explicit ShortForm(HandlerId id) noexcept
        : has_key_{(id - kFirstId) % 2 != 0}, data_size_{(id - std::size_t{kFirstId}) / 2 * 4} {}
    explicit ShortForm(const Envelope& envelope) noexcept
        : has_key_{envelope.has_key},
          data_size_{envelope.has_data ? (envelope.data >> 32U != 0 ? 8U : 4U) : 0U} {}

    [[nodiscard]] HandlerId id() const noexcept {
        return static_cast<HandlerId>(kFirstId + data_size_ / 2 + has_key_);
    }
    [[nodiscard]] std::size_t encoded_size() const noexcept {
        return (has_key_ ? sizeof(std::uint64_t) : 0) + data_size_;
    }

    /// Takes the envelope off the front of `bytes`. May throw Violation.
    [[nodiscard]] Envelope decode(Bytes& bytes) const {
        Envelope envelope{.has_key = has_key_, .has_data = data_size_ != 0};
        if (has_key_) envelope.key = take_integer(bytes);
        if (data_size_ == 4) envelope.data = take_integer<4>(bytes);
        if (data_size_ == 8) envelope.data = take_integer(bytes);
        envelope.size = bytes.size();
        return envelope;
    }

    /// Requires room for encoded_size() bytes. Returns their end.
    std::byte* encode(std::uint64_t key, std::uint64_t data, std::byte* at) const noexcept {
        if (has_key_) at = put_integer(at, key);
        if (data_size_ == 4) return put_integer<4>(at, data);
        return data_size_ == 8 ? put_integer(at, data) : at;
    }

  private:
    bool has_key_;
    std::size_t data_size_;
};

inline constexpr HandlerId kHandlerCount = ShortForm::kFirstId + ShortForm::kCount;

/// Takes the payload of the item that a stream is in the middle of.
class Sink {
  public:
    virtual void append(Bytes bytes) noexcept = 0;
    /// All has been appended. May throw std::bad_alloc or Violation.
    virtual void complete() = 0;

  protected:
    ~Sink() = default;
};

}  // namespace uct_ud::fabric
