#include "uct_ud/channel/fragmenter.h"

#include "common/random.h"
#include "uct_ud/protocol/stamp.h"
#include "uct_ud/wire/fragment.h"

namespace uct_ud {
namespace {

/// Appends the bytes of `packet` from `begin` to `end`, whichever of its pieces hold them.
void append_part(Skb& fragment, const Skb& packet, std::size_t begin, std::size_t end) noexcept {
    std::size_t start = 0;
    for (std::size_t i = 0; i <= packet.marks.user_piece_count; ++i) {
        const Piece& piece = i == 0 ? packet.own : packet.user_pieces[i - 1];
        const std::size_t from = std::max(begin, start);
        const std::size_t to = std::min(end, start + piece.length);
        if (from < to) fragment.append({piece.data() + (from - start), to - from});
        start += piece.length;
    }
}

}  // namespace

std::uint32_t Fragmenter::size_of(const Skb& skb) noexcept {
    std::uint32_t size = skb.own.length;
    for (const Piece& piece : std::span{skb.user_pieces, skb.marks.user_piece_count}) {
        size += piece.length;
    }
    return size;
}

bool Fragmenter::post(Skb& skb) noexcept {
    assert(is_needed(skb));
    Transmitter& tx = port_.tx();
    const auto total = static_cast<std::uint32_t>(size_of(skb) - wire::kHeaderSize);
    const auto room = static_cast<std::uint32_t>(wire::fragment_room(mtu_.narrowed()));
    if (!has_begun(skb)) {
        psn_ = skb.psn;
        sent_ = next_ = 0;
        // A short queue drops the end of every burst, so each resend starts somewhere else.
        if (skb.marks.fate == Fate::kLost) {
            next_ =
                static_cast<std::uint32_t>(mix(tx.ledger().posted().raw()) % total) / room * room;
        }
        if (skb.marks.stamped) {
            skb.stamp = data_stamp(port_.time().read()).raw();
            wire::store(skb.data() + wire::kAckOffset, skb.stamp);
        }
    }
    const BatchScope batch{tx, true};
    while (sent_ < total) {
        if (!tx.can_post_data() || !tx.can_take_data(false)) return false;
        const std::uint32_t size = std::min({room, total - next_, total - sent_});
        Skb& fragment = tx.take();
        wire::write_fragment(fragment.data(), wire::read_header(skb.data()), next_, total);
        fragment.own.length = wire::kFragmentOverhead;
        append_part(fragment, skb, wire::kHeaderSize + next_, wire::kHeaderSize + next_ + size);
        tx.post(fragment, nullptr, peer_.destination(), false);
        next_ = (next_ + size) % total;
        sent_ += size;
    }
    sent_ = 0;
    // For loss detection it has left with its last fragment. The device has only copies.
    skb.post = tx.ledger().posted();
    skb.marks.device_holds = false;
    return true;
}

void Fragmenter::on_posted(const Skb& skb, bool oldest_again) noexcept {
    if (oldest_again) mtu_.on_resend(skb.psn, size_of(skb), link_mtu());
    if (mtu_.narrowed() != 0) mtu_.on_send(port_.time().read(), link_mtu());
    if (mtu_.has_probe()) task_.wake_now();
}

void Fragmenter::on_report(const wire::Report& report, Psn oldest) noexcept {
    if (!mtu_.on_answer(report.mtu_probe, oldest)) return;
    port_.log().write(LogLevel::kInfo, "the path to peer %s carries datagrams of %zu bytes",
                      peer_.process().describe().data(), path_payload() + wire::kHeaderSize);
}

void Fragmenter::post_probes() noexcept {
    Transmitter& tx = port_.tx();
    while (mtu_.has_probe() && peer_.lifecycle().is_connected()) {
        if (!tx.can_post_data() || !tx.can_take_data(false)) return task_.block();
        tx.flush();  // in a train with a larger datagram, a probe could be dropped along with it
        const wire::MtuProbe probe = mtu_.take_probe();
        Skb& skb = tx.take();
        wire::write_mtu_probe(skb.data(), peer_.remote_id(), probe);
        skb.own.length = probe.size;
        tx.post(skb, nullptr, peer_.destination(), false);
    }
}

}  // namespace uct_ud
