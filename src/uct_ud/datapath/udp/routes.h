// The ways to each address: how to leave for it, and whether it has been answering.
#pragma once

#include <array>
#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <unordered_map>

#include "uct_ud/datapath/datapath.h"
#include "uct_ud/datapath/udp/local_network.h"
#include "uct_ud/datapath/udp/train_watch.h"

namespace uct_ud::udp {

/// Each further path costs an interface a descriptor and a port.
inline constexpr std::uint32_t kPaths = 32;
static_assert(kPaths <= kMaxPaths);

/// The last datagram from one IP address.
struct Contact {
    static constexpr Nanos kLongAgo = -kSecond;

    Nanos time = kLongAgo;
    std::uint32_t users = 0;
};

/// One address of a host, as one card reaches it.
struct Target {
    SocketAddress address;  ///< Its port is set for each send.
    Contact* contact = nullptr;
    Departure departure;
    TrainWatch trains;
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
    [[nodiscard]] Target& target() const noexcept { return *target_; }
    [[nodiscard]] bool is_silent(Nanos now) const noexcept {
        return !is_this_host_ && now - target_->contact->time >= kSilence;
    }
    /// Whether it is a first path and not silent, at the cost of the second test alone.
    [[nodiscard]] bool is_plain(Nanos now) const noexcept {
        return is_this_host_ || now - target_->contact->time < plain_for_;
    }

  private:
    friend class Routes;

    static constexpr Nanos kSilence = 100 * kMillisecond;

    HostRoute* host_ = nullptr;
    Target* target_ = nullptr;  ///< The host's, which spares each send a load.
    Nanos plain_for_ = kSilence;
    std::uint32_t path_ = 0;
    bool is_this_host_ = false;
};

/// A host's first path, which owns the others.
class HostRoute : public PathRoute, public boost::intrusive::list_base_hook<> {
    friend class Routes;

    Target own_target_;
    CardId card_ = kAnyCard;
    std::unique_ptr<std::array<PathRoute, kPaths - 1>> further_;
};

class Routes {
  public:
    Routes(const Socket& socket, const LocalNetwork& network) noexcept
        : socket_{socket}, network_{network} {}
    Routes(const Routes&) = delete;
    Routes& operator=(const Routes&) = delete;
    ~Routes();

    /// Requires that there is no obstacle. Null if there is no memory.
    [[nodiscard]] HostRoute* add(CardId card, const DeviceAddress& peer) noexcept;
    /// The host's addresses or routes have changed.
    void aim_all() noexcept;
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

    void aim(HostRoute& route) const noexcept;

    const Socket& socket_;
    const LocalNetwork& network_;
    boost::intrusive::list<HostRoute> routes_;
    std::unordered_map<IpAddress, Contact, Hash> contacts_;
};

}  // namespace uct_ud::udp
