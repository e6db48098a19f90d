#include "uct_ud/datapath/udp/udp_datapath.h"

#include <poll.h>

#include <algorithm>
#include <utility>

#include "uct_ud/datapath/udp/binding.h"
#include "uct_ud/datapath/udp/retry_queue.h"
#include "uct_ud/datapath/udp/socket.h"
#include "uct_ud/datapath/udp/socket_reader.h"
#include "uct_ud/datapath/udp/socket_writer.h"

namespace uct_ud {
namespace udp {
namespace {

/// The owner of event_fds() waits only for input, so a full send buffer is retried by the clock.
constexpr Nanos kRetryInterval = 200 * kMicrosecond;
constexpr Nanos kReportInterval = 10 * kMillisecond;

DatapathInfo make_info(const Binding& binding, const Socket& socket, const Config& config) {
    return {.kind = DatapathKind::kUdp,
            .device = binding.local.name(),
            .address = address_of(binding, socket),
            .max_inline = socket.mtu,
            .max_pieces = kMaxPieces,
            .tx_depth = config.tx_queue_depth,
            .rx_depth = socket.rx_depth,
            .rx_capacity = socket.rx_capacity,
            .tx_buffers = config.tx_buffers,
            .needs_registration = false,
            .ack_delay = 50 * kMicrosecond,
            .tolerated_rtt = kMillisecond,
            .shortest_run =
                static_cast<std::uint32_t>(std::min(kMaxTrainBytes / socket.mtu, kMaxPostBatch)),
            .paths_need_proof = true};
}

/// A post finishes when the kernel has taken or refused it: within the call, unless the send
/// buffer is full. It then waits for a retry, and the send queue's depth holds the caller back.
class UdpDatapath final : public Datapath {
  public:
    struct Parts {
        Binding binding;
        HostNetwork host;
        Socket socket;
        Mapping receive_memory;
        Mapping retry_memory;
    };

    UdpDatapath(Parts parts, const Config& config, const Log& log)
        : socket_{std::move(parts.socket)},
          event_fd_{socket_.fd.get()},
          info_{make_info(parts.binding, socket_, config)},
          network_{socket_, config, std::move(parts.host), std::move(parts.binding)},
          retries_{info_.tx_depth, socket_.mtu, std::move(parts.retry_memory)},
          writer_{socket_, reports_, log},
          reader_{socket_, reports_, std::move(parts.receive_memory)} {}

    [[nodiscard]] const DatapathInfo& info() const noexcept override { return info_; }

    // These two are flat, since each return after a system call is mispredicted.
    [[gnu::flatten]] void post_one(const Piece& piece, std::uint32_t flags,
                                   const Destination& destination) noexcept override {
        const Post one{&piece, 1, flags, destination};
        post({&one, 1});
    }
    [[gnu::flatten]] void post(std::span<const Post> posts) noexcept override {
        const std::size_t sent = retries_.empty() ? writer_.send(posts) : 0;
        finished_ += static_cast<std::uint32_t>(sent);
        for (const Post& waiting : posts.subspan(sent)) retries_.push(waiting);
    }
    std::uint32_t reap() noexcept override {
        send_retries();
        return std::exchange(finished_, 0);
    }
    void signal_tail() noexcept override {}

    ReceivedBatch poll() noexcept override {
        send_retries();
        const ReceivedBatch batch = reader_.poll();
        if (batch.count > 0) routes_.on_arrivals(reader_.sources());
        return batch;
    }
    void set_aside(const Received& packet) noexcept override { reader_.set_aside(packet); }
    [[nodiscard]] std::optional<DeviceAddress> source_of(
        const Received& packet) const noexcept override {
        const SocketAddress& source = reader_.source_of(packet);
        return DeviceAddress{.host = source.ip(), .port = source.port(), .mtu = info_.address.mtu};
    }

    [[nodiscard]] const Cards* cards(Nanos max_age) noexcept override {
        if (max_age != kNever && network_.update(max_age)) routes_.aim_all();
        return &network_.cards();
    }
    [[nodiscard]] DeviceAddress current_address() const noexcept override {
        return network_.current_address();
    }
    [[nodiscard]] std::optional<std::uint8_t> distance(
        CardId card, const DeviceAddress& peer) const noexcept override {
        return network_.obstacle(peer) == nullptr ? network_.distance(card, peer.host)
                                                  : std::nullopt;
    }
    [[nodiscard]] bool is_this_host(const DeviceAddress& peer) const noexcept override {
        return network_.is_this_host(peer);
    }

