#include "uct_ud/port/port.h"

namespace uct_ud {
namespace {

constexpr Nanos kMaintenanceInterval = 10 * kMillisecond;
// How long unsignaled posts may keep buffers and routes when nobody waits for them.
constexpr Nanos kTailDelay = kMillisecond;

}  // namespace

Port::Port(Parts&& parts, Clock& clock, Iface& iface)
    : config_{std::move(parts.config)},
      thresholds_{parts.thresholds},
      log_{std::move(parts.log)},
      time_{clock},
      pool_{std::move(parts.pool)},
      datapath_{std::move(parts.datapath)},
      device_{datapath_->info()},
      identity_{device_.address, parts.incarnation},
      fingerprint_{wire::fingerprint(device_.address)},
      tx_{*datapath_, pool_, time_, parts.first_post},
      spares_{iface, config_, device_},
      routes_{*datapath_, tx_.ledger(), time_},
      credits_{device_.rx_depth},
      origin_{parts.origin} {}

// Overflow skbs that wait for the device must go back before the pool does.
Port::~Port() { destroy_datapath(); }

void Port::destroy_datapath() noexcept {
    datapath_.reset();
    tx_.on_device_gone();
}

bool Port::maintain(Nanos now) noexcept {
    backlog_.update(now, drained_at_, counters_.packets_received + datapath_->error_count(),
                    device_.rx_capacity);
    if (now < maintenance_due_) return false;
    maintenance_due_ = now + kMaintenanceInterval;
    spares_.refill_reserve();
    if (failure_) return false;
    failure_ = datapath_->maintain();
    if (failure_) log_->write(LogLevel::kError, "%s", failure_.message());
    return static_cast<bool>(failure_);
}

std::uint32_t Port::bulk_room() noexcept {
    const auto room = [this] { return bulk_queue_.room(tx_.ledger(), time_.last()); };
    if (const std::uint32_t count = room(); count > 0) return count;
    tx_.flush();
    if (!tx_.reap() && !tx_.ledger().expects_completion())
        static_cast<void>(tx_.await(tx_.ledger().posted()));
    return room();
}

void Port::on_bulk_posted(PostNumber before) noexcept {
    const auto count = static_cast<std::uint32_t>(tx_.ledger().posted().ahead_of(before));
    if (count > 0 && bulk_queue_.on_posted(tx_.ledger(), count)) tx_.signal_last();
}

void Port::watch_tail(Nanos now) noexcept {
    const SendLedger& ledger = tx_.ledger();
    if (!has_unsignaled_tail()) {
        tail_due_ = kNever;
    } else if (tail_due_ == kNever || ledger.will_finish(tail_post_)) {
        tail_post_ = ledger.posted();
        tail_due_ = now + kTailDelay;
    } else if (now >= tail_due_) {
        static_cast<void>(tx_.await(ledger.posted()));
        tail_due_ = kNever;
    }
}

IfaceStats Port::stats() const noexcept {
    IfaceStats stats = counters_;
    stats.packets_sent = tx_.post_count();
    stats.device_errors = datapath_ ? datapath_->error_count() : 0;
    stats.address_handles = routes_.route_count();
    stats.tx_buffers_in_use = pool_.in_use();
    stats.tx_overflow_bytes = pool_.overflow_bytes();
    stats.rx_spare_buffers_in_use = spares_.in_use();
    return stats;
}

}  // namespace uct_ud
