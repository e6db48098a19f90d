// A simulated adapter that reads and completes late, and checks the contract of Datapath.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "common/file_descriptor.h"
#include "sim/packet.h"
#include "uct_ud/datapath/datapath.h"

namespace uct_ud::sim {

class Host;

/// Queue depths come from Config, which may also lower the MTU and the inline size.
struct DeviceOptions {
    std::uint32_t port = 0x11;  ///< The queue pair number.
    std::uint32_t mtu = 4096;
    std::uint32_t max_inline = 64;
    std::uint32_t max_pieces = kMaxPieces;
    std::uint32_t poll_batch = 32;
    std::uint32_t rx_spares = 256;
    bool needs_registration = true;
    bool ordered_completions = true;
    std::uint32_t paths = 1;  ///< To each host: a route for each has a flow label of its own.
    std::uint32_t most_routes = ~0U;  ///< Beyond these, create_path() fails.
    bool paths_need_proof = false;
    std::string name = "sim";
    bool has_event_fd = false;  ///< A real descriptor, readable while Device::has_event().

    // These may be changed at any time, through Device::options().

    Nanos read_delay = 0;        ///< From a post until its bytes are read, at least.
    Nanos path_delay = 0;        ///< For so long, create_path() says kInProgress.
    Nanos completion_delay = 0;  ///< From the read, or signal_tail(), until the post finishes.
    bool completes_after_wire = false;   ///< That delay begins when the last bit has left.
    bool has_small_queue = false;        ///< A post below kSmallPacket leaves before all that wait.
    std::uint32_t rotated_labels = 1;    ///< The posts of a route take this many labels in turn.
    bool refresh_changes_label = false;  ///< As a new address handle does on mlx5.
    /// Only read_next() and complete_next() make posts move. Call Host::wake() after clearing it.
    bool manual = false;
    double post_failure = 0;             ///< The share of posts that finish without being sent.
    unsigned route_failures = 0;         ///< This many calls of create_route() will fail.
    unsigned registration_failures = 0;  ///< Likewise for register_memory().
    /// Compare the bytes of each post when it is read, and again when it finishes.
    bool check_bytes = true;
};

struct DeviceCounters {
    std::uint64_t doorbells = 0;
    std::uint64_t posts = 0;
    std::uint64_t inline_posts = 0;
    std::uint64_t signaled_posts = 0;
    std::uint64_t tail_signals = 0;
    std::uint64_t abandons = 0;
    std::uint64_t polled = 0;
    std::uint64_t news = 0;  ///< Arrivals, completions and failures.
    Nanos longest_wait = 0;  ///< Of a packet, from its arrival until it was polled.
};

/// Belongs to the interface; reach it through Host::device(). Breaches of the contract go to
/// Network::violations().
class Device final : public Datapath {
  public:
    Device(Host& host, const DeviceOptions& options, const Config& config);
    ~Device() override;
    Device(const Device&) = delete;
    Device& operator=(const Device&) = delete;

    [[nodiscard]] Host& host() const noexcept { return host_; }
    DeviceOptions& options() noexcept { return options_; }
    [[nodiscard]] const DeviceCounters& counters() const noexcept { return counters_; }

    /// Reads and sends the oldest unread post. False if there is none.
    bool read_next();
    /// Finishes the oldest signaled post that was read, and all before it. False if there is none.
    bool complete_next();
    [[nodiscard]] bool can_complete() const noexcept { return next_signaled() < read_; }
    /// Dies for good: maintain() reports it, and every post finishes unsent.
    void fail();
    /// Takes a registration of its domain, which deregister_memory() ends.
    void share_region(std::uint32_t key, std::span<const std::byte> bytes);
    /// Whether what the last arm() asked for has happened since.
    [[nodiscard]] bool has_event() const noexcept { return has_event_; }

    [[nodiscard]] std::size_t unread_posts() const noexcept { return posts_.size() - read_; }
    /// Posts that reap() has not reported yet.
    [[nodiscard]] std::size_t unfinished_posts() const noexcept { return posts_.size(); }
    /// Whether one of those points into `bytes`.
    [[nodiscard]] bool holds(std::span<const std::byte> bytes) const noexcept;
    [[nodiscard]] std::size_t waiting_packets() const noexcept { return arrived_.size(); }
    [[nodiscard]] bool has_completions() const noexcept { return finished_ > 0; }
    [[nodiscard]] std::size_t retained_buffers() const noexcept { return retained_.size(); }
    [[nodiscard]] std::size_t routes() const noexcept { return routes_.size(); }
    [[nodiscard]] std::size_t registrations() const noexcept { return regions_.size(); }

