#include "uct_ud/endpoint/loss_alarm.h"

#include "uct_ud/endpoint/inspect.h"

namespace uct_ud {
namespace {

// A period is heavy if it loses one packet in so many, and enough of them to rule chance out.
constexpr std::uint64_t kHeavySpacing = 20;
constexpr std::uint32_t kFewestLost = 8;
constexpr Nanos kShortestPeriod = 500 * kMillisecond;
constexpr Nanos kLongestPeriod = 60 * kSecond;
// One burst, as from an incast or a cable that dies, can touch two periods.
constexpr std::uint32_t kLastingPeriods = 3;
// Heavy loss after so long without any is news.
constexpr Nanos kQuietAfterLoss = 600 * kSecond;

}  // namespace

Volume LossAlarm::volume_of(const Connection& suspect) const noexcept {
    const Checkpoint now = checkpoint_of(suspect);
    return suspect_.is_incoming ? now.received : now.sent;
}

void LossAlarm::warn(const Connection& suspect) noexcept {
    const Volume all = marked_.since(first_);
    const double share =
        all.lost() / std::max<double>(static_cast<double>(all.packets()), all.lost());
    port_.log().write(LogLevel::kWarning,
                      "the network keeps losing packets, %.0f%% of those %s peer %s. They are "
                      "resent, which slows the job: ud_stat shows which host or link is at fault",
                      100 * share, suspect_.is_incoming ? "from" : "to",
                      suspect.process().describe().data());
}

bool LossAlarm::stays_suspect(const Connection& suspect, Nanos now) noexcept {
    const Volume volume = volume_of(suspect);
    const Volume period = volume.since(marked_);
    // A job that computes between its exchanges needs several for one period.
    if (period.lost() < kFewestLost) {
        return period.packets() < kFewestLost * kHeavySpacing &&
               now - marked_at_ < kLongestPeriod && (period.lost() > 0 || heavy_periods_ > 0);
    }
    if (period.lost() * kHeavySpacing < period.packets()) return false;
    marked_ = volume;
    marked_at_ = now;
    if (++heavy_periods_ < kLastingPeriods) return true;
    if (now >= std::exchange(quiet_until_, now + kQuietAfterLoss)) warn(suspect);
    return true;
}

void LossAlarm::judge(Nanos now) noexcept {
    due_ = now + kShortestPeriod;
    const Port::Lossy latest = port_.take_lossy();
    const Connection* suspect = table_.find(suspect_.id);
    if (suspect != nullptr && stays_suspect(*suspect, now)) return;
    suspect_ = latest;
    suspect = table_.find(latest.id);
    if (suspect != nullptr) first_ = marked_ = volume_of(*suspect);
    marked_at_ = now;
    heavy_periods_ = 0;
}

}  // namespace uct_ud
