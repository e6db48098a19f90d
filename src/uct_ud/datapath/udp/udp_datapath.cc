#include "uct_ud/datapath/udp/udp_datapath.h"

#include <poll.h>

#include <algorithm>
#include <new>
#include <utility>

#include <boost/intrusive/list.hpp>

#include "uct_ud/datapath/udp/backlog.h"
#include "uct_ud/datapath/udp/local_address.h"
#include "uct_ud/datapath/udp/receiver.h"
#include "uct_ud/datapath/udp/sender.h"
#include "uct_ud/datapath/udp/socket.h"

namespace uct_ud {
namespace udp {
namespace {

/// The owner of event_fds() waits only for input, so a full send buffer is retried by the clock.
constexpr Nanos kBacklogRetry = 200 * kMicrosecond;

struct OwnedRoute : UdpRoute, boost::intrusive::list_base_hook<> {};

DatapathInfo make_info(const LocalAddress& local, const Socket& socket, const Config& config) {
    return {.kind = DatapathKind::kUdp,
            .device = local.name(),
            .address = {.host = local.ip,
                        .port = socket.port,
                        .mtu = static_cast<std::uint16_t>(socket.mtu),
                        .link = LinkKind::kUdp},
            .max_inline = socket.mtu,
            .max_pieces = kMaxPieces,
            .tx_depth = config.tx_queue_depth,
            .rx_depth = socket.rx_depth,
            .rx_capacity = socket.rx_capacity,
            .tx_buffers = config.tx_buffers,
            .rx_spares = config.rx_spare_buffers,
            .needs_registration = false,
            .ack_delay = 50 * kMicrosecond,
            .tolerated_rtt = kMillisecond};
}

/// A post finishes when the kernel has taken or refused it: within the call, unless the send
/// buffer is full. It then waits in the backlog, and the send queue's depth holds the caller back.
class UdpDatapath final : public Datapath {
  public:
    struct Parts {
        LocalAddress local;
        std::vector<LocalAddress> host_addresses;
        Socket socket;
        Mapping receive_memory;
        Mapping backlog_memory;
    };

    UdpDatapath(Parts parts, const Config& config, const Log& log)
        : socket_{std::move(parts.socket)},
          event_fd_{socket_.fd.get()},
          info_{make_info(parts.local, socket_, config)},
          interface_index_{parts.local.interface_index},
          host_addresses_{std::move(parts.host_addresses)},
          backlog_{info_.tx_depth, socket_.mtu, std::move(parts.backlog_memory)},
          sender_{socket_, log},
          receiver_{socket_, config.rx_spare_buffers, std::move(parts.receive_memory)} {}
    ~UdpDatapath() override { routes_.clear_and_dispose(std::default_delete<OwnedRoute>{}); }

    [[nodiscard]] const DatapathInfo& info() const noexcept override { return info_; }

    void post_one(const Piece& piece, std::uint32_t /*flags*/,
                  const Destination& destination) noexcept override {
        if (backlog_.empty() && sender_.send_one(piece, destination)) [[likely]] {
            ++finished_;
            return;
        }
        backlog_.push({.pieces = &piece, .piece_count = 1, .destination = destination});
    }
    void post(std::span<const Post> posts) noexcept override {
        const std::size_t sent = backlog_.empty() ? sender_.send(posts) : 0;
        finished_ += static_cast<std::uint32_t>(sent);
        for (const Post& waiting : posts.subspan(sent)) backlog_.push(waiting);
    }
    std::uint32_t reap() noexcept override {
        send_backlog();
        return std::exchange(finished_, 0);
    }
    void signal_tail() noexcept override {}

    ReceivedBatch poll() noexcept override {
        send_backlog();
        return receiver_.poll();
    }
    const std::byte* retain(const Received& packet) noexcept override {
        return receiver_.retain(packet);
    }
    void release(const std::byte* retained) noexcept override { receiver_.release(retained); }
    /// The kernel holds no buffer of ours between calls, so there is nothing to stop.
    void stop_receiving() noexcept override {}

    Error check_reachable(const DeviceAddress& peer) const noexcept override {
        const char* const reason = obstacle(peer);
        if (reason == nullptr) return {};
        return Error{Status::kUnreachable, "%s cannot reach %s: %s", describe(info_.address).data(),
                     describe(peer).data(), reason};
    }
    Result<Route*> create_route(const DeviceAddress& peer) noexcept override {
        if (const Error error = check_reachable(peer)) return error;
        auto* const route = new (std::nothrow) OwnedRoute;
        if (route == nullptr) {
            return Error{Status::kNoMemory, "out of memory for a route to %s",
                         describe(peer).data()};
        }
        route->host = peer.host;
        route->address = SocketAddress{peer.host, interface_index_};
        route->takes_trains = socket_.segments_sends;
        routes_.push_back(*route);
        return route;
    }
    void destroy_route(Route* route) noexcept override {
        routes_.erase_and_dispose(routes_.iterator_to(*static_cast<OwnedRoute*>(route)),
                                  std::default_delete<OwnedRoute>{});
    }