    [[nodiscard]] const DatapathInfo& info() const noexcept override { return info_; }
    void post_one(const Piece& piece, std::uint32_t flags,
                  const Destination& destination) noexcept override;
    void post(std::span<const Post> posts) noexcept override;
    std::uint32_t reap() noexcept override;
    void signal_tail() noexcept override;
    void abandon_posts() noexcept override;
    ReceivedBatch poll() noexcept override;
    const std::byte* retain(const Received& packet) noexcept override;
    void release(const std::byte* retained) noexcept override;
    [[nodiscard]] bool owns(const std::byte* data) const noexcept override;
    void set_aside(const Received& packet) noexcept override;
    /// Only for a card of a bond.
    [[nodiscard]] const Cards* cards(Nanos max_age) noexcept override;
    [[nodiscard]] DeviceAddress current_address() const noexcept override;
    Error check_reachable(const DeviceAddress& peer) const noexcept override;
    Result<Route*> create_route(const DeviceAddress& peer) noexcept override;
    [[nodiscard]] std::uint32_t count_paths(const Route* /*route*/) const noexcept override {
        return options_.paths;
    }
    Result<Route*> create_path(Route* first, std::uint32_t path) noexcept override;
    void destroy_route(Route* route) noexcept override;
    void refresh_route(Route* route) noexcept override;
    Result<Registration*> register_memory(std::span<const std::byte> bytes) noexcept override;
    void deregister_memory(Registration* registration) noexcept override;
    [[nodiscard]] std::span<const int> event_fds() const noexcept override {
        return {&raw_event_fd_, event_fd_ ? 1U : 0U};
    }
    Nanos arm(bool want_sends) noexcept override;
    Error maintain() noexcept override;
    [[nodiscard]] std::uint64_t error_count() const noexcept override { return errors_; }

  private:
    friend class Host;

    struct HostRoute : Route {
        std::size_t host = 0;
        std::uint8_t renumberings = 0;
        std::uint32_t flow_label = 0;
        std::uint32_t posts = 0;
        Nanos made_at = 0;
        HostRoute* first = nullptr;  ///< For one from create_path().
        std::uint32_t further_paths = 0;
        Nanos next_path_at = kNever;  ///< When the one that is in the making will be ready.
    };
    struct Region : Registration {
        std::span<const std::byte> bytes;
    };
    struct Posted {
        Packet packet;  ///< With the bytes as they were posted.
        std::array<Piece, kMaxPieces> pieces{};
        std::uint32_t piece_count = 0;  ///< 0 if its memory is not to be read again.
        const Route* route = nullptr;
        Nanos due = 0;  ///< When it may be read; after that, when it may finish.
        bool signaled = false;
        bool fails = false;
        bool has_left = false;

        [[nodiscard]] std::span<const Piece> memory() const { return {pieces.data(), piece_count}; }
    };
    using Buffer = std::shared_ptr<std::vector<std::byte>>;
    struct Arrival {
        Buffer buffer;  ///< The headroom, then the packet.
        Nanos time = 0;
        bool retained = false;
    };

    /// Does what is due, and has itself called again when more will be.
    void advance();
    /// False if the packet is dropped.
    bool receive(Packet& packet);

    void on_renumbered();
    /// A real device has an event that makes its interface call maintain().
    void call_for_maintenance();
    /// Raises the event if it is `asked` for.
    void on_news(bool asked);

    [[nodiscard]] bool is_of_batch(const Received& packet) const noexcept;
    void accept(const Post& post);
    void transmit(Posted& posted);
    bool is_valid(const Post& post);
    [[nodiscard]] bool is_registered(const Piece& piece) const;
    void check_unchanged(Posted& posted, const char* moment);
    [[nodiscard]] Nanos completion_time() const noexcept;
    [[nodiscard]] std::size_t next_signaled() const noexcept;
    void violation(const std::string& text);

    Host& host_;
    DeviceOptions options_;
    DatapathInfo info_;
    Cards cards_;
    DeviceCounters counters_;
    std::size_t headroom_;
    std::uint64_t errors_ = 0;
    bool dead_ = false;
    bool death_is_known_ = false;

    FileDescriptor event_fd_;
    int raw_event_fd_ = event_fd_.get();
    bool is_armed_ = false;
    bool wants_sends_ = false;
    bool has_event_ = false;

    std::deque<Posted> posts_;
    std::size_t finished_ = 0;  ///< This many at the front of `posts_` wait for reap().
    std::size_t read_ = 0;
    std::deque<std::size_t> signals_;  ///< Numbers of the unfinished signaled posts.
    std::size_t reaped_ = 0;           ///< The number of the first in `posts_`.

    std::deque<Arrival> arrived_;
    std::vector<Arrival> batch_;
    std::vector<Received> batch_view_;
    Buffer aside_;
    std::unordered_map<const std::byte*, Buffer> retained_;

    std::unordered_map<const Route*, std::unique_ptr<HostRoute>> routes_;
    std::map<std::uint32_t, Region> regions_;
    std::uint32_t next_key_ = 1;
};

}  // namespace uct_ud::sim
