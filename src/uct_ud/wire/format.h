// The packet formats, as docs/protocol.md specifies them. Integers are little-endian.
#pragma once

#include <array>
#include <bit>
#include <boost/container/static_vector.hpp>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "common/serial.h"
#include "uct_ud/datapath/device_address.h"

namespace uct_ud::wire {

inline constexpr std::uint8_t kVersion = 3;

/// A sender stays fewer than this many packets ahead of the oldest that is unacknowledged.
inline constexpr std::uint32_t kMaxSpan = 1024;
inline constexpr std::uint64_t kMaxLargeSize = std::uint64_t{1} << 40U;
inline constexpr std::size_t kMaxPrivateData = 128;

template <class T>
[[nodiscard]] constexpr T to_little_endian(T value) noexcept {
    if constexpr (std::endian::native == std::endian::little) {
        return value;
    } else {
        return static_cast<T>(__builtin_bswap64(value) >> (64 - 8 * sizeof(T)));
    }
}

template <class T>
[[nodiscard]] T load(const std::byte* at) noexcept {
    T value;
    std::memcpy(&value, at, sizeof value);
    return to_little_endian(value);
}

template <class T>
void store(std::byte* at, T value) noexcept {
    value = to_little_endian(value);
    std::memcpy(at, &value, sizeof value);
}

/// 48 bits: a slot in its owner's table under 28 random bits. Never 0.
using ConnectionId = std::uint64_t;
inline constexpr unsigned kSlotBits = 20;
inline constexpr unsigned kConnectionIdBits = 48;
inline constexpr std::uint64_t kConnectionIdMask = (std::uint64_t{1} << kConnectionIdBits) - 1;

/// The sender's clock in units of 32 ns. The peer only echoes it.
using Stamp = Serial<struct StampTag>;
inline constexpr std::int64_t kStampNanos = 32;

enum class Type : std::uint8_t {
    // Sequenced: these carry a PSN and are resent until acknowledged.
    kMessage = 1,
    kBundle = 2,    ///< Several messages, each a record.
    kOffer = 3,     ///< Announces a large message.
    kAnswer = 4,    ///< Accepts or declines an offer.
    kSegment = 5,   ///< Some bytes of a transfer; none if it is canceled.
    kFragment = 6,  ///< A part of any other of these; see fragment.h.
    kIntro = 7,     ///< The private data of a request: the first packet, for the accept handler.
    // Control: these are built afresh each time they are sent.
    kAck = 8,
    kAckRequest = 9,
    kConnectRequest = 10,
    kConnectReply = 11,
    kClose = 12,
    kReset = 13,
    kMtuProbe = 14,  ///< Only a header and padding; see fragment.h.
    // Between a client and a listener; see query.h.
    kQuery = 15,
    kReferral = 16,
    // Sequenced too.
    kPart = 17,  ///< Of a message of several packets; see part.h.
    // Between two interfaces.
    kPing = 18,  ///< See ping.h.
};

[[nodiscard]] constexpr bool is_sequenced(Type type) noexcept {
    return type < Type::kAck || type == Type::kPart;
}
/// The one bit in which the types of a MESSAGE and a PART differ.
inline constexpr std::uint8_t kPartBit = 0x10;

/// In the type byte of a sequenced packet: `ack` holds a Stamp, and an ACK is wanted at once.
inline constexpr std::uint8_t kStampedBit = 0x80;
/// Also there: it has been sent before. If it is new to its receiver, the network has lost it.
inline constexpr std::uint8_t kResentBit = 0x40;

/// Starts every packet: type u8, handler u8, connection u48, psn u32, ack u32.
struct Header {
    Type type = Type::kMessage;
    bool stamped = false;
    std::uint8_t handler = 0;     ///< In a control packet and a segment: the version.
    ConnectionId connection = 0;  ///< The receiver's; 0 in a connect request.
    Psn psn;                      ///< In a control packet: the sender's Stamp.
    Psn ack;                      ///< The first PSN that has not reached the sender's handlers.
    bool resent = false;
};
inline constexpr std::size_t kHeaderSize = 16;
inline constexpr std::size_t kHandlerOffset = 1;
inline constexpr std::size_t kPsnOffset = 8;
inline constexpr std::size_t kAckOffset = 12;

[[nodiscard]] constexpr std::uint64_t first_word(Type type, std::uint8_t handler,
                                                 ConnectionId connection) noexcept {
    return static_cast<std::uint64_t>(type) | std::uint64_t{handler} << 8U | connection << 16U;
}

/// The first two bytes of a header: the type, with its stamped bit, and the handler.
using Kind = std::uint16_t;
[[nodiscard]] constexpr Kind kind_of(Type type, std::uint8_t handler) noexcept {
    return static_cast<Kind>(first_word(type, handler, 0));
}
[[nodiscard]] constexpr Kind with_stamp(Kind kind, bool stamped) noexcept {
    return static_cast<Kind>((kind & ~kStampedBit) | (stamped ? kStampedBit : 0));
}

/// The first word without its handler, and with a PART made a MESSAGE.
[[nodiscard]] inline std::uint64_t first_word_as_message(const std::byte* at) noexcept {
    return load<std::uint64_t>(at) & ~std::uint64_t{0xff00 | kPartBit};
}

inline void write_header(std::byte* at, Kind kind, ConnectionId connection, Psn psn,
                         Psn ack) noexcept {
    store(at, kind | connection << 16U);
    store(at + kPsnOffset, psn.raw());
    store(at + kAckOffset, ack.raw());
}

inline void write_header(std::byte* at, const Header& header) noexcept {
    const Kind kind = with_stamp(kind_of(header.type, header.handler), header.stamped);
    write_header(at, header.resent ? kind | kResentBit : kind, header.connection, header.psn,
                 header.ack);
}

[[nodiscard]] inline Psn read_psn(const std::byte* at) noexcept {
    return Psn{load<std::uint32_t>(at + kPsnOffset)};
}
[[nodiscard]] inline Psn read_ack(const std::byte* at) noexcept {
    return Psn{load<std::uint32_t>(at + kAckOffset)};
}

/// Requires kHeaderSize bytes. The type may be unknown.
[[nodiscard]] inline Header read_header(const std::byte* at) noexcept {
    const auto word = load<std::uint64_t>(at);
    return {.type = static_cast<Type>(word & (kResentBit - 1U)),
            .stamped = (word & kStampedBit) != 0,
            .handler = load<std::uint8_t>(at + kHandlerOffset),
            .connection = word >> 16U,
            .psn = read_psn(at),
            .ack = read_ack(at),
            .resent = (word & kResentBit) != 0};
}

/// A record of a bundle holds messages of one size for one handler: size u32, handler u8, a zero,
/// repeats u16, then 1 + repeats messages, each padded to a multiple of 8. Empty ones do not
/// repeat.
inline constexpr std::size_t kRecordHeaderSize = 8;
[[nodiscard]] constexpr std::size_t padded(std::size_t size) noexcept {
    return (size + 7) & ~std::size_t{7};
}
struct Record {
    std::uint8_t handler = 0;
    std::size_t size = 0;
    std::size_t repeats = 0;

