#include "uct_ud/protocol/rx_order.h"

#include <algorithm>

namespace uct_ud {

bool RxOrder::hold(RxDescriptor& packet) noexcept {
    const Psn psn = packet.psn();
    assert(classify(psn) == Arrival::kEarly);
    auto position = early_.end();
    if (!early_.empty() && psn.before(early_.back().psn())) {
        position = std::ranges::find_if(
            early_, [psn](const RxDescriptor& held) { return psn.before(held.psn()); });
    }
    early_.insert(position, packet);
    ++held_;
    return note(psn);
}

std::uint32_t RxOrder::pass_noted() noexcept {
    const Psn first = expected_;
    const Psn stop = early_.empty() ? end_ : early_.front().psn();
    for (; early_count_ > 0 && expected_ != stop &&
           (early_bits_[word(expected_)] & bit(expected_)) != 0;
         advance()) {
        early_bits_[word(expected_)] &= ~bit(expected_);
        --early_count_;
    }
    return expected_.ahead_of(first);
}

RxDescriptor& RxOrder::take_oldest() noexcept {
    RxDescriptor& packet = take_front(early_);
    early_bits_[word(packet.psn())] &= ~bit(packet.psn());
    --held_;
    --early_count_;
    return packet;
}

void RxOrder::write_sack(wire::Report& report) const noexcept {
    if (early_count_ == 0) return;
    const std::uint32_t words = (end_.ahead_of(expected_) - 1) / 64 + 1;
    const unsigned shift = expected_.raw() % 64;
    for (std::uint32_t i = 0; i < words; ++i) {
        const Psn first = expected_.plus(64 * i);
        report.sack.push_back(early_bits_[word(first)] >> shift);
        if (shift != 0) report.sack[i] |= early_bits_[word(first.plus(64))] << (64 - shift);
    }
}

}  // namespace uct_ud
