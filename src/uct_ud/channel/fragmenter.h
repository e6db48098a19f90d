// Sends over a path that is narrower than the links: the probes, and packets in fragments.
#pragma once

#include "uct_ud/channel/peer.h"
#include "uct_ud/channel/scheduler.h"
#include "uct_ud/port/port.h"
#include "uct_ud/protocol/path_mtu.h"

namespace uct_ud {

class Fragmenter {
  public:
    Fragmenter(Port& port, const Peer& peer, Task& task) noexcept
        : port_{port},
          peer_{peer},
          task_{task},
          // Starting from the PSN makes it unlikely that the peer remembers a round of this number.
          mtu_{peer.checkpoint().path_mtu,
               static_cast<std::uint16_t>(peer.checkpoint().next_psn.raw() * 61)} {}

    [[nodiscard]] const PathMtu& mtu() const noexcept { return mtu_; }
    /// The most that may follow the header of a packet that needs no fragments.
    [[nodiscard]] std::uint32_t path_payload() const noexcept {
        return mtu_.narrowed() == 0 ? peer_.max_payload()
                                    : mtu_.narrowed() - std::uint32_t{wire::kHeaderSize};
    }
    [[nodiscard]] bool is_needed(const Skb& skb) const noexcept {
        return mtu_.narrowed() != 0 && size_of(skb) > mtu_.narrowed();
    }

    /// Whether post() has sent some of this packet and not all, so that its header must stay.
    [[nodiscard]] bool has_begun(const Skb& skb) const noexcept {
        return sent_ > 0 && psn_ == skb.psn;
    }
    /// Posts copies of a packet whose header is written, but for its stamp. Returns false if the
    /// device had no room for them all; a later call goes on from there.
    [[nodiscard]] bool post(Skb& skb) noexcept;

    /// Each packet that is posted passes here, with whether it is a resend of the oldest.
    void on_posted(const Skb& skb, bool oldest_again) noexcept;
    /// `oldest` is the first packet that the peer lacks.
    void on_report(const wire::Report& report, Psn oldest) noexcept;
    /// Posts the probes that are due.
    void post_probes() noexcept;

  private:
    [[nodiscard]] static std::uint32_t size_of(const Skb& skb) noexcept;
    [[nodiscard]] std::uint32_t link_mtu() const noexcept {
        return peer_.max_payload() + std::uint32_t{wire::kHeaderSize};
    }

    Port& port_;
    const Peer& peer_;
    Task& task_;
    PathMtu mtu_;
    Psn psn_;
    std::uint32_t next_ = 0;  ///< The offset in the body of packet `psn_` that goes next.
    std::uint32_t sent_ = 0;  ///< How much of that body has gone.
};

}  // namespace uct_ud
