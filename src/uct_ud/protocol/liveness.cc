#include "uct_ud/protocol/liveness.h"

#include <algorithm>
#include <utility>

namespace uct_ud {
namespace {

constexpr Nanos kLongestInterval = 250 * kMillisecond;
constexpr Nanos kFewestAsks = 32;  // within one peer timeout
constexpr std::uint32_t kFutileAnswers = 16;

}  // namespace

Liveness::Verdict Liveness::update(Wait wait, Nanos now, Nanos read_until, Nanos answer_due,
                                   Nanos probe_timeout, Nanos peer_timeout) noexcept {
    const Wait before = std::exchange(wait_, wait);
    const bool progressed = std::exchange(progressed_, false);
    const bool heard = std::exchange(heard_, false);
    if (wait == Wait::kNothing) {
        deadline_ = kNever;
        return Verdict::kFine;
    }

    // Time in which we did not run is not the peer's silence. A silence that is long enough already
    // only waits for our receive queue to be read.
    if (deadline_ < now - peer_timeout / kFewestAsks) {
        if (deadline_ - silent_since_ <= peer_timeout) silent_since_ += now - deadline_;
        if (deadline_ - stalled_since_ <= peer_timeout) stalled_since_ += now - deadline_;
    }
    if (before == Wait::kNothing || heard || progressed) {
        silent_since_ = now;
        silent_asks_ = 0;
    }
    if (wait != before || progressed || (heard && wait == Wait::kApplication)) {
        interval_ = std::min(probe_timeout, peer_timeout / 4);
        ask_at_ = now + peer_timeout / 8 + interval_;
        stalled_since_ = now;
        retries_ = futile_answers_ = 0;
    }
    // Something may begin to wait for the answer, which is then due sooner.
    if (retries_ == 0) ask_at_ = std::min(ask_at_, std::max(answer_due, now) + interval_);

    // The peer is there and the data will be resent, so only many such answers are a reason to
    // wait.
    if (std::exchange(answered_, false)) {
        interval_ = std::min(interval_, probe_timeout << std::min(futile_answers_ / 4, 20U));
        ask_at_ = now + interval_;
    }

    // The answer may be waiting in our own queue. The slack keeps a short one from delaying this.
    const auto has_expired = [&](Nanos since) {
        return std::min(now, read_until + peer_timeout / 4) - since >= peer_timeout;
    };
    Verdict verdict = Verdict::kFine;
    if (has_expired(silent_since_)) {
        verdict = Verdict::kSilent;
    } else if (futile_answers_ >= kFutileAnswers && has_expired(stalled_since_)) {
        verdict = Verdict::kBlackHole;
    } else if (now >= ask_at_) {
        const Nanos longest =
            std::min(std::max({kLongestInterval, probe_timeout, (now - stalled_since_) / 8}),
                     peer_timeout / kFewestAsks);
        // Doubling would make the mean wait unbounded where half of the round trips fail.
        interval_ = std::min(interval_ + interval_ / 2, longest);
        ask_at_ = now + interval_;
        ++retries_;
        ++silent_asks_;
        verdict = Verdict::kAskAgain;
    }
    const Nanos silent_at = silent_since_ + peer_timeout;
    deadline_ = silent_at > now ? std::min(ask_at_, silent_at) : ask_at_;
    return verdict;
}

}  // namespace uct_ud
