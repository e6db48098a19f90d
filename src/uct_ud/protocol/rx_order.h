// Puts one peer's packets back in order.
#pragma once

#include "uct_ud/memory/rx_descriptors.h"
#include "uct_ud/wire/format.h"

namespace uct_ud {

class RxOrder {
  public:
    enum class Arrival : std::uint8_t { kNext, kEarly, kDuplicate, kImpossible };

    explicit RxOrder(Psn expected) noexcept : expected_{expected} {}

    [[nodiscard]] Arrival classify(Psn psn) const noexcept {
        if (psn == expected_) return Arrival::kNext;
        if (psn.before(expected_)) return Arrival::kDuplicate;
        if (psn.ahead_of(expected_) >= wire::kMaxSpan) return Arrival::kImpossible;
        return (early_bits_[word(psn)] & bit(psn)) != 0 ? Arrival::kDuplicate : Arrival::kEarly;
    }

    /// The next packet to deliver, which is also what we acknowledge.
    [[nodiscard]] Psn expected() const noexcept { return expected_; }
    void advance() noexcept { expected_ = expected_.next(); }
    /// For the peer's first PSN.
    void expect(Psn psn) noexcept { expected_ = psn; }

    /// Holds a kEarly packet. Returns whether it opens a gap or falls into one.
    bool hold(RxDescriptor& packet) noexcept;
    /// The same for one that needs nothing more, and so is only remembered.
    bool note(Psn psn) noexcept {
        assert(classify(psn) == Arrival::kEarly);
        const bool follows_newest = early_count_ > 0 && psn == end_;
        if (early_count_++ == 0 || !psn.before(end_)) end_ = psn.next();
        early_bits_[word(psn)] |= bit(psn);
        return !follows_newest;
    }
    /// Advances over those that are now next, and returns how many.
    std::uint32_t pass_noted() noexcept;
    /// The held packet that is now next, or null.
    [[nodiscard]] RxDescriptor* take_next() noexcept {
        return !early_.empty() && early_.front().psn() == expected_ ? &take_oldest() : nullptr;
    }
    /// Requires held() > 0.
    [[nodiscard]] RxDescriptor& take_oldest() noexcept;
    /// Requires held() == 0.
    void forget_noted() noexcept {
        early_bits_ = {};
        early_count_ = 0;
    }
    [[nodiscard]] std::uint32_t held() const noexcept { return held_; }
    /// Held or noted.
    [[nodiscard]] std::uint32_t early_count() const noexcept { return early_count_; }

    void write_sack(wire::Report& report) const noexcept;

  private:
    static std::size_t word(Psn psn) noexcept { return psn.raw() % wire::kMaxSpan / 64; }
    static std::uint64_t bit(Psn psn) noexcept { return std::uint64_t{1} << (psn.raw() % 64); }

    std::array<std::uint64_t, wire::kMaxSpan / 64> early_bits_{};  // by PSN modulo the span
    RxDescriptorList early_;                                       // by PSN
    std::uint32_t held_ = 0;
    Psn end_;  ///< Behind the newest early packet.
    std::uint32_t early_count_ = 0;
    Psn expected_;
};

}  // namespace uct_ud
