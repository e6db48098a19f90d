// The ways to each host: which of its addresses to send to, and whether it has been answering.
#pragma once

#include <array>
#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "uct_ud/datapath/datapath.h"
#include "uct_ud/datapath/udp/socket.h"

namespace uct_ud::udp {

/// Each further path costs an interface a descriptor and a port.
inline constexpr std::uint32_t kPaths = 32;
static_assert(kPaths <= kMaxPaths);

/// Good to a few milliseconds, and several times cheaper than the precise clock.
[[nodiscard]] Nanos coarse_time() noexcept;

/// The last datagram from one IP address.
struct Contact {
    static constexpr Nanos kLongAgo = -kSecond;

    Nanos time = kLongAgo;
    std::uint16_t port = 0;
    std::uint32_t users = 0;
};

/// One address of a host.
struct Target {
    SocketAddress address;  ///< Its port is set for each send.
    Contact* contact = nullptr;
    /// The interface to leave by, where the kernel would take another; otherwise 0.
    std::uint32_t interface_index = 0;
    /// Whether trains may go this way: runs of datagrams that the kernel cuts from one buffer.
    bool takes_trains = false;
    int logged_errno = 0;
};

class HostRoute;

/// One path to a host. All its paths lead to the same address, each from another socket.
class PathRoute : public Route {
  public:
    static PathRoute& of(const Destination& to) noexcept {
        return *static_cast<PathRoute*>(to.route);
    }

    [[nodiscard]] HostRoute& host() const noexcept { return *host_; }
    /// 0 is that of the main socket.
    [[nodiscard]] std::uint32_t path() const noexcept { return path_; }
    /// The address in use.
    [[nodiscard]] Target& target() const noexcept { return *target_; }
    [[nodiscard]] bool is_silent(Nanos now) const noexcept {
        return !is_this_host_ && now - target_->contact->time >= kSilence;
    }
    /// Whether it is a first path and not silent, at the cost of the second test alone.
    [[nodiscard]] bool is_plain(Nanos now) const noexcept {
        return is_this_host_ || now - target_->contact->time < plain_for_;
    }

  protected:
    static constexpr Nanos kSilence = 100 * kMillisecond;

  private:
    friend class Routes;

    HostRoute* host_ = nullptr;
    Target* target_ = nullptr;  ///< The first of the host's, which spares each send a load.
    Nanos plain_for_ = kSilence;
    std::uint32_t path_ = 0;
    bool is_this_host_ = false;
};

/// A host's first path, which owns the others.
///
/// The routing table ranks a host's addresses, but only an answer proves one. So datagrams that go
/// unanswered are copied to the other addresses, and the route moves to one that is heard from.
class HostRoute : public PathRoute, public boost::intrusive::list_base_hook<> {
  public:
    /// For each datagram to a silent host. May change target(); returns those that get a copy.
    [[nodiscard]] std::span<const Target> search(std::uint32_t port, Nanos now) noexcept;

  private:
    friend class Routes;

    std::vector<Target> targets_;
    std::unique_ptr<std::array<PathRoute, kPaths - 1>> further_;
    Nanos asked_at_ = Contact::kLongAgo;  ///< When the present wait for an answer began.
};

class Routes {
  public:
    Routes(const Socket& socket, HostNetwork host, Binding binding) noexcept
        : socket_{socket}, host_{std::move(host)}, binding_{std::move(binding)} {}
    Routes(const Routes&) = delete;
    Routes& operator=(const Routes&) = delete;
    ~Routes();

    /// Why nothing could ever reach `peer`, or null.
    [[nodiscard]] const char* obstacle(const DeviceAddress& peer) const noexcept;
    /// Requires that there is no obstacle. Null if there is no memory.
    [[nodiscard]] HostRoute* add(const DeviceAddress& peer) noexcept;
    /// With all its paths.
    void remove(HostRoute& route) noexcept;

    [[nodiscard]] std::uint32_t count_paths(const PathRoute& route) const noexcept;
    /// Requires 0 < path < count_paths(). Null if there is no memory.
    [[nodiscard]] static PathRoute* add_path(HostRoute& first, std::uint32_t path) noexcept;

    /// Datagrams have just come from these.
    void on_arrivals(std::span<const SocketAddress> sources) noexcept;

  private:
    struct Hash {
        std::size_t operator()(const IpAddress& ip) const noexcept {
            return std::hash<std::string_view>{}(
                {reinterpret_cast<const char*>(ip.data()), ip.size()});
        }
    };

    [[nodiscard]] bool is_this_host(const AddressList& addresses) const noexcept;
    /// Those worth trying, the likeliest first.
    [[nodiscard]] AddressList rank(const AddressList& addresses) const noexcept;
    [[nodiscard]] std::uint32_t forced_interface(const IpAddress& ip) const noexcept;

    const Socket& socket_;
    HostNetwork host_;
    Binding binding_;
    boost::intrusive::list<HostRoute> routes_;
    std::unordered_map<IpAddress, Contact, Hash> contacts_;
};

}  // namespace uct_ud::udp
