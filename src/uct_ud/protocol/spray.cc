#include "uct_ud/protocol/spray.h"

namespace uct_ud {
namespace {

constexpr double kSamplesInMean = 8;
// A path is replaced each time the queues above the mean add up to this part of a round trip.
// Replacing every path that is above it would only move the queues about.
constexpr double kExcessForChange = 0.6;
constexpr Nanos kAvoidedRoundTrips = 256;  // after a first loss; each further one doubles it
constexpr Nanos kLongestAvoidance = 10 * kSecond;

Nanos stamps_between(std::uint32_t earlier, std::uint32_t later) noexcept {
    return static_cast<std::int32_t>(later - earlier) * wire::kStampNanos;
}

}  // namespace

// The two clocks drift, so the delay of an empty path is kept within what each sample allows.
void Spray::on_sample(const Sample& sample) noexcept {
    const std::uint32_t lowest =
        sample.least_delay -
        static_cast<std::uint32_t>(sample.round_trip_queue / wire::kStampNanos);
    if (!empty_delay_ || stamps_between(*empty_delay_, lowest) > 0) empty_delay_ = lowest;
    if (stamps_between(*empty_delay_, sample.most_delay) < 0) empty_delay_ = sample.most_delay;
    const auto queue =
        static_cast<double>(std::max<Nanos>(0, stamps_between(*empty_delay_, sample.least_delay)));
    mean_queue_ += (queue - mean_queue_) / kSamplesInMean;
    excess_ += std::max(0.0, queue - mean_queue_);
    const bool is_slow = excess_ >= kExcessForChange * static_cast<double>(sample.least_rtt);
    if (is_slow) excess_ = 0;
    slow_echo_ = is_slow ? std::optional{sample.echo} : std::nullopt;
}

void Spray::on_arrival(const Skb& skb) noexcept {
    Lane& lane = lanes_[skb.marks.lane];
    if (!is_overtaken(skb)) lane.newest_arrived = skb.post;
    if (skb.marks.lane == 0 || !skb.marks.ends_run || skb.marks.resent) return;
    if (lane.losses_in_a_row > 0) --lane.losses_in_a_row;
    if (skb.marks.stamped && slow_echo_ == wire::Stamp{skb.stamp}) return;
    safest_ = skb.marks.lane - 1U;
    good_[good_end_++ % good_.size()] = static_cast<std::uint8_t>(*safest_);
    good_count_ += good_count_ < good_.size() ? 1U : 0U;
}

void Spray::on_loss(const Skb& skb, Nanos now, Nanos round_trip, std::uint32_t paths) noexcept {
    Lane& lane = lanes_[skb.marks.lane];
    if (skb.marks.lane == 0 || now < lane.avoided_until) return;
    const Nanos pause = (kAvoidedRoundTrips * std::min(round_trip, kSecond))
                        << std::min(lane.losses_in_a_row++, 16U);
    lane.avoided_until = now + std::min(pause, kLongestAvoidance);
    // So many are congestion, which no choice of path helps.
    const auto avoided =
        std::ranges::count_if(lanes_, [now](const Lane& each) { return now < each.avoided_until; });
    if (4 * static_cast<std::uint32_t>(avoided) <= 3 * paths) return;
    for (Lane& each : lanes_) each = {.newest_arrived = each.newest_arrived};
}

}  // namespace uct_ud
