#include "uct_ud/port/route_table.h"

#include <algorithm>

#include "common/random.h"

namespace uct_ud {
namespace {

constexpr Nanos kLongestRetryInterval = kSecond;
constexpr Nanos kFirstTrialInterval = 2 * kMillisecond;
constexpr std::uint32_t kMostTrialDoublings = 12;

DeviceAddress host_part(const DeviceAddress& peer) noexcept {
    DeviceAddress host = peer;
    host.port = host.mtu = 0;
    return host;
}

}  // namespace

HostKeyOf::type HostKeyOf::operator()(const Host& host) const noexcept {
    return {host_part(host.address_), host.card_};
}

RouteTable::~RouteTable() {
    while (!retired_.empty()) forget(retired_.front());
}

Host* RouteTable::acquire(const DeviceAddress& peer, CardId card) noexcept {
    Host* host = index_.find({host_part(peer), card});
    if (host == nullptr) {
        host = new (std::nothrow) Host;
        if (host == nullptr) return nullptr;
        host->address_ = peer;
        host->card_ = card;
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
    const Result<Route*> route = datapath_.create_route_by(host.card_, host.address_);
    if (route) {
        host.route_ = *route;
        host.paths_ = static_cast<std::uint8_t>(datapath_.count_paths(*route));
        host.is_open_to_spray_ = host.paths_ > 1 && !datapath_.info().paths_need_proof;
        host.failure_.reset();
        ++route_count_;
        return true;
    }
    const bool pending = route.status() == Status::kInProgress;
    if (!pending) put_off(host, now);
    if (!pending || !host.failure_) host.failure_.reset(new (std::nothrow) Error{route.error()});
    return false;
}

void RouteTable::put_off(Host& host, Nanos now) noexcept {
    host.retry_interval_ =
        std::clamp(2 * host.retry_interval_, kMillisecond / 2, kLongestRetryInterval);
    host.retry_at_ = now + host.retry_interval_;
}

// Where routes take time, the next is begun at once. Else every other move would wait for it, and
// meanwhile return to a path that has failed.
void RouteTable::add_path(Host& host) noexcept {
    const bool was_making = host.more_ && host.more_->is_making;
    if (ask_for_path(host) && was_making) ask_for_path(host);
}

bool RouteTable::ask_for_path(Host& host) noexcept {
    if (host.made_paths() == host.paths_ || time_.last() < host.retry_at_) return false;
    if (!host.more_) host.more_.reset(new (std::nothrow) Host::MorePaths);
    if (!host.more_) return false;
    const Result<Route*> route = datapath_.create_path(host.route_, host.made_paths());
    host.more_->is_making = route.status() == Status::kInProgress;
    if (!route) {
        if (!host.more_->is_making) put_off(host, time_.last());
        return false;
    }
    host.more_->routes.push_back(*route);
    ++route_count_;
    return true;
}

std::uint32_t RouteTable::next_path(Host& host, std::uint32_t path) noexcept {
    if (path + 1 == host.made_paths()) add_path(host);
    return (path + 1) % host.made_paths();
}

std::uint32_t RouteTable::take_trial(Host& host) noexcept {
    if (host.paths_ == 1 || (host.more_ && time_.last() < host.more_->trial_at)) return 0;
    add_path(host);
    if (host.made_paths() == 1) return 0;
    Host::MorePaths& more = *host.more_;
    more.trial_at =
        time_.last() + (kFirstTrialInterval << std::min(more.trials, kMostTrialDoublings));
    return 1 + more.trials++ % (host.made_paths() - 1);
}

// A new path is the better guess, but not always: a switch may send every second one the same way,
// and two connections that search by turns would then each stay on theirs.
std::uint32_t RouteTable::take_detour(Host& host) noexcept {
    const std::uint32_t before = host.made_paths();
    add_path(host);
    if (host.made_paths() == 1) return 0;
    const std::uint64_t chance = mix(++host.more_->detours);
    if (host.made_paths() > before && chance % 2 == 0) return before;
    return 1 + static_cast<std::uint32_t>(chance / 2 % (host.made_paths() - 1));
}

void RouteTable::collect() noexcept {
    while (!retired_.empty() && ledger_.has_finished(retired_.front().last_post_)) {
        Host& host = take_front(retired_);
        route_count_ -= host.made_paths();
        for (std::uint32_t path = host.made_paths(); path-- > 0;)
            datapath_.destroy_route(host.route(path));
        forget(host);
    }
}

void RouteTable::forget(Host& host) noexcept {
    index_.erase(host);
    delete &host;
}

}  // namespace uct_ud