    Result<Registration*> register_memory(std::span<const std::byte> /*bytes*/) noexcept override {
        return &any_memory_;
    }
    void deregister_memory(Registration* /*registration*/) noexcept override {}

    [[nodiscard]] std::span<const int> event_fds() const noexcept override {
        return {&event_fd_, 1};
    }
    Nanos arm(bool want_sends) noexcept override {
        send_backlog();
        pollfd input{.fd = event_fd_, .events = POLLIN};
        if ((want_sends && finished_ > 0) || ::poll(&input, 1, 0) > 0) return 0;
        return backlog_.empty() ? kNever : kBacklogRetry;
    }

    Error maintain() noexcept override { return {}; }
    [[nodiscard]] std::uint64_t error_count() const noexcept override {
        return sender_.error_count() + receiver_.error_count();
    }

  private:
    void send_backlog() noexcept {
        while (!backlog_.empty()) [[unlikely]] {
            const std::size_t sent = sender_.send(backlog_.front());
            if (sent == 0) return;
            backlog_.pop(sent);
            finished_ += static_cast<std::uint32_t>(sent);
        }
    }

    [[nodiscard]] bool is_this_host(const IpAddress& ip) const noexcept {
        return is_loopback(ip) ||
               std::ranges::find(host_addresses_, ip, &LocalAddress::ip) != host_addresses_.end();
    }

    /// Why nothing could ever reach `peer`, or null.
    [[nodiscard]] const char* obstacle(const DeviceAddress& peer) const noexcept {
        if (peer.link != LinkKind::kUdp) {
            return "the datapaths differ; set the same datapath (UCTUD_DATAPATH) on both sides";
        }
        if (peer.port == 0 || peer.port > 0xffff || !is_unicast(peer.host)) {
            return "no interface can have that address; pass the peer's address on unchanged";
        }
        if (is_ipv4(peer.host) != socket_.ipv4) {
            return "the IP versions differ; set device (UCTUD_DEVICE) to the same kind of address "
                   "on both sides";
        }
        if (is_loopback(info_.address.host) && !is_this_host(peer.host)) {
            return "a loopback address reaches only this host; set device (UCTUD_DEVICE) to a "
                   "network interface";
        }
        return nullptr;
    }

    Socket socket_;
    int event_fd_;
    std::uint32_t finished_ = 0;
    DatapathInfo info_;
    std::uint32_t interface_index_;
    std::vector<LocalAddress> host_addresses_;
    Registration any_memory_;
    boost::intrusive::list<OwnedRoute> routes_;
    Backlog backlog_;
    Sender sender_;
    Receiver receiver_;
};

}  // namespace
}  // namespace udp

Result<std::unique_ptr<Datapath>> open_udp_datapath(const Config& config, const Log& log) {
    auto addresses = udp::list_local_addresses();
    if (!addresses) return addresses.error();
    auto binding = udp::choose_binding(config.device, *addresses);
    if (!binding) return binding.error();
    auto socket = udp::Socket::open(*binding, config);
    if (!socket) return socket.error();
    auto receive_memory = Mapping::create(
        udp::Receiver::memory_needed(*socket, config.rx_spare_buffers), "receive buffers");
    if (!receive_memory) return receive_memory.error();
    auto backlog_memory =
        Mapping::create(std::size_t{config.tx_queue_depth} * socket->mtu, "the send queue");
    if (!backlog_memory) return backlog_memory.error();

    udp::UdpDatapath::Parts parts{.local = std::move(binding->local),
                                  .host_addresses = std::move(*addresses),
                                  .socket = std::move(*socket),
                                  .receive_memory = std::move(*receive_memory),
                                  .backlog_memory = std::move(*backlog_memory)};
    return {std::make_unique<udp::UdpDatapath>(std::move(parts), config, log)};
}

Result<std::vector<DeviceInfo>> list_udp_devices(const Config& config) {
    const auto addresses = udp::list_local_addresses();
    if (!addresses) return addresses.error();
    std::vector<DeviceInfo> devices;
    for (const udp::LocalAddress& local : *addresses) {
        const std::string obstacle = local.obstacle();
        std::string note = "on " + local.interface;
        if (!local.has_carrier) note += ", which has no carrier";
        if (is_loopback(local.ip)) note += "; reaches only this host";
        if (is_link_local(local.ip)) note += "; reaches only that link";
        devices.push_back({.datapath = DatapathKind::kUdp,
                           .name = local.name(),
                           .usable = obstacle.empty(),
                           .link_layer = is_ipv4(local.ip) ? "IPv4" : "IPv6",
                           .address = format_ip(local.ip).data(),
                           .note = obstacle.empty() ? note : obstacle,
                           .mtu = local.datagram_mtu(config.mtu),
                           .max_sge = kMaxPieces});
    }
    return devices;
}

}  // namespace uct_ud
