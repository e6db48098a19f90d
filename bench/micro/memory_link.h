// The cheapest device that works: one copy into the other end's ring, in the same thread.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "uct_ud/datapath/datapath.h"

namespace uct_ud::micro {

struct PacketRing {
    static constexpr std::uint16_t kMtu = 4096;
    static constexpr std::uint32_t kSlots = 1024;
    static constexpr std::uint32_t kPollBatch = 16;

    // The padding keeps the slots' first lines out of each other's cache sets.
    struct alignas(64) Slot {
        std::array<std::byte, kMtu + 64> bytes;
    };

    std::vector<Slot> slots = std::vector<Slot>(kSlots);
    std::array<Received, kSlots> packets;
    std::uint32_t written = 0;
    std::uint32_t read = 0;
};

class MemoryLink final : public Datapath {
  public:
    /// The rings outlive it.
    MemoryLink(std::uint32_t port, PacketRing& in, PacketRing& out)
        : info_{.kind = DatapathKind::kVerbs,
                .device = "memory",
                .address = {.port = port,
                            .lid = 1,
                            .mtu = PacketRing::kMtu,
                            .link = LinkKind::kInfiniBand},
                .max_inline = 64,
                .max_pieces = kMaxPieces,
                .tx_depth = 256,
                .rx_depth = PacketRing::kSlots - PacketRing::kPollBatch,
                .tx_buffers = Config{}.tx_buffers,
                .rx_spares = Config{}.rx_spare_buffers},
          in_{in},
          out_{out} {}

    [[nodiscard]] const DatapathInfo& info() const noexcept override { return info_; }

    void post_one(const Piece& piece, std::uint32_t, const Destination&) noexcept override {
        transmit({&piece, 1});
    }
    void post(std::span<const Post> posts) noexcept override {
        for (const Post& post : posts) transmit({post.pieces, post.piece_count});
    }
    std::uint32_t reap() noexcept override { return std::exchange(finished_, 0); }
    void signal_tail() noexcept override {}

    ReceivedBatch poll() noexcept override {
        const std::uint32_t first = in_.read % PacketRing::kSlots;
        const std::uint32_t count =
            std::min({in_.written - in_.read, PacketRing::kSlots - first, PacketRing::kPollBatch});
        in_.read += count;
        return {&in_.packets[first], count, in_.read == in_.written};
    }
    const std::byte* retain(const Received& packet) noexcept override {
        return retained_.emplace_back(packet.data, packet.data + packet.length).data();
    }
    void release(const std::byte* retained) noexcept override {
        std::erase_if(retained_, [&](const auto& copy) { return copy.data() == retained; });
    }
    void set_aside(const Received&) noexcept override { std::abort(); }  // it has no thread

    Error check_reachable(const DeviceAddress&) const noexcept override { return {}; }
    Result<Route*> create_route(const DeviceAddress&) noexcept override { return &route_; }
    void destroy_route(Route*) noexcept override {}
    Result<Registration*> register_memory(std::span<const std::byte>) noexcept override {
        return &registration_;
    }
    void deregister_memory(Registration*) noexcept override {}

    [[nodiscard]] std::span<const int> event_fds() const noexcept override { return {}; }
    Nanos arm(bool) noexcept override { return 0; }
    Error maintain() noexcept override { return {}; }
    [[nodiscard]] std::uint64_t error_count() const noexcept override { return 0; }

  private:
    void transmit(std::span<const Piece> pieces) noexcept {
        ++finished_;
        if (out_.written - out_.read == info_.rx_depth) return;  // Dropped, as UD does.
        const std::uint32_t slot = out_.written++ % PacketRing::kSlots;
        std::byte* const data = out_.slots[slot].bytes.data();
        std::uint32_t length = 0;
        for (const Piece& piece : pieces) {
            std::memcpy(data + length, piece.data(), piece.length);
            length += piece.length;
        }
        out_.packets[slot] = {data, length, slot};
    }

    DatapathInfo info_;
    PacketRing& in_;
    PacketRing& out_;
    std::uint32_t finished_ = 0;
    Route route_;
    Registration registration_;
    std::vector<std::vector<std::byte>> retained_;
};

}  // namespace uct_ud::micro