    [[nodiscard]] constexpr std::uint64_t header() const noexcept {
        return size | std::uint64_t{handler} << 32U | std::uint64_t{repeats} << 48U;
    }
    [[nodiscard]] constexpr std::size_t length() const noexcept {
        return kRecordHeaderSize + (1 + repeats) * padded(size);
    }
};
[[nodiscard]] inline Record read_record(const std::byte* at) noexcept {
    return {load<std::uint8_t>(at + 4), load<std::uint32_t>(at), load<std::uint16_t>(at + 6)};
}

/// The body of an answer, and of an offer before the user's header: transfer u64, size u64.
struct Transfer {
    static constexpr std::uint64_t kDeclined = ~std::uint64_t{0};
    std::uint64_t id = 0;
    std::uint64_t size = 0;  ///< In an answer: the bytes wanted, or kDeclined.
};
inline constexpr std::size_t kTransferSize = 16;
inline void write_transfer(std::byte* at, const Transfer& transfer) noexcept {
    store(at, transfer.id);
    store(at + 8, transfer.size);
}
[[nodiscard]] inline Transfer read_transfer(const std::byte* at) noexcept {
    return {load<std::uint64_t>(at), load<std::uint64_t>(at + 8)};
}

/// Follows the header of a SEGMENT: the low 32 bits of its transfer's id, and of its offset there.
struct Segment {
    std::uint32_t transfer = 0;
    std::uint32_t offset = 0;
};
inline constexpr std::size_t kSegmentSize = 8;
/// Beside the version in the header of a SEGMENT: it may well overtake others, or be overtaken.
inline constexpr std::uint8_t kSprayedBit = 0x80;
inline void write_segment(std::byte* at, std::uint64_t transfer, std::uint64_t offset) noexcept {
    store(at, static_cast<std::uint32_t>(transfer));
    store(at + 4, static_cast<std::uint32_t>(offset));
}
[[nodiscard]] inline Segment read_segment(const std::byte* at) noexcept {
    return {load<std::uint32_t>(at), load<std::uint32_t>(at + 4)};
}

/// Whether `body` has the shape that a sequenced packet of this type needs.
[[nodiscard]] bool is_valid_body(Type type, std::span<const std::byte> body) noexcept;

/// One opening of an interface.
struct Identity {
    DeviceAddress device;
    std::uint64_t incarnation = 0;
    bool operator==(const Identity&) const = default;
};

/// Why a connection ends. Unknown values are read as kClosed.
enum class Reason : std::uint8_t {
    kClosed = 0,
    kUnknownConnection = 1,
    kRestarted = 2,
    kVersion = 3,
    kRefused = 4,
    kNoHandler = 5,
    kProtocolError = 6,
    kTimedOut = 7,
    kNoMemory = 8,
    kAbandoned = 9,  ///< Closed, with data that it had accepted for sending still undelivered.
    kRejected = 10,
    kDrained = 11,  ///< Closed, and all that it took has been handled in full.
};

/// Who sends, and to whom: 72 bytes after the header of every control packet but an ACK.
/// Its layout is the same in every version, so that a mismatch can be answered.
struct Hello {
    /// In a connect request: it may be merged with one that crosses it.
    static constexpr std::uint8_t kShared = 1;
    /// In a connect request: the first sequenced packet will be an INTRO.
    static constexpr std::uint8_t kIntroduces = 2;

