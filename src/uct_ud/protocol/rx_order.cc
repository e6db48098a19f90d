#include "uct_ud/protocol/rx_order.h"

#include <algorithm>

namespace uct_ud {

bool RxOrder::hold(RxDescriptor& packet) noexcept {
    const Psn psn = packet.psn();
    assert(classify(psn) == Arrival::kEarly);
    const bool follows_newest = !early_.empty() && early_.back().psn().next() == psn;
    auto position = early_.end();
    if (!early_.empty() && psn.before(early_.back().psn())) {
        position = std::ranges::find_if(
            early_, [psn](const RxDescriptor& held) { return psn.before(held.psn()); });
    }
    early_.insert(position, packet);
    early_bits_[word(psn)] |= bit(psn);
    ++held_;
    return !follows_newest;
}

RxDescriptor& RxOrder::take_oldest() noexcept {
    RxDescriptor& packet = take_front(early_);
    early_bits_[word(packet.psn())] &= ~bit(packet.psn());
    --held_;
    return packet;
}

void RxOrder::write_sack(wire::Report& report) const noexcept {
    if (early_.empty()) return;
    const std::uint32_t words = early_.back().psn().ahead_of(expected_) / 64 + 1;
    const unsigned shift = expected_.raw() % 64;
    for (std::uint32_t i = 0; i < words; ++i) {
        const Psn first = expected_.plus(64 * i);
        report.sack[i] = early_bits_[word(first)] >> shift;
        if (shift != 0) report.sack[i] |= early_bits_[word(first.plus(64))] << (64 - shift);
    }
    report.sack_words = static_cast<std::uint8_t>(words);
}

}  // namespace uct_ud
