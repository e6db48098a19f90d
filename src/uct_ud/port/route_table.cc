#include "uct_ud/port/route_table.h"

#include <algorithm>

namespace uct_ud {
namespace {

constexpr Nanos kLongestRetryInterval = kSecond;

DeviceAddress host_part(const DeviceAddress& peer) noexcept {
    DeviceAddress host = peer;
    host.port = host.mtu = 0;
    return host;
}

}  // namespace

HostKeyOf::type HostKeyOf::operator()(const Host& host) const noexcept {
    return {host_part(host.address_)};
}

RouteTable::~RouteTable() {
    while (!retired_.empty()) forget(retired_.front());
}

Host* RouteTable::acquire(const DeviceAddress& peer) noexcept {
    Host* host = index_.find({host_part(peer)});
    if (host == nullptr) {
        host = new (std::nothrow) Host;
        if (host == nullptr) return nullptr;
        host->address_ = peer;
        index_.insert(*host);
    }
    unlink<Host>(*host);
    ++host->users_;
    return host;
}

void RouteTable::release(Host& host) noexcept {
    if (--host.users_ > 0) return;
    if (host.route_ == nullptr) return forget(host);
    host.last_post_ = ledger_.posted();
    retired_.push_back(host);
}

bool RouteTable::resolve(Host& host) noexcept {
    if (host.route_ != nullptr) return true;
    const Nanos now = time_.read();
    if (now < host.retry_at_) return false;
    const Result<Route*> route = datapath_.create_route(host.address_);
    if (route) {
        host.route_ = *route;
        host.failure_.reset();
        ++route_count_;
        return true;
    }
    const bool pending = route.status() == Status::kInProgress;
    if (!pending) {
        host.retry_interval_ =
            std::clamp(2 * host.retry_interval_, kMillisecond / 2, kLongestRetryInterval);
        host.retry_at_ = now + host.retry_interval_;
    }
    if (!pending || !host.failure_) host.failure_.reset(new (std::nothrow) Error{route.error()});
    return false;
}

void RouteTable::collect() noexcept {
    while (!retired_.empty() && ledger_.has_finished(retired_.front().last_post_)) {
        datapath_.destroy_route(retired_.front().route_);
        --route_count_;
        forget(take_front(retired_));
    }
}

void RouteTable::forget(Host& host) noexcept {
    index_.erase(host);
    delete &host;
}

}  // namespace uct_ud