    Identity sender;                       // device 32, incarnation u64
    ConnectionId sender_connection = 0;    // u48
    std::uint8_t flags = 0;                // u8
    Reason reason = Reason::kClosed;       // u8
    Psn first_psn;                         // u32
    std::uint32_t network = 0;             // u32: in a connect request, as Ping::network
    std::uint64_t target_device = 0;       // u64: fingerprint() of the receiver's device
    std::uint64_t target_incarnation = 0;  // u64
};
inline constexpr std::size_t kHelloSize = 72;

/// A datagram that tests whether the path carries its size.
struct MtuProbe {
    std::uint16_t size = 0;
    std::uint16_t round = 0;
};

/// The receiver's state: ends every control packet. 24 bytes, then the bitmap.
struct Report {
    /// `echo` is a stamp that the peer sent.
    static constexpr std::uint8_t kHasEcho = 1;
    /// No earlier packet carried this echo, so it measures a round trip.
    static constexpr std::uint8_t kFreshEcho = 2;
    /// The sender is closing and discards what it receives, so its ack will never advance.
    static constexpr std::uint8_t kRefusing = 4;
    /// The sender has asked in vain, and so has changed its path. The answers may need another too.
    static constexpr std::uint8_t kUnanswered = 8;
    /// This ACK_REQ tries a path, so its echo must not give way to that of the data behind it.
    static constexpr std::uint8_t kTrial = 16;
    /// The sender's Origin stands in place of the bitmap. write_control() sets this.
    static constexpr std::uint8_t kHasOrigin = 32;
    /// The sender lacks the receiver's Origin.
    static constexpr std::uint8_t kWantsOrigin = 64;

