#include "uct_ud/datapath/verbs/routes.h"

#include <algorithm>
#include <memory>
#include <new>

#include "uct_ud/datapath/verbs/errors.h"

namespace uct_ud::verbs {
namespace {

constexpr std::uint64_t kSlowCall = 10 * kMillisecond;
/// A host is left alone for this many times as long as its failure took.
constexpr std::uint64_t kRestFactor = 9;
/// And all other hosts for this many.
constexpr std::uint64_t kSharedRestFactor = 4;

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
    if (const int error = create_handle(*route)) {
        const bool exhausted = error == ENOMEM;
        return Error{exhausted ? Status::kLimitReached : Status::kUnreachable,
                     "%s: cannot create an address handle for %s (%s): %s",
                     port_.name.c_str(),
                     describe(peer).data(),
                     reason(error).data(),
                     exhausted ? "the device may have no more; close endpoints to other hosts"
                               : "check that the host is up and that this port has a route to it"};
    }
    routes_.push_back(*route);
    return route.release();
}

void Routes::remove(AhRoute& route) noexcept {
    routes_.erase_and_dispose(routes_.iterator_to(route), std::default_delete<AhRoute>{});
}

bool Routes::retire_handles(std::uint64_t last_post) noexcept {
    const auto has_two = [](const AhRoute& route) { return route.ah && route.retired; };
    if (std::any_of(routes_.begin(), routes_.end(), has_two)) return false;
    for (AhRoute& route : routes_) {
        if (route.ah) route.retired = std::move(route.ah);
        route.retry_at = 0;
    }
    rest_until_ = 0;
    retired_until_ = last_post;
    return true;
}

void Routes::collect_retired(std::uint64_t finished_post) noexcept {
    if (!retired_until_ || finished_post < *retired_until_) return;
    retired_until_.reset();
    for (AhRoute& route : routes_) route.retired.reset();
}

void Routes::forget_handles() noexcept {
    rest_until_ = 0;
    for (AhRoute& route : routes_) {
        route.ah.reset();
        route.retry_at = 0;
    }
}

bool Routes::restore(AhRoute& route) noexcept {
    if (route.ah) return true;
    const std::uint64_t start = clock_.read();
    const bool is_own = route.peer.host == port_.address.host;
    if (start < route.retry_at || (start < rest_until_ && !is_own)) return false;
    if (create_handle(route) == 0) return true;
    const std::uint64_t end = clock_.read();
    if (end - start >= kSlowCall) {
        route.retry_at = end + kRestFactor * (end - start);
        rest_until_ = end + kSharedRestFactor * (end - start);
    }
    return false;
}

int Routes::create_handle(AhRoute& route) noexcept {
    ibv_ah_attr path = port_.path_to(route.peer);
    return create(route.ah, [&] { return ibv_create_ah(port_.pd(), &path); });
}

}  // namespace uct_ud::verbs
