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
};
inline constexpr std::size_t kKindCount = static_cast<std::size_t>(Kind::kFlow) + 1;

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

/// A u64 of the size, three flags and the code; then `key`, `data` and `address`, each a u64 that
/// is present only if its flag or the kind says so.
struct Envelope {
    /// Takes the envelope off the front of `bytes`. May throw Violation.
    [[nodiscard]] static Envelope decode(Kind kind, Bytes& bytes) {
        const std::uint64_t head = take(bytes);
        Envelope envelope{.size = head & (kKeyBit - 1),
                          .kind = kind,
                          .has_key = (head & kKeyBit) != 0,
                          .has_data = (head & kDataBit) != 0,
                          .wants_answer = (head & kAnswerBit) != 0,
                          .code = static_cast<std::uint16_t>(head >> kCodeShift)};
        if (envelope.has_key) envelope.key = take(bytes);
        if (envelope.has_data) envelope.data = take(bytes);
        if (envelope.has_address()) envelope.address = take(bytes);
        require(envelope.size <= kMaxMessageSize && bytes.size() <= envelope.payload_size());
        return envelope;
    }

    /// Requires room for encoded_size() bytes. Returns their end.
    std::byte* encode(std::byte* at) const noexcept {
        at = put(at, size | (has_key ? kKeyBit : 0) | (has_data ? kDataBit : 0) |
                         (wants_answer ? kAnswerBit : 0) | std::uint64_t{code} << kCodeShift);
        if (has_key) at = put(at, key);
        if (has_data) at = put(at, data);
        return has_address() ? put(at, address) : at;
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

    static std::uint64_t take(Bytes& bytes) {
        std::uint64_t value = 0;
        require(bytes.size() >= sizeof value);
        std::memcpy(&value, bytes.data(), sizeof value);
        bytes = bytes.subspan(sizeof value);
        return le64toh(value);
    }

    static std::byte* put(std::byte* at, std::uint64_t value) noexcept {
        value = htole64(value);
        std::memcpy(at, &value, sizeof value);
        return at + sizeof value;
    }
};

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
