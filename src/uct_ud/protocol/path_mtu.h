// The largest datagram that reaches a peer, found by probing.
#pragma once

#include <cstdint>

#include "common/clock.h"
#include "uct_ud/wire/format.h"

namespace uct_ud {

/// It starts as the smaller of the two links' MTUs, and costs nothing until one packet has been
/// lost several times running. A search then goes in rounds. Each sends probes of falling sizes,
/// down to one that is known to pass, so the peer's first answer names the largest that does.
/// It needs no timer: a search whose answer is lost is replaced by the next.
class PathMtu {
  public:
    /// `known` is from an earlier narrowed(). Rounds are numbered after `last_round`.
    PathMtu(std::uint16_t known, std::uint16_t last_round) noexcept
        : narrowed_{known}, round_{last_round} {}

    /// 0 while the path carries all that the links do.
    [[nodiscard]] std::uint16_t narrowed() const noexcept { return narrowed_; }

    /// The oldest unacknowledged packet, of this size, is being resent.
    void on_resend(Psn psn, std::uint32_t size, std::uint32_t link_mtu) noexcept;
    /// For each packet on a narrowed path, which is searched now and then in case it has widened.
    void on_send(Nanos now, std::uint32_t link_mtu) noexcept;
    /// The largest probe of that round that the peer has seen. `oldest` is the first packet that it
    /// lacks. Returns whether a search has ended and left the path different from before.
    bool on_answer(wire::MtuProbe seen, Psn oldest) noexcept;

    [[nodiscard]] bool has_probe() const noexcept { return next_size_ != 0; }
    /// Requires has_probe().
    [[nodiscard]] wire::MtuProbe take_probe() noexcept;

  private:
    [[nodiscard]] std::uint32_t size_in_use() const noexcept {
        return narrowed_ != 0 ? narrowed_ : link_mtu_;
    }
    void start_search(std::uint32_t passes, std::uint32_t link_mtu, std::uint8_t rounds) noexcept;
    void start_round(std::uint32_t largest) noexcept;

    std::uint16_t narrowed_;
    std::uint16_t round_;
    std::uint16_t next_size_ = 0;  ///< Of this round's next probe; 0 once all have gone.
    std::uint16_t step_ = 0;       ///< Between this round's probes; 0 outside a search.
    std::uint16_t passes_ = 0;     ///< The largest size that this search knows to pass.
    std::uint16_t link_mtu_ = 0;
    std::uint16_t before_search_ = 0;  ///< What `narrowed_` was.
    /// Rounds over all sizes that are still needed before the suspect's size is given up.
    std::uint8_t full_rounds_ = 0;
    std::uint8_t resends_ = 0;  ///< Of the suspect, since the last search began.
    std::uint8_t widening_tries_ = 0;
    Psn suspect_;
    Nanos widen_at_ = kNever;
};

}  // namespace uct_ud
