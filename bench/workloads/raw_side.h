// The floor: a copy and a post for each message, no state for a peer, and no reliability.
#pragma once

#include <array>

#include "shmverbs/programs/endpoint.h"
#include "side.h"

namespace workloads {

class RawSide {
  public:
    RawSide() {
        for (std::uint32_t slot = 0; slot < kReceives; ++slot) REQUIRE(device_.receive(slot) == 0);
    }

    void add_peer(RawSide& other) {
        peer_ = other.device_.qp->qp_num;
        other.peer_ = device_.qp->qp_num;
    }

    bool try_send(std::uint32_t /*peer*/, Bytes message) {
        for (ibv_wc completion; posted_ - finished_ == kSends;) {
            if (ibv_poll_cq(device_.send_cq, 1, &completion) == 1) finished_ += kSignalEvery;
        }
        const void* source = message.data();
        unsigned flags = IBV_SEND_INLINE;
        if (message.size() > device_.options.max_inline) {
            source = std::memcpy(device_.send_slot(posted_ % kSends), source, message.size());
            flags = 0;
        }
        if (++posted_ % kSignalEvery == 0) flags |= IBV_SEND_SIGNALED;
        ibv_sge piece = device_.sge(static_cast<const char*>(source),
                                    static_cast<std::uint32_t>(message.size()));
        REQUIRE(device_.post(device_.send_wr(peer_, &piece, flags)) == 0);
        return true;
    }

    void progress() {
        std::array<ibv_wc, kPoll> completions;
        const int polled = ibv_poll_cq(device_.recv_cq, kPoll, completions.data());
        if (polled <= 0) return;
        const auto count = static_cast<std::size_t>(polled);
        std::array<ibv_sge, kPoll> pieces;
        std::array<ibv_recv_wr, kPoll + 1> reposts;
        for (std::size_t i = 0; i < count; ++i) {
            const char* slot = device_.receive_slot(completions[i].wr_id);
            inbox_.add(slot + kGrh);
            pieces[i] = device_.sge(slot, kSlotSize);
            reposts[i] = {completions[i].wr_id, &reposts[i + 1], &pieces[i], 1};
        }
        reposts[count - 1].next = nullptr;
        ibv_recv_wr* refused = nullptr;
        REQUIRE(ibv_post_recv(device_.qp, reposts.data(), &refused) == 0);
        received_ += count;
    }

    Inbox& inbox() { return inbox_; }
    [[nodiscard]] std::optional<std::uint64_t> packets_received() const { return received_; }

  private:
    static constexpr std::uint32_t kSends = 128;
    static constexpr std::uint32_t kReceives = 1024;
    static constexpr std::uint32_t kSignalEvery = 32;
    static constexpr int kPoll = 16;
    static constexpr EndpointOptions kQueues{.sends = kSends, .receives = kReceives};

    Inbox inbox_;
    Endpoint device_{kQueues};
    std::uint32_t peer_ = 0;
    std::uint64_t posted_ = 0;
    std::uint64_t finished_ = 0;
    std::uint64_t received_ = 0;
};

}  // namespace workloads
