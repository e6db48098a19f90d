// A send buffer.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "common/clock.h"
#include "common/copy.h"
#include "common/intrusive.h"
#include "common/serial.h"
#include "uct_ud/datapath/datapath.h"

namespace uct_ud {

/// Counts the posts of an interface, so it also tells which of two packets was sent later.
using PostNumber = Serial<struct PostTag, std::uint64_t>;

/// What the sender believes of a packet that is unacknowledged.
enum class Fate : std::uint8_t {
    kInFlight,
    kSuspect,  ///< Something sent later has arrived.
    kLost,     ///< To be resent.
};

/// It has two holders: the tx window, until the peer acknowledges it, and the device, until its
/// post has finished. SendLedger::release() is the only way back to the pool.
struct alignas(64) Skb : QueueLink {
    Piece own;        ///< Its buffer, with the length of the packet so far.
    PostNumber post;  ///< The latest. There is never more than one unfinished.
    Psn psn;
    std::uint32_t stamp = 0;  ///< In its header, if marks.stamped.
    Nanos suspect_since = 0;
    /// Up to kMaxPieces - 1 pieces of user memory that follow `own`.
    Piece* user_pieces = nullptr;

    /// Cleared, in one store, when it leaves the pool.
    struct alignas(8) Marks {
        Fate fate = Fate::kInFlight;
        bool resent : 1 = false;
        bool was_overtaken_on_path : 1 = false;  ///< While it is not kInFlight, or resent.
        bool ends_run : 1 = false;
        bool stamped = false;
        /// The latest post did not copy the bytes, so they are frozen until it finishes.
        bool device_holds = false;
        std::uint8_t user_piece_count = 0;
        /// Of its latest post: 0 for the home path, else one more than the path it was sprayed on.
        std::uint8_t lane = 0;
        /// Not 0 for an overflow skb: the size of its heap block, which the device never sees.
        std::uint16_t overflow_bytes = 0;
    } marks;

    [[nodiscard]] std::byte* data() const noexcept { return own.data(); }
    [[nodiscard]] bool is_overflow() const noexcept { return marks.overflow_bytes != 0; }
    /// Takes the packet of `other`. Requires room for its bytes and its pieces.
    void copy_packet(const Skb& other) noexcept {
        own.length = 0;
        append({other.data(), other.own.length});
        marks.user_piece_count = other.marks.user_piece_count;
        std::copy_n(other.user_pieces, marks.user_piece_count, user_pieces);
    }
    /// Copies `bytes` to the end of the packet.
    void append(std::span<const std::byte> bytes) noexcept {
        copy_bytes(data() + own.length, bytes);
        own.length += static_cast<std::uint32_t>(bytes.size());
    }
    /// Has the device read `bytes`, which are not empty, after all else.
    void attach(std::span<const std::byte> bytes, std::uint32_t key) noexcept {
        assert(!bytes.empty() && marks.user_piece_count < kMaxPieces - 1);
        user_pieces[marks.user_piece_count++] = {reinterpret_cast<std::uintptr_t>(bytes.data()),
                                                 static_cast<std::uint32_t>(bytes.size()), key};
    }
};

/// A packet in the making, on the stack. It starts with room for its header.
class Draft : public Skb {
  public:
    Draft() noexcept {
        own = {reinterpret_cast<std::uintptr_t>(bytes_.data()), kPacketHeaderSize, 0};
    }
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;

  private:
    std::array<std::byte, kMaxMtu> bytes_{};
};

}  // namespace uct_ud
