// Which path each run of segments takes.
#pragma once

#include <array>
#include <optional>

#include "uct_ud/memory/skb.h"
#include "uct_ud/wire/format.h"

namespace uct_ud {

/// A path whose run has arrived in good time takes another, so each gets as many as it carries.
/// Any other is replaced by the next in rotation, and one that has lost a packet is avoided.
class Spray {
  public:
    /// How much of a round trip was spent on the way there.
    struct Sample {
        wire::Stamp echo;
        /// Bounds of the peer's clock at the arrival, less the echo, in stamps.
        std::uint32_t least_delay = 0;
        std::uint32_t most_delay = 0;
        Nanos round_trip_queue = 0;  ///< The most that it can have queued.
        Nanos least_rtt = 0;
    };

    /// `next(path)` returns the one after `path` that has a route.
    template <class Next>
    [[nodiscard]] std::uint32_t choose(Nanos now, Next next) noexcept {
        while (good_count_ > 0) {
            const std::uint8_t path = good_[(good_end_ - good_count_--) % good_.size()];
            if (!is_avoided(path, now)) return path;
        }
        for (std::uint32_t tries = 0; tries < kMaxPaths; ++tries) {
            cursor_ = next(cursor_);
            if (!is_avoided(cursor_, now)) break;
        }
        return cursor_;
    }
    /// The path that has last delivered or become home, unless it is in doubt since.
    [[nodiscard]] std::optional<std::uint32_t> safest(Nanos now) const noexcept {
        return safest_ && !is_avoided(*safest_, now) ? safest_ : std::nullopt;
    }
    [[nodiscard]] bool is_avoided(std::uint32_t path, Nanos now) const noexcept {
        return now < lanes_[path + 1].avoided_until;
    }

    /// Comes before the arrivals that the same report tells of.
    void on_sample(const Sample& sample) noexcept;
    /// For a packet whose latest post is known to have arrived.
    void on_arrival(const Skb& skb) noexcept;
    void on_loss(const Skb& skb, Nanos now, Nanos round_trip, std::uint32_t paths) noexcept;
    /// After a silence, what had delivered before is no guide. Resends follow the probes.
    void on_new_home(std::uint32_t path) noexcept { safest_ = path; }
    /// The numbers now stand for other paths.
    void forget_paths() noexcept { *this = {}; }

    /// Whether a later packet on its own path has arrived.
    [[nodiscard]] bool is_overtaken(const Skb& skb) const noexcept {
        const std::optional<PostNumber>& newest = lanes_[skb.marks.lane].newest_arrived;
        return newest && skb.post.before(*newest);
    }
    /// The mean of the queues on the way there, which only a smaller window can shorten.
    [[nodiscard]] Nanos queue() const noexcept { return static_cast<Nanos>(mean_queue_); }

  private:
    struct Lane {
        std::optional<PostNumber> newest_arrived;
        Nanos avoided_until = 0;
        std::uint32_t losses_in_a_row = 0;
    };

    std::array<Lane, kMaxPaths + 1> lanes_{};  ///< By Skb::Marks::lane.
    std::array<std::uint8_t, 16> good_{};
    std::uint32_t good_end_ = 0;
    std::uint32_t good_count_ = 0;
    std::uint32_t cursor_ = 0;
    std::optional<std::uint32_t> safest_;
    std::optional<std::uint32_t> empty_delay_;  ///< As Sample::least_delay, without a queue.
    std::optional<wire::Stamp> slow_echo_;
    double mean_queue_ = 0;
    double excess_ = 0;  ///< Of the samples over the mean, since the last slow one.
};

}  // namespace uct_ud
