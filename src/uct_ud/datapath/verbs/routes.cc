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
    const int error = maker_.make(peer, Urgency::kNeeded, route->ah);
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

void Routes::remove(AhRoute& route) noexcept {
    routes_.erase_and_dispose(routes_.iterator_to(route), std::default_delete<AhRoute>{});
}

void Routes::refresh(AhRoute& route) noexcept {
    if (!port_.is_roce() || !route.ah || route.refreshing.is_linked()) return;
    if (clock_.read() >= route.next_refresh) refreshing_.push_back(route);
}

bool Routes::adopt_refreshed(std::uint64_t last_post) noexcept {
    const std::size_t retired_before = retired_.size();
    // With thousands of silent hosts, the others wait for a thread anyway.
    std::size_t tries = HandleMaker::kMostOptionalThreads;
    for (auto next = refreshing_.begin(); next != refreshing_.end() && tries-- > 0;) {
        AhRoute& route = *next++;
        if (!reserve_retired(1)) break;
        AhHandle fresh;
        const int error = maker_.make(route.peer, Urgency::kOptional, fresh);
        if (error == EINPROGRESS) continue;
        if (error == 0) retired_.push_back({std::exchange(route.ah, std::move(fresh)), last_post});
        route.next_refresh = clock_.read() + kRefreshInterval;
        route.refreshing.unlink();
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
}

void Routes::forget_handles() noexcept {
    for (AhRoute& route : routes_) route.ah.reset();
    refreshing_.clear();
    maker_.disown_attempts();
}

bool Routes::restore(AhRoute& route) noexcept {
    return route.ah || maker_.make(route.peer, Urgency::kNeeded, route.ah) == 0;
}

}  // namespace uct_ud::verbs