    Error check_reachable(const DeviceAddress& peer) const noexcept override {
        const char* const reason = network_.obstacle(peer);
        if (reason == nullptr) return {};
        return Error{Status::kUnreachable, "%s cannot reach %s: %s", describe(info_.address).data(),
                     describe(peer).data(), reason};
    }
    Result<Route*> create_route(const DeviceAddress& peer) noexcept override {
        return create_route_by(kAnyCard, peer);
    }
    Result<Route*> create_route_by(CardId card, const DeviceAddress& peer) noexcept override {
        if (const Error error = check_reachable(peer)) return error;
        HostRoute* const route = routes_.add(card, peer);
        if (route == nullptr) {
            return Error{Status::kNoMemory, "out of memory for a route to %s",
                         describe(peer).data()};
        }
        routes_.on_arrivals(reader_.sources());  // the peer's request is probably among them
        return route;
    }
    [[nodiscard]] std::uint32_t count_paths(const Route* route) const noexcept override {
        return routes_.count_paths(*static_cast<const PathRoute*>(route));
    }
    Result<Route*> create_path(Route* first, std::uint32_t path) noexcept override {
        if (path >= count_paths(first) || !writer_.open_path(path)) {
            return Error{Status::kLimitReached, "no socket to spare for another path"};
        }
        PathRoute* const route = Routes::add_path(*static_cast<HostRoute*>(first), path);
        if (route == nullptr) return Error{Status::kNoMemory, "out of memory for a path"};
        return route;
    }
    void destroy_route(Route* route) noexcept override {
        const PathRoute& ended = *static_cast<PathRoute*>(route);
        if (ended.path() == 0) routes_.remove(ended.host());
    }
    void on_loss(Route* route) noexcept override {
        writer_.on_loss(static_cast<PathRoute*>(route)->target());
    }
    [[nodiscard]] std::span<const Refusal> refusals() noexcept override {
        const Nanos now = coarse_time();
        if (now - reports_read_at_ >= kReportInterval) {
            reports_read_at_ = now;
            writer_.read_reports();
        }
        return reports_.refusals(now);
    }

    void close_inherited() noexcept override { writer_.close_inherited(); }

    Result<Registration*> register_memory(std::span<const std::byte> /*bytes*/) noexcept override {
        return &any_memory_;
    }
    void deregister_memory(Registration* /*registration*/) noexcept override {}

    [[nodiscard]] std::span<const int> event_fds() const noexcept override {
        return {&event_fd_, 1};
    }
    Nanos arm(bool want_sends) noexcept override {
        send_retries();
        pollfd input{.fd = event_fd_, .events = POLLIN};
        if (::poll(&input, 1, 0) > 0 && (input.revents & POLLERR) != 0)
            reports_.read(event_fd_, true);
        if ((want_sends && finished_ > 0) || input.revents != 0) return 0;
        return retries_.empty() ? kNever : kRetryInterval;
    }

    Error maintain() noexcept override { return {}; }
    [[nodiscard]] std::uint64_t error_count() const noexcept override {
        return writer_.error_count() + reader_.error_count();
    }

  private:
    void send_retries() noexcept {
        while (!retries_.empty()) [[unlikely]] {
            const std::size_t sent = writer_.send(retries_.front());
            if (sent == 0) return;
            retries_.pop(sent);
            finished_ += static_cast<std::uint32_t>(sent);
        }
    }

    Socket socket_;
    int event_fd_;
    std::uint32_t finished_ = 0;
    DatapathInfo info_;
    Registration any_memory_;
    LocalNetwork network_;
    Routes routes_{socket_, network_};
    ErrorQueue reports_;
    Nanos reports_read_at_ = 0;
    RetryQueue retries_;
    SocketWriter writer_;
    SocketReader reader_;
};

}  // namespace
}  // namespace udp

Result<std::unique_ptr<Datapath>> open_udp_datapath(const Config& config, const Log& log) {
    auto host = HostNetwork::read();
    if (!host) return host.error();
    auto binding = udp::choose_binding(config.device, *host);
    if (!binding) return binding.error();
    auto socket = udp::Socket::open(*binding, config);
    if (!socket) return socket.error();
    auto receive_memory =
        Mapping::create(udp::SocketReader::memory_needed(*socket), "receive buffers");
    if (!receive_memory) return receive_memory.error();
    auto retry_memory =
        Mapping::create(std::size_t{config.tx_queue_depth} * socket->mtu, "the send queue");
    if (!retry_memory) return retry_memory.error();

    udp::UdpDatapath::Parts parts{.binding = std::move(*binding),
                                  .host = std::move(*host),
                                  .socket = std::move(*socket),
                                  .receive_memory = std::move(*receive_memory),
                                  .retry_memory = std::move(*retry_memory)};
    return {std::make_unique<udp::UdpDatapath>(std::move(parts), config, log)};
}

}  // namespace uct_ud
