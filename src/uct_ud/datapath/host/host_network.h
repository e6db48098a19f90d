// What follows from this host's addresses and routes.
#pragma once

#include <string_view>
#include <vector>

#include "uct_ud/datapath/host/network.h"

namespace uct_ud {

/// Whether the interface's name is one that container and virtual machine managers give to the
/// networks inside one host.
[[nodiscard]] bool is_private_bridge(const LocalAddress& local) noexcept;

/// This host as it was when it was read.
class HostNetwork {
  public:
    /// May throw std::bad_alloc.
    static Result<HostNetwork> read();
    HostNetwork(std::vector<LocalAddress> addresses, std::vector<KernelRoute> routes);

    /// Preferred ones first: the one that the default route would use, then others that other
    /// hosts may reach.
    [[nodiscard]] const std::vector<LocalAddress>& addresses() const noexcept { return addresses_; }
    [[nodiscard]] const std::vector<KernelRoute>& routes() const noexcept { return routes_; }
    [[nodiscard]] bool has_address(const IpAddress& ip) const noexcept;
    /// The most specific, or null. With `interface`, one that leaves by it.
    [[nodiscard]] const KernelRoute* route_to(const IpAddress& ip,
                                              std::string_view interface = {}) const noexcept;
    /// The interface's own, IPv4's before IPv6's; or null.
    [[nodiscard]] const KernelRoute* default_route(std::string_view interface) const noexcept;

    bool operator==(const HostNetwork&) const = default;

  private:
    std::vector<LocalAddress> addresses_;
    std::vector<KernelRoute> routes_;
};

}  // namespace uct_ud
