#include "uct_ud/protocol/path_mtu.h"

#include <algorithm>
#include <cassert>
#include <utility>

namespace uct_ud {
namespace {

// At 10% random loss, one packet in 100,000 is lost as often as this takes.
constexpr std::uint8_t kResendsBeforeSearch = 4;
constexpr std::uint8_t kFullRoundsBeforeNarrowing = 2;
constexpr std::uint32_t kStepsPerRound = 8;
constexpr std::uint32_t kFinestStep = 8;
// The first try comes soon, in case a burst of loss only looked like a narrow path.
constexpr Nanos kFirstWideningWait = 100 * kMillisecond;
constexpr std::uint8_t kMostWideningDoublings = 9;

}  // namespace

void PathMtu::on_resend(Psn psn, std::uint32_t size, std::uint32_t link_mtu) noexcept {
    if (std::exchange(suspect_, psn) != psn) {
        resends_ = 0;
        if (std::exchange(full_rounds_, 0) > 0) step_ = next_size_ = 0;  // it was only loss
    } else if (full_rounds_ > 0 && step_ != 0) {
        // The peer has answered something later than the round, so no size is known to pass.
        passes_ = kMinMtu;
        return start_round(size_in_use());
    }
    if (size <= kMinMtu || narrowed_ == kMinMtu || ++resends_ < kResendsBeforeSearch) return;
    resends_ = 0;
    start_search(kMinMtu, link_mtu, kFullRoundsBeforeNarrowing);
}

void PathMtu::on_send(Nanos now, std::uint32_t link_mtu) noexcept {
    assert(narrowed_ != 0);
    if (widen_at_ != kNever) {
        if (now < widen_at_) return;
        start_search(narrowed_, link_mtu, 0);
        if (widening_tries_ < kMostWideningDoublings) ++widening_tries_;
    }
    widen_at_ = now + (kFirstWideningWait << widening_tries_);
}

void PathMtu::start_search(std::uint32_t passes, std::uint32_t link_mtu,
                           std::uint8_t rounds) noexcept {
    passes_ = static_cast<std::uint16_t>(passes);
    link_mtu_ = static_cast<std::uint16_t>(link_mtu);
    before_search_ = narrowed_;
    full_rounds_ = rounds;
    // A search for a cause starts at the size in use; one for more room, at the link's.
    start_round(rounds > 0 ? size_in_use() : link_mtu);
}

void PathMtu::start_round(std::uint32_t largest) noexcept {
    constexpr std::uint32_t kUnit = kStepsPerRound * kFinestStep;
    ++round_;
    next_size_ = static_cast<std::uint16_t>(largest);
    step_ = static_cast<std::uint16_t>(std::max(1U, (largest - passes_ + kUnit - 1) / kUnit) *
                                       kFinestStep);
}

wire::MtuProbe PathMtu::take_probe() noexcept {
    assert(has_probe());
    const wire::MtuProbe probe{next_size_, round_};
    // After the first, the sizes lie whole steps above the one that passes.
    const int above = next_size_ - passes_;
    next_size_ = static_cast<std::uint16_t>(above == 0 ? 0 : passes_ + (above - 1) / step_ * step_);
    return probe;
}

bool PathMtu::on_answer(wire::MtuProbe seen, Psn oldest) noexcept {
    if (step_ == 0 || seen.round != round_ || seen.size < kMinMtu) return false;
    const std::uint32_t step = std::exchange(step_, 0);
    next_size_ = 0;
    passes_ = std::clamp(seen.size, passes_, link_mtu_);
    if (full_rounds_ > 0) {
        if (oldest != suspect_ || passes_ >= size_in_use()) return false;  // it was only loss
        if (--full_rounds_ > 0) {
            start_round(size_in_use());
            return false;
        }
        widen_at_ = kNever;
        widening_tries_ = resends_ = 0;
    }
    narrowed_ = passes_ < link_mtu_ ? passes_ : 0;
    if (narrowed_ == 0 || step == kFinestStep) return narrowed_ != before_search_;
    // Two steps, since the probe just above may have been lost by chance.
    start_round(std::min<std::uint32_t>(passes_ + 2 * step, link_mtu_));
    return false;
}

}  // namespace uct_ud
