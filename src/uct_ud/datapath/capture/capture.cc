#include "uct_ud/datapath/capture/capture.h"

#include <array>
#include <new>
#include <utility>

#include <boost/intrusive/list.hpp>

#include "uct_ud/datapath/capture/pcap_file.h"

namespace uct_ud {
namespace {

/// A device's route does not tell where it leads, so ours remember.
struct NamedRoute : Route, boost::intrusive::list_base_hook<> {
    Route* inner = nullptr;
    IpAddress host{};
};

class CapturingDatapath final : public Datapath {
  public:
    CapturingDatapath(std::unique_ptr<Datapath> device, PcapFile file, const Log& log) noexcept
        : device_{std::move(device)},
          self_{.host = places_of(device_->info().address).front().host,
                .port = places_of(device_->info().address).front().port},
          file_{std::move(file)},
          log_{log} {}
    ~CapturingDatapath() override { routes_.clear_and_dispose(std::default_delete<NamedRoute>{}); }

    void post_one(const Piece& piece, std::uint32_t flags,
                  const Destination& destination) noexcept override {
        const Destination inner = record_send({&piece, 1}, destination);
        flush();
        device_->post_one(piece, flags, inner);
    }
    void post(std::span<const Post> posts) noexcept override {
        std::size_t count = 0;
        for (Post copy : posts) {
            copy.destination = record_send({copy.pieces, copy.piece_count}, copy.destination);
            posts_[count++] = copy;
        }
        flush();
        device_->post({posts_.data(), count});
    }
    ReceivedBatch poll() noexcept override {
        const ReceivedBatch batch = device_->poll();
        for (const Received& packet : std::span{batch.packets, batch.count}) {
            const Piece whole{.address = reinterpret_cast<std::uintptr_t>(packet.data),
                              .length = packet.length};
            file_.add(nullptr, self_, {&whole, 1});
        }
        flush();
        return batch;
    }

    Result<Route*> create_route(const DeviceAddress& peer) noexcept override {
        return create_route_by(kAnyCard, peer);
    }
    Result<Route*> create_route_by(CardId card, const DeviceAddress& peer) noexcept override {
        return add_route(host_addresses_of(peer).front(),
                         [&] { return device_->create_route_by(card, peer); });
    }
    [[nodiscard]] std::uint32_t count_paths(const Route* route) const noexcept override {
        return device_->count_paths(static_cast<const NamedRoute*>(route)->inner);
    }
    Result<Route*> create_path(Route* first, std::uint32_t path) noexcept override {
        const NamedRoute& named = *static_cast<NamedRoute*>(first);
        return add_route(named.host, [&] { return device_->create_path(named.inner, path); });
    }
    void destroy_route(Route* route) noexcept override {
        NamedRoute& named = *static_cast<NamedRoute*>(route);
        device_->destroy_route(named.inner);
        routes_.erase_and_dispose(routes_.iterator_to(named), std::default_delete<NamedRoute>{});
    }
    void refresh_route(Route* route) noexcept override {
        device_->refresh_route(static_cast<NamedRoute*>(route)->inner);
    }
    void on_loss(Route* route) noexcept override {
        device_->on_loss(static_cast<NamedRoute*>(route)->inner);
    }

    [[nodiscard]] std::uint64_t error_count() const noexcept override {
        return device_->error_count() + (failed_ ? 1 : 0);
    }

    [[nodiscard]] const DatapathInfo& info() const noexcept override { return device_->info(); }
    std::uint32_t reap() noexcept override { return device_->reap(); }
    void signal_tail() noexcept override { device_->signal_tail(); }
    const std::byte* retain(const Received& packet) noexcept override {
        return device_->retain(packet);
    }
    void release(const std::byte* retained) noexcept override { device_->release(retained); }
    void set_aside(const Received& packet) noexcept override { device_->set_aside(packet); }
    [[nodiscard]] std::optional<DeviceAddress> source_of(
        const Received& packet) const noexcept override {
        return device_->source_of(packet);
    }
    [[nodiscard]] const Cards* cards(Nanos max_age) noexcept override {
        return device_->cards(max_age);
    }
    [[nodiscard]] DeviceAddress current_address() const noexcept override {
        return device_->current_address();
    }
    [[nodiscard]] std::optional<std::uint8_t> distance(
        CardId card, const DeviceAddress& peer) const noexcept override {
        return device_->distance(card, peer);
    }
    [[nodiscard]] bool is_this_host(const DeviceAddress& peer) const noexcept override {
        return device_->is_this_host(peer);
    }
    [[nodiscard]] std::span<const Refusal> refusals() noexcept override {
        return device_->refusals();
    }
    Result<Registration*> register_buffers(std::span<const std::byte> bytes) noexcept override {
        return device_->register_buffers(bytes);
    }
    Error check_reachable(const DeviceAddress& peer) const noexcept override {
        return device_->check_reachable(peer);
    }
    Result<Registration*> register_memory(std::span<const std::byte> bytes) noexcept override {
        return device_->register_memory(bytes);
    }
    void deregister_memory(Registration* registration) noexcept override {
        device_->deregister_memory(registration);
    }
    [[nodiscard]] std::span<const int> event_fds() const noexcept override {
        return device_->event_fds();
    }
    Nanos arm(bool want_sends) noexcept override { return device_->arm(want_sends); }
    void close_inherited() noexcept override { device_->close_inherited(); }
    Error maintain() noexcept override { return device_->maintain(); }

  private:
    template <class Create>
    Result<Route*> add_route(const IpAddress& host, Create create) noexcept {
        std::unique_ptr<NamedRoute> route{new (std::nothrow) NamedRoute};
        if (!route) return Error{Status::kNoMemory, "out of memory for a route"};
        const Result<Route*> inner = create();
        if (!inner) return inner.error();
        route->inner = *inner;
        route->host = host;
        routes_.push_back(*route);
        return route.release();
    }

    /// Returns the destination as the device knows it.
    Destination record_send(std::span<const Piece> pieces, Destination destination) noexcept {
        const NamedRoute& route = *static_cast<NamedRoute*>(destination.route);
        file_.add(&self_, {.host = route.host, .port = destination.port}, pieces);
        destination.route = route.inner;
        return destination;
    }

    /// After every call, so that the file is complete when a process hangs or is killed.
    void flush() noexcept {
        if (file_.flush() || std::exchange(failed_, true)) return;
        log_.write(LogLevel::kError, "%s", file_.error().message());
    }

    std::unique_ptr<Datapath> device_;
    PcapFile::Party self_;
    PcapFile file_;
    const Log& log_;
    bool failed_ = false;
    boost::intrusive::list<NamedRoute> routes_;
    std::array<Post, kMaxPostBatch> posts_{};
};

}  // namespace

Result<std::unique_ptr<Datapath>> capture_packets(std::unique_ptr<Datapath> device,
                                                  const std::string& path, const Log& log) {
    Result<PcapFile> file = PcapFile::open(path);
    if (!file) return file.error();
    return {std::make_unique<CapturingDatapath>(std::move(device), *std::move(file), log)};
}

}  // namespace uct_ud
