#include "uct_ud/endpoint/keepalive.h"

namespace uct_ud {
namespace {

// A step is short, and its answers fit a receive queue.
constexpr std::size_t kSlotsPerStep = 4096;
constexpr unsigned kChecksPerStep = 128;
constexpr Nanos kLongestStepInterval = kMillisecond;

Nanos or_never(std::chrono::nanoseconds setting) noexcept {
    return setting.count() == 0 ? kNever : setting.count();
}

}  // namespace

Keepalive::Keepalive(const Port& port, Endpoints& endpoints) noexcept
    : endpoints_{endpoints},
      incarnation_{port.identity().incarnation},
      user_limit_{port.config().keepalive == kAutoTime ? port.peer_timeout()
                                                       : or_never(port.config().keepalive)},
      library_limit_{std::min(user_limit_, or_never(port.config().idle_timeout))},
      shortest_limit_{std::min(library_limit_, port.peer_timeout())} {}

void Keepalive::sweep(Nanos now) noexcept {
    const ConnectionTable& table = endpoints_.table();
    if (slot_ == 0) {
        next_sweep_ = kNever;
        earliest_sweep_ = now + std::max(shortest_limit_ / 16, kMicrosecond);
    }
    const std::size_t end = std::min(slot_ + kSlotsPerStep, table.slot_count());
    for (unsigned checks = 0; slot_ < end && checks < kChecksPerStep; ++slot_) {
        Connection* connection = table.slot(slot_);
        if (connection == nullptr) continue;
        if (check_time(*connection) <= now) {
            // A flow that waits for its peer is probing it already.
            Flow* flow = endpoints_.activate(*connection);
            connection->touch(now);
            if (flow != nullptr && flow->wait() == Liveness::Wait::kNothing) {
                static_cast<void>(flow->completions().check(nullptr));
                ++checks;
            }
        }
        watch(*connection);
    }
    if (slot_ >= table.slot_count()) slot_ = 0;
    next_step_ = now + std::min(kLongestStepInterval, shortest_limit_ / 1024);
}

}  // namespace uct_ud
