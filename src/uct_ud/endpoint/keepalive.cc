#include "uct_ud/endpoint/keepalive.h"

namespace uct_ud {
namespace {

constexpr std::size_t kSlotsPerSweep = 64;

}  // namespace

Nanos Keepalive::limit(bool library_owns) const noexcept {
    const auto or_never = [](std::chrono::nanoseconds setting) {
        return setting.count() == 0 ? kNever : setting.count();
    };
    return std::min(or_never(config_.keepalive),
                    library_owns ? or_never(config_.idle_timeout) : kNever);
}

void Keepalive::sweep(Nanos now) noexcept {
    const ConnectionTable& table = endpoints_.table();
    due_ = kNever;
    if (table.size() == 0) return;
    if (slot_ >= table.slot_count()) slot_ = 0;
    const std::size_t end = std::min(slot_ + kSlotsPerSweep, table.slot_count());
    for (; slot_ < end; ++slot_) {
        Connection* connection = table.slot(slot_);
        if (connection == nullptr || connection->flow() != nullptr ||
            connection->lifecycle().phase() != Lifecycle::Phase::kEstablished ||
            now - connection->idle_since() < limit(connection->lifecycle().library_owns())) {
            continue;
        }
        if (Flow* flow = endpoints_.activate(*connection)) {
            static_cast<void>(flow->completions().check(nullptr));
        }
    }
    const auto steps =
        static_cast<Nanos>((table.slot_count() + kSlotsPerSweep - 1) / kSlotsPerSweep);
    due_ = now + std::max(limit(true) / 8 / steps, kMicrosecond);
}

}  // namespace uct_ud
