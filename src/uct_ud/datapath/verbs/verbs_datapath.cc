#include "uct_ud/datapath/verbs/verbs_datapath.h"

#include <poll.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "common/mapping.h"
#include "uct_ud/datapath/verbs/discovery.h"
#include "uct_ud/datapath/verbs/queue_pair.h"
#include "uct_ud/datapath/verbs/receive_queue.h"
#include "uct_ud/datapath/verbs/registrations.h"
#include "uct_ud/datapath/verbs/routes.h"
#include "uct_ud/datapath/verbs/send_queue.h"

namespace uct_ud {
namespace verbs {
namespace {

/// The longest sleep when no event will announce what we wait for.
constexpr Nanos kPollInterval = 250 * kMicrosecond;
/// The longest sleep while we wait for a refreshed address handle, which may take seconds.
constexpr Nanos kRefreshPollInterval = 10 * kMillisecond;
/// How long a stopped send queue may take to flush before we reset it instead.
constexpr std::uint64_t kFlushTimeout = 100 * kMillisecond;
/// How often we look for a vanished GID or P_Key, in case no event announces its return.
constexpr std::uint64_t kAddressSearchInterval = 100 * kMillisecond;
constexpr int kResetAttempts = 3;
/// A lossless fabric may pause a port for a long time, so no shorter stall counts as a hang.
constexpr Nanos kShortestHang = 2 * kSecond;

class VerbsDatapath final : public Datapath {
  public:
    VerbsDatapath(DevicePort port, const Config& config, const Log& log) noexcept
        : log_{log},
          port_{std::move(port)},
          sizes_{fit_sizes(port_, config)},
          hang_check_interval_{std::max(config.peer_timeout.count(), kShortestHang) / 2} {}

    Error open(const Config& config);

    [[nodiscard]] const DatapathInfo& info() const noexcept override { return info_; }

    void post_one(const Piece& piece, std::uint32_t flags,
                  const Destination& destination) noexcept override {
        sends_.post_one(std::span<const Piece, 1>{&piece, 1}, flags, destination);
    }
    void post_pair(std::span<const Piece, 2> pieces, std::uint32_t flags,
                   const Destination& destination) noexcept override {
        sends_.post_one(pieces, flags, destination);
    }
    void post(std::span<const Post> posts) noexcept override { sends_.post(posts); }
    std::uint32_t reap() noexcept override {
        sends_.collect();
        if (faults_.suspect) [[unlikely]] {
            repair();
        }
        return sends_.take_finished();
    }
    void signal_tail() noexcept override { sends_.signal_tail(); }
    void abandon_posts() noexcept override {
        faults_.add();
        faults_.demand_reset();
        repair();
    }

    ReceivedBatch poll() noexcept override { return receives_.poll(); }
    const std::byte* retain(const Received& packet) noexcept override {
        return receives_.retain(packet);
    }
    void release(const std::byte* retained) noexcept override { receives_.release(retained); }
    [[nodiscard]] bool owns(const std::byte* data) const noexcept override {
        return data >= receive_memory_.data() &&
               data < receive_memory_.data() + receive_memory_.size();
    }
    void set_aside(const Received& packet) noexcept override { receives_.set_aside(packet); }

    Error check_reachable(const DeviceAddress& peer) const noexcept override {
        return routes_.check_reachable(peer);
    }
    Result<Route*> create_route(const DeviceAddress& peer) noexcept override;
    [[nodiscard]] std::uint32_t count_paths(const Route* route) const noexcept override {
        return routes_.count_paths(*static_cast<const AhRoute*>(route));
    }
    Result<Route*> create_path(Route* first, std::uint32_t path) noexcept override;
    void destroy_route(Route* route) noexcept override {
        routes_.remove(*static_cast<AhRoute*>(route));
    }
    void refresh_route(Route* route) noexcept override {
        if (!death_ && !next_address_search_) routes_.refresh(*static_cast<AhRoute*>(route));
    }

    Result<Registration*> register_memory(std::span<const std::byte> bytes) noexcept override {
        return registrations_.add(bytes, sizes_.receive_bytes() + sizes_.ring_bytes());
    }
    void deregister_memory(Registration* registration) noexcept override {
        registrations_.remove(registration);
    }

    [[nodiscard]] std::span<const int> event_fds() const noexcept override {
        return {event_fds_.data(), event_fds_.back() >= 0 ? 3U : 2U};
    }
    Nanos arm(bool want_sends) noexcept override;
    Error maintain() noexcept override;
    [[nodiscard]] std::uint64_t error_count() const noexcept override { return faults_.count; }

