#include "uct_ud/datapath/verbs/routes.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <new>
#include <utility>

#include "uct_ud/datapath/verbs/errors.h"

namespace uct_ud::verbs {
namespace {

using Urgency = HandleMaker::Urgency;

/// A handle that is younger than this is not made again, though each connection to a slow host
/// asks.
constexpr std::uint64_t kRefreshInterval = 50 * kMillisecond;

bool is_unicast(const DeviceAddress& peer) noexcept {
    constexpr std::uint32_t kMulticastQpn = 0xffffff;
    constexpr std::uint16_t kFirstMulticastLid = 0xc000;
    if (peer.port < 2 && peer.link != LinkKind::kEfa) return false;  // the management QPs
    if (peer.port >= kMulticastQpn || peer.host == Gid{} || peer.host[0] == 0xff) return false;
    if (is_ipv4(peer.host) && peer.host[12] >= 224) return false;
    return peer.link != LinkKind::kInfiniBand || (peer.lid != 0 && peer.lid < kFirstMulticastLid);
}

/// Null if there is none.
const char* find_obstacle(const DeviceAddress& own, const DeviceAddress& peer) noexcept {
    const auto is_roce = [](const DeviceAddress& address) {
        return address.link == LinkKind::kRoceV1 || address.link == LinkKind::kRoceV2;
    };
    if (is_roce(own) && is_roce(peer)) {
        if (own.link != peer.link || is_ipv4(own.host) != is_ipv4(peer.host)) {
            return "the GIDs differ in RoCE version or IP family: set gid_index so that they agree";
        }
    } else if (own.link != peer.link) {
        return "they are different kinds of network: set datapath and device so that they agree";
    }
    if (!is_unicast(peer) || peer.qkey >> 31U != 0) {
        return "no interface can have that address: pass the peer's address() unchanged";
    }
    if (own.link == LinkKind::kInfiniBand && !Subnet{own.host, 64}.contains(peer.host)) {
        return "they are on different InfiniBand subnets: set device to a port of the same fabric";
    }
    if (((own.pkey ^ peer.pkey) & 0x7fffU) != 0 || ((own.pkey | peer.pkey) & 0x8000U) == 0) {
        return "they share no partition with a full member: set pkey to one that both ports have";
    }
    return nullptr;
}

}  // namespace

Routes::~Routes() { routes_.clear_and_dispose(std::default_delete<AhRoute>{}); }

Error Routes::check_reachable(const DeviceAddress& peer) const noexcept {
    const char* obstacle = find_obstacle(port_.address, peer);
    if (obstacle == nullptr) return {};
    return Error{Status::kUnreachable,  "%s cannot be reached from %s on %s: %s",
                 describe(peer).data(), describe(port_.address).data(),
                 port_.name.c_str(),    obstacle};
}

Result<AhRoute*> Routes::add(const DeviceAddress& peer) noexcept {
    std::unique_ptr<AhRoute> route{new (std::nothrow) AhRoute};
    if (!route) return call_failed(port_.name.c_str(), "allocate a route", ENOMEM);
    route->peer = peer;
    const int error = make(*route, Urgency::kNeeded, route->ah);
    if (error == EINPROGRESS) {
        return Error{Status::kInProgress,
                     "%s: the address handle for %s is still waiting for its host: check that the "
                     "host is up",
                     port_.name.c_str(), describe(peer).data()};
    }
    if (error != 0) {
        const bool exhausted = error == ENOMEM;
        return Error{exhausted ? Status::kLimitReached : Status::kUnreachable,
                     "%s: cannot create an address handle for %s (%s): %s",
                     port_.name.c_str(),
                     describe(peer).data(),
                     reason(error).data(),
                     exhausted ? "the device may have no more; close endpoints to other hosts"
                               : "check that the host is up and that this port has a route to it"};
    }
    route->next_refresh = clock_.read() + kRefreshInterval;
    routes_.push_back(*route);
    return route.release();
}

int Routes::make(const AhRoute& route, Urgency urgency, AhHandle& out) noexcept {
    const int error = maker_.make(route.peer, route.path, urgency, out);
    if (error == ENOMEM) budget_.on_shortage(clock_.read());
    return error;
}

std::uint32_t Routes::count_paths(const AhRoute& route) const noexcept {
    return std::min(port_.count_paths(route.peer), 1 + budget_.most());
}

Result<AhRoute*> Routes::add_path(AhRoute& first, std::uint32_t path) noexcept {
    if (first.sibling->is_pending && first.sibling->path != path) remove(*first.sibling);
    if (!first.sibling->is_pending) {
        auto* const added = new (std::nothrow) AhRoute;
        if (added == nullptr) return call_failed(port_.name.c_str(), "allocate a route", ENOMEM);
        added->peer = first.peer;
        added->first = &first;
        added->sibling = std::exchange(first.sibling, added);
        added->path = path;
        added->is_pending = true;
        routes_.push_back(*added);
    }
    AhRoute& route = *first.sibling;
    const int error = make_further(route);
    if (error == EINPROGRESS) return Error{Status::kInProgress, "the handle is being made"};
    if (error != 0) {
        remove(route);
        return Error{error == ENOMEM ? Status::kLimitReached : Status::kUnreachable,
                     "%s: no address handle for path %u to %s (%s)",
                     port_.name.c_str(),
                     path,
                     describe(first.peer).data(),
                     reason(error).data()};
    }
    route.is_pending = false;
    return &route;
}

int Routes::make_further(AhRoute& route) noexcept {
    route.has_share = route.has_share || budget_.take(route.path);
    const int error = route.has_share ? make(route, Urgency::kOptional, route.ah) : ENOMEM;
    if (error == EINPROGRESS) return error;
    if (error != 0) give_up_share(route);
    route.next_refresh = clock_.read() + kRefreshInterval;
    return error;
}

void Routes::give_up_share(AhRoute& route) noexcept {
    if (!std::exchange(route.has_share, false)) return;
    budget_.give_back();
    maker_.abandon(route.peer, route.path);
    if (route.refreshing.is_linked()) refresh_next(route);
}

void Routes::remove(AhRoute& route) noexcept {
    if (route.path == 0 && route.sibling->is_pending) remove(*route.sibling);
    give_up_share(route);
    AhRoute* before = &route;
    while (before->sibling != &route) before = before->sibling;
    before->sibling = route.sibling;
    routes_.erase_and_dispose(routes_.iterator_to(route), std::default_delete<AhRoute>{});
}

// All at once would start a thread for each path whenever a peer is slow.
void Routes::refresh(AhRoute& route) noexcept {
    AhRoute& used = route.ah ? route : *route.first;
    if (!port_.is_roce() || !used.ah || used.refreshing.is_linked()) return;
    if (clock_.read() < used.next_refresh) return;
    for (AhRoute* other = used.sibling; other != &used; other = other->sibling) {
        if (other->refreshing.is_linked()) return;
    }
    refreshing_.push_back(used);
    for (AhRoute* other = used.sibling; other != &used; other = other->sibling)
        other->is_stale = true;
}

void Routes::refresh_next(AhRoute& done) noexcept {
    done.refreshing.unlink();
    done.is_stale = false;
    AhRoute* next = nullptr;
    for (AhRoute* other = done.sibling; other != &done; other = other->sibling) {
        if (other->is_stale && other->ah) next = other;
    }
    if (next != nullptr) refreshing_.push_back(*next);
}

bool Routes::adopt_refreshed(std::uint64_t last_post) noexcept {
    const std::size_t retired_before = retired_.size();
    // With thousands of silent hosts, the others wait for a thread anyway.
    std::size_t tries = HandleMaker::kMostOptionalThreads;
    for (auto next = refreshing_.begin(); next != refreshing_.end() && tries-- > 0;) {
        AhRoute& route = *next++;
        if (!reserve_retired(1)) break;
        AhHandle fresh;
        const int error = make(route, Urgency::kOptional, fresh);
        if (error == EINPROGRESS) continue;
        route.next_refresh = clock_.read() + kRefreshInterval;
        if (error != 0) {  // the host's other paths would fare no better
            route.refreshing.unlink();
            continue;
        }
        retired_.push_back({std::exchange(route.ah, std::move(fresh)), last_post});
        refresh_next(route);
    }
    return retired_.size() > retired_before;
}

bool Routes::shed(std::uint64_t last_post) noexcept {
    const std::size_t retired_before = retired_.size();
    for (std::uint32_t lowest = kMaxPaths / 2; lowest > 0 && must_shed(); lowest /= 2) {
        for (AhRoute& route : routes_) {
            if (!route.has_share || route.path < lowest) continue;
            if (!must_shed() || !reserve_retired(1)) break;
            if (route.ah) retired_.push_back({std::move(route.ah), last_post});
            give_up_share(route);
        }
    }
    return retired_.size() > retired_before;
}

bool Routes::retire_handles(std::uint64_t last_post) noexcept {
    if (!reserve_retired(routes_.size())) return false;
    for (AhRoute& route : routes_) {
        if (route.ah) retired_.push_back({std::move(route.ah), last_post});
    }
    forget_handles();
    return true;
}

bool Routes::reserve_retired(std::size_t more) noexcept try {
    retired_.reserve(std::bit_ceil(retired_.size() + more));
    return true;
} catch (const std::bad_alloc&) {
    return false;
}

void Routes::collect(std::uint64_t finished_post) noexcept {
    const auto is_free = [&](const Retired& each) { return each.last_post <= finished_post; };
    retired_.erase(retired_.begin(), std::ranges::partition_point(retired_, is_free));
    maker_.collect();
    if (budget_.is_cut()) budget_.recover(clock_.read());
}

void Routes::forget_handles() noexcept {
    refreshing_.clear();
    for (AhRoute& route : routes_) {
        route.ah.reset();
        route.next_refresh = 0;
        route.is_stale = false;
        give_up_share(route);
    }
    maker_.disown_attempts();
}

AhRoute* Routes::restore(AhRoute& route) noexcept {
    if (route.ah) return &route;
    if (route.path == 0) return make(route, Urgency::kNeeded, route.ah) == 0 ? &route : nullptr;
    if (clock_.read() >= route.next_refresh && make_further(route) == 0) return &route;
    return restore(*route.first);
}

}  // namespace uct_ud::verbs
