#include "uct_ud/datapath/udp/routes.h"

#include <memory>
#include <new>

namespace uct_ud::udp {

Routes::~Routes() { routes_.clear_and_dispose(std::default_delete<HostRoute>{}); }

void Routes::aim(HostRoute& route) const noexcept {
    Target& target = route.own_target_;
    target.departure =
        network_.departure(route.card_, target.address.ip()).value_or(target.departure);
    target.trains.allow(socket_.segments_sends);
}

void Routes::aim_all() noexcept {
    for (HostRoute& route : routes_) aim(route);
}

HostRoute* Routes::add(CardId card, const DeviceAddress& peer) noexcept try {
    const IpAddress ip = network_.choose_among(peer);
    auto route = std::make_unique<HostRoute>();
    Contact& contact = contacts_[ip];
    ++contact.users;
    route->host_ = route.get();
    route->target_ = &route->own_target_;
    route->is_this_host_ = network_.is_this_host(peer);
    route->card_ = card;
    route->own_target_ = {.address = {socket_.family, ip, network_.binding().local.interface_index},
                          .contact = &contact};
    aim(*route);
    routes_.push_back(*route);
    return route.release();
} catch (const std::bad_alloc&) {
    return nullptr;
}

void Routes::remove(HostRoute& route) noexcept {
    const Target& target = route.own_target_;
    if (--target.contact->users == 0) contacts_.erase(target.address.ip());
    routes_.erase_and_dispose(routes_.iterator_to(route), std::default_delete<HostRoute>{});
}

// Whoever names ports has opened just those in a firewall, and counts on one for each interface.
std::uint32_t Routes::count_paths(const PathRoute& route) const noexcept {
    return route.is_this_host_ || network_.binding().first_port != 0 ? 1 : kPaths;
}

PathRoute* Routes::add_path(HostRoute& first, std::uint32_t path) noexcept {
    if (!first.further_) first.further_.reset(new (std::nothrow) std::array<PathRoute, kPaths - 1>);
    if (!first.further_) return nullptr;
    PathRoute& route = (*first.further_)[path - 1];
    route = static_cast<const PathRoute&>(first);
    route.path_ = path;
    route.plain_for_ = 0;
    return &route;
}

void Routes::on_arrivals(std::span<const SocketAddress> sources) noexcept {
    const Nanos now = coarse_time();
    for (const SocketAddress& source : sources) {
        const auto found = contacts_.find(source.ip());
        if (found != contacts_.end()) found->second.time = now;
    }
}

}  // namespace uct_ud::udp