  private:
    Error open_receive_memory() noexcept;
    Error check_own_address() const noexcept;
    [[gnu::cold, gnu::noinline]] void repair() noexcept;
    [[nodiscard]] bool drain_stopped_sends() noexcept;
    void reset_queue_pair() noexcept;
    void resume() noexcept;
    void die(const Error& cause) noexcept;
    void check_for_hang() noexcept;
    void read_device_events() noexcept;
    void follow_address() noexcept;
    [[nodiscard]] const char* name() const noexcept { return port_.name.c_str(); }

    // The two queues own no verbs object. They come first, to be near each other in the cache.
    Faults faults_;
    ReceiveQueue receives_{faults_};
    SendQueue sends_{routes_, faults_};
    const Log& log_;

    // Destroyed from the last to the first, which is the order that devices require.
    DevicePort port_;
    Mapping receive_memory_;
    MrHandle receive_mr_;
    Registrations registrations_{port_};
    Routes routes_{port_};
    QueuePair queue_pair_;
    EventDispatcher::Subscription events_;

    Sizes sizes_;
    DatapathInfo info_;
    std::array<int, 3> event_fds_{};  ///< The last is that of the completions, or -1.
    SystemClock clock_;
    std::optional<std::uint64_t> flush_deadline_;
    /// Set while our GID or P_Key is missing from its table.
    std::optional<std::uint64_t> next_address_search_;
    struct Stall {
        std::uint64_t finished = 0;  ///< SendQueue::finished() when it began.
        std::uint64_t next_check = 0;
        bool tail_signaled = false;
    };
    std::optional<Stall> stall_;
    Nanos hang_check_interval_;
    Error death_;
    bool death_reported_ = false;
};

Error VerbsDatapath::open(const Config& config) {
    const bool ordered = !config.signal_all && !port_.is_efa();
    if (const Error error = open_receive_memory()) return error;
    if (const Error error = queue_pair_.open(port_, sizes_, config.max_inline, !ordered))
        return error;
    port_.address.port = queue_pair_.get()->qp_num;
    port_.address.qkey = kQkey;
    if (const int error = events_.open(port_.shared->events, *queue_pair_.get(), port_.number)) {
        return call_failed(name(), "set up device events", error);
    }
    event_fds_ = {port_.context()->async_fd, events_.fd(), queue_pair_.event_fd()};

    const Result<AhRoute*> own_port = routes_.add(port_.address);
    if (!own_port) return own_port.error();
    const std::byte* const last_byte = receive_memory_.data() + receive_memory_.size() - 1;
    sends_.open({.qp = queue_pair_.get(),
                 .own_port = *own_port,
                 .marker_byte = {reinterpret_cast<std::uintptr_t>(last_byte), 1, receive_mr_->lkey},
                 .slots = sizes_.send_slots,
                 .mtu = port_.address.mtu,
                 .ordered = ordered});
    receives_.open(queue_pair_.get(), *receive_mr_, sizes_);
    int error = queue_pair_.initialize(port_);
    if (error == 0) error = receives_.fill();
    if (error == 0) error = queue_pair_.start();
    if (error != 0) return call_failed(name(), "start the queue pair", error);

    info_ = {.kind = DatapathKind::kVerbs,
             .device = port_.name,
             .gid_index = port_.slots.gid,
             .address = port_.address,
             .max_inline = queue_pair_.max_inline(),
             .max_pieces = sizes_.pieces,
             .tx_depth = sizes_.send_slots - 1,
             .rx_depth = receives_.guaranteed_depth(),
             .rx_capacity = sizes_.receive_slots,
             .tx_buffers = sizes_.send_buffers,
             .rx_spares = sizes_.spare_buffers,
             .ordered_completions = ordered,
             .survives_reset = port_.survives_reset(),
             // Soft-RoCE finishes a post when the kernel has queued it.
             .bits_per_second = port_.is_soft_roce() ? 0 : port_.bits_per_second()};
    return {};
}

Error VerbsDatapath::open_receive_memory() noexcept {
    Result<Mapping> memory = Mapping::create(sizes_.receive_bytes(), "receive buffers");
    if (!memory) return memory.error();
    receive_memory_ = std::move(*memory);
    const int error =
        register_region(receive_mr_, port_.pd(), {receive_memory_.data(), receive_memory_.size()},
                        IBV_ACCESS_LOCAL_WRITE);
    if (error == 0) return {};
    return pinning_failed(name(), "register receive buffers", error, sizes_.locked_bytes());
}

Error VerbsDatapath::check_own_address() const noexcept {
    if (!next_address_search_) return {};
    // The slot that we had may hold another address by now.
    return Error{Status::kUnreachable,
                 "%s no longer has the GID %s or its P_Key: restore the port's address", name(),
                 gid_text(port_.address.host).data()};
}

Result<Route*> VerbsDatapath::create_route(const DeviceAddress& peer) noexcept {
    if (death_) return death_;
    if (const Error error = routes_.check_reachable(peer)) return error;
    if (const Error error = check_own_address()) return error;
    const Result<AhRoute*> route = routes_.add(peer);
    if (!route) return route.error();
    return *route;
}

Result<Route*> VerbsDatapath::create_path(Route* first, std::uint32_t path) noexcept {
    if (death_) return death_;
    if (const Error error = check_own_address()) return error;
    const Result<AhRoute*> route = routes_.add_path(*static_cast<AhRoute*>(first), path);
    if (!route) return route.error();
    return *route;
}

Nanos VerbsDatapath::arm(bool want_sends) noexcept {
    // An event comes only for what completes after arming, so look once more afterwards.
    const bool events_work = queue_pair_.arm(want_sends);
    sends_.collect();
    if (faults_.suspect) repair();
    if (receives_.peek() || (want_sends && sends_.has_finished())) return 0;
    if (death_) return death_reported_ ? kNever : 0;
    std::array<pollfd, 2> events{{{event_fds_[0], POLLIN}, {event_fds_[1], POLLIN}}};
    ::poll(events.data(), events.size(), 0);
    if (((events[0].revents | events[1].revents) & POLLIN) != 0) return 0;
    if (!events_work || faults_.suspect) return kPollInterval;
    if (routes_.is_refreshing() || routes_.must_shed()) return kRefreshPollInterval;
    if (next_address_search_) return Nanos{kAddressSearchInterval};
    return want_sends && !sends_.idle() ? hang_check_interval_ / 4 : kNever;
}

Error VerbsDatapath::maintain() noexcept {
    // A replaced handle is freed once a completion covers its last post.
    if (routes_.adopt_refreshed(sends_.posted())) sends_.signal_tail();
    if (routes_.shed(sends_.posted())) sends_.signal_tail();
    routes_.collect(sends_.finished());
    read_device_events();
    if (next_address_search_ && clock_.read() >= *next_address_search_) follow_address();
    sends_.collect();  // an unsignaled send can fail too
    check_for_hang();
    if (faults_.suspect) repair();
    death_reported_ = static_cast<bool>(death_);
    return death_;
}

/// Operations wait for their buffers even after their peer has timed out, so a send queue that
/// never moves again must not keep them.
void VerbsDatapath::check_for_hang() noexcept {
    if (sends_.idle()) {
        stall_.reset();
        return;
    }
    const std::uint64_t now = clock_.read();
    const std::uint64_t next_check = now + static_cast<std::uint64_t>(hang_check_interval_);
    if (!stall_ || stall_->finished != sends_.finished()) {
        stall_ = Stall{sends_.finished(), next_check};
    } else if (now >= stall_->next_check) {
        if (std::exchange(stall_->tail_signaled, true)) {
            faults_.add();
            faults_.demand_reset();
        } else {
            sends_.signal_tail();  // it may only be that no completion was asked for
        }
        stall_->next_check = next_check;
    }
}

void VerbsDatapath::read_device_events() noexcept {
    const DeviceEvents events = events_.take();
    if (events.port_went_down) log_.write(LogLevel::kWarning, "%s: the port is down", name());
    if (events.port_came_up) log_.write(LogLevel::kInfo, "%s: the port is up", name());
    if (events.queue_pair_failed) faults_.suspect = true;
    if (events.device_failed || events.completion_queue_failed) {
        die(Error{Status::kDeviceError,
                  "%s: %s has failed: see the kernel log, and open a new interface", name(),
                  events.device_failed ? "the device" : "a completion queue"});
    }
    if (events.address_in_doubt) follow_address();
}

void VerbsDatapath::follow_address() noexcept {
    if (death_) return;
    const AddressCheck check = check_address(port_);
    if (check.verdict == AddressCheck::Verdict::kNewLid) {
        die(Error{Status::kDeviceError,
                  "%s: the subnet manager changed the port's LID, so peers cannot reach this "
                  "interface: open a new one and exchange addresses again",
                  name()});
        return;
    }
    const bool was_present = !next_address_search_;
    const bool present = check.verdict == AddressCheck::Verdict::kPresent;
    next_address_search_.reset();
    if (!present) next_address_search_ = clock_.read() + kAddressSearchInterval;
    if (present == was_present && (!present || check.slots == port_.slots)) return;

    const bool pkey_moved = present && check.slots.pkey != port_.slots.pkey;
    if (present) {
        port_.slots = check.slots;
        log_.write(LogLevel::kInfo, "%s: our GID is now at index %u and our P_Key at index %u",
                   name(), port_.slots.gid, port_.slots.pkey);
    } else {
        log_.write(LogLevel::kWarning,
                   "%s: the GID %s or its P_Key is gone; sends are lost until "
                   "it returns",
                   name(), gid_text(port_.address.host).data());
    }
    // The queue pair names the P_Key's slot, and each address handle the GID's. A reset is the
    // last resort, as some devices do not survive one.
    if (pkey_moved || !routes_.retire_handles(sends_.posted())) {
        reset_queue_pair();
        routes_.forget_handles();
    } else if (!present) {
        sends_.set_paused(true);
    } else if (!faults_.suspect) {
        resume();
        sends_.signal_tail();  // any request for that during the pause was put off
    }
}

/// A queue pair that is ready flushes nothing, unless its provider does so until a reset, as
/// ionic's does after any failure.
void VerbsDatapath::repair() noexcept {
    const ibv_qp_state state =
        faults_.needs_reset || death_ ? IBV_QPS_UNKNOWN : queue_pair_.state();
    if (state == IBV_QPS_RTS && !faults_.flushed) {
        resume();
    } else if (state != IBV_QPS_SQE || !drain_stopped_sends()) {
        reset_queue_pair();
    }
}

/// After a failed send, InfiniBand flushes the later ones and goes on receiving. Returns false if
/// only a reset will help.
bool VerbsDatapath::drain_stopped_sends() noexcept {
    sends_.set_paused(true);
    sends_.collect();
    if (!sends_.idle()) {
        if (!flush_deadline_) flush_deadline_ = clock_.read() + kFlushTimeout;
        return clock_.read() < *flush_deadline_;
    }
    if (queue_pair_.resume_sending() != 0) return false;
    log_.write(LogLevel::kWarning, "%s: a send failed; sending has resumed", name());
    resume();
    return true;
}

void VerbsDatapath::reset_queue_pair() noexcept {
    const int attempts = port_.survives_reset() ? kResetAttempts : 0;
    int error = EOPNOTSUPP;
    for (int attempt = 0; attempt < attempts && !death_; ++attempt) {
        error = queue_pair_.reset();
        if (error == 0) error = queue_pair_.initialize(port_);
        if (error != 0) continue;
        sends_.finish_all();
        resume();
        error = receives_.fill();
        if (error == 0) error = queue_pair_.start();
        if (error != 0) continue;
        log_.write(LogLevel::kWarning, "%s: the queue pair was reset; its packets are lost",
                   name());
        return;
    }
    die(Error{Status::kDeviceError,
              "%s: the queue pair failed and cannot be restarted (%s): see the kernel log, and "
              "open a new interface",
              name(), reason(error).data()});
}

void VerbsDatapath::resume() noexcept {
    faults_.on_repaired();
    flush_deadline_.reset();
    sends_.set_paused(next_address_search_.has_value());
}

void VerbsDatapath::die(const Error& cause) noexcept {
    faults_.on_repaired();
    if (death_) return;
    death_ = cause;
    next_address_search_.reset();
    queue_pair_.destroy();
    receives_.detach();
    sends_.set_paused(true);
    sends_.finish_all();
}

}  // namespace
}  // namespace verbs

Result<std::unique_ptr<Datapath>> open_verbs_datapath(verbs::DevicePort port, const Config& config,
                                                      const Log& log) {
    if (!verbs::protect_against_fork()) {
        log.write(LogLevel::kWarning,
                  "%s: on this kernel a fork() can corrupt messages, and it is too late to "
                  "prevent that: set RDMAV_FORK_SAFE=1",
                  port.name.c_str());
    }
    auto datapath = std::make_unique<verbs::VerbsDatapath>(std::move(port), config, log);
    if (const Error error = datapath->open(config)) return error;
    return std::unique_ptr<Datapath>{std::move(datapath)};
}

}  // namespace uct_ud
