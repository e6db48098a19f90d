// The addresses and routes that a socket may use, as they come and go.
#pragma once

#include <mutex>

#include "common/clock.h"
#include "uct_ud/datapath/card.h"
#include "uct_ud/datapath/udp/socket.h"

namespace uct_ud::udp {

/// Good to a few milliseconds, and several times cheaper than the precise clock.
[[nodiscard]] Nanos coarse_time() noexcept;

/// Whether a card cannot carry the full datagrams of an interface with this `mtu`.
[[nodiscard]] bool is_narrow(const LocalAddress& card, const Binding& binding,
                             std::uint32_t mtu) noexcept;
/// Without their ids. `like` has all of their addresses but the host. May throw std::bad_alloc.
[[nodiscard]] Cards rank_cards(const Binding& binding, std::uint32_t rails,
                               const DeviceAddress& like);
[[nodiscard]] DeviceAddress address_of(const Binding& binding, const Socket& socket) noexcept;

/// What a datagram must tell the kernel, which routes by its destination alone.
struct Departure {
    std::optional<IpAddress> source;
    std::uint32_t interface_index = 0;
};

/// Nothing announces a change to a process that may not use netlink, so it is read when asked for.
class LocalNetwork {
  public:
    /// May throw std::bad_alloc.
    LocalNetwork(const Socket& socket, const Config& config, HostNetwork host, Binding binding);

    /// Returns whether anything has changed.
    bool update(Nanos max_age) noexcept;
    /// As in Datapath.
    [[nodiscard]] const Cards& cards() const noexcept { return cards_; }
    [[nodiscard]] DeviceAddress current_address() const noexcept;
    [[nodiscard]] std::optional<std::uint8_t> distance(CardId card,
                                                       const IpAddress& to) const noexcept;
    [[nodiscard]] bool is_this_host(const DeviceAddress& peer) const noexcept;

    /// Why nothing can reach `peer`, or null.
    [[nodiscard]] const char* obstacle(const DeviceAddress& peer) const noexcept;
    /// The address of `peer` to send to. Requires that there is no obstacle.
    [[nodiscard]] IpAddress choose_among(const DeviceAddress& peer) const noexcept;
    /// Empty for a card that has gone.
    [[nodiscard]] std::optional<Departure> departure(CardId card,
                                                     const IpAddress& to) const noexcept;
    [[nodiscard]] const Binding& binding() const noexcept { return binding_; }

  private:
    /// When a reading is due again. One that takes long is repeated seldom.
    struct Pace {
        Nanos read_at = coarse_time();
        Nanos least_age = 0;
    };

    [[nodiscard]] std::optional<HostNetwork> read_if_due(Pace& pace, Nanos max_age) const;
    void adopt(Binding binding);
    [[nodiscard]] bool speaks(const IpAddress& ip) const noexcept;
    [[nodiscard]] const LocalAddress* find(CardId card) const noexcept;

    const Socket& socket_;
    const std::string device_;
    const std::uint32_t rails_;
    const bool follows_;
    const pid_t process_ = getpid();
    HostNetwork host_;
    Binding binding_;
    Cards cards_;
    CardId last_id_ = kAnyCard;
    Pace pace_;
    // For current_address().
    mutable std::mutex mutex_;
    mutable Pace address_pace_;
    mutable DeviceAddress address_;
};

}  // namespace uct_ud::udp