    Stamp sent;  ///< The stamp in its packet's header; only read.
    Stamp echo;
    std::uint32_t echo_wait = 0;  ///< The most that the echoed packet waited here, in stamps.
    std::uint16_t credit = 0;     ///< Packets that the peer may have in flight; below 2^11.
    std::uint8_t flags = 0;
    /// Packets from the ack on that have arrived in order, but are not delivered.
    std::uint32_t undelivered = 0;
    /// The largest probe that has arrived of the last round that has; zeros if none.
    MtuProbe mtu_probe;
    /// The most nanoseconds that the ack of an unstamped packet waits from now on; below 2^24.
    std::uint32_t ack_delay = 0;
    /// Packets of the whole connection that the network has lost on their way here. It wraps.
    std::uint16_t lost = 0;
    /// Bit i says that packet ack + undelivered + i has arrived.
    boost::container::static_vector<std::uint64_t, kMaxSpan / 64> sack;

    /// These two require offset < kMaxSpan.
    void set_sacked(std::uint32_t offset) noexcept {
        assert(offset < kMaxSpan);
        if (offset / 64 >= sack.size()) sack.resize(offset / 64 + 1);
        sack[offset / 64] |= std::uint64_t{1} << (offset % 64);
    }
    [[nodiscard]] bool sacked(std::uint32_t offset) const noexcept {
        assert(offset < kMaxSpan);
        return offset / 64 < sack.size() && (sack[offset / 64] >> (offset % 64) & 1U) != 0;
    }
    /// One past the highest offset that is set.
    [[nodiscard]] std::uint32_t sack_end() const noexcept;
};
inline constexpr std::size_t kReportSize = 24;
/// See origin.h.
inline constexpr std::size_t kOriginSize = 84;
/// In nanoseconds. A Report that says more means this.
inline constexpr std::int64_t kLongestAckDelay = 9'000'000;
/// Keeps the two acks of a Report well within half the circle of each other.
inline constexpr std::uint32_t kMaxUndelivered = 1U << 29U;

struct Control {
    Header header;
    Hello hello;  ///< Absent from an ACK.
    Report report;
    /// In a CLOSE with Reason::kRejected, in place of the bitmap.
    boost::container::static_vector<std::byte, kMaxPrivateData> rejection;
    /// kOriginSize bytes, or null. Requires a report without a bitmap, and no rejection.
    const std::byte* origin = nullptr;
    /// Not on the wire: where the device says that one with a Hello came from.
    const DeviceAddress* source = nullptr;
};
inline constexpr std::size_t kMaxControlSize =
    kHeaderSize + kHelloSize + kReportSize + kMaxSpan / 8;
static_assert(kMaxControlSize <= kMinMtu && kMaxPrivateData <= kMaxSpan / 8 &&
              kOriginSize <= kMaxSpan / 8);

/// Requires kMaxControlSize bytes at `at`. Returns the size.
std::size_t write_control(std::byte* at, const Control& control) noexcept;

enum class Parse : std::uint8_t {
    kOk,
    kMalformed,
    kOtherVersion,  ///< Only the header and the Hello were read.
};
/// `control` must be freshly constructed.
[[nodiscard]] Parse read_control(std::span<const std::byte> packet, Control& control) noexcept;

/// host 16, port u32, qkey u32, lid u16, pkey u16, mtu u16, link u8, flags u8, incarnation u64.
inline constexpr std::size_t kIdentitySize = 40;
void write_identity(std::byte* at, const Identity& identity) noexcept;
/// False if it holds an impossible value.
[[nodiscard]] bool read_identity(const std::byte* at, Identity& identity) noexcept;

/// 64-bit FNV-1a.
[[nodiscard]] std::uint64_t hash_bytes(std::span<const std::byte> bytes) noexcept;
/// Of the host, port and LID: what stays the same when a process restarts in the same place.
[[nodiscard]] std::uint64_t fingerprint(const DeviceAddress& device) noexcept;

}  // namespace uct_ud::wire
