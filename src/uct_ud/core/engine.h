// The state of one interface. The other files of this folder are the steps that work on it.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <optional>

#include "uct_ud/core/background.h"
#include "uct_ud/core/connection_table.h"
#include "uct_ud/core/environment.h"
#include "uct_ud/core/flow.h"
#include "uct_ud/core/route_table.h"
#include "uct_ud/core/waker.h"
#include "uct_ud/protocol/backlog.h"

namespace uct_ud {

template <class Function>
struct Callback {
    Function function = nullptr;
    void* arg = nullptr;
};

/// What a call must do before it touches the engine.
enum class Entry : std::uint8_t {
    kForked = 0,  ///< Refuse: the kernel zeroes this byte in a child.
    kDirect,
    kLocked,
    kPacking,  ///< Refuse: a pack callback is running. Only in place of kDirect.
};

/// What has to exist before an Engine can. May be moved until then.
struct EngineParts {
    Config config;
    std::unique_ptr<Log> log;
    Mapping entry_page;
    SkbPool pool;  // outlives the datapath, which reads it
    Environment environment;
};

struct Engine : Iface {
    /// May throw std::bad_alloc.
    explicit Engine(EngineParts&& parts);
    Engine(const Engine&) = delete;
    Engine& operator=(const Engine&) = delete;
    ~Engine();

    [[nodiscard]] Nanos peer_timeout() const noexcept { return config.peer_timeout.count(); }

    Entry* entry;
    Config config;
    std::unique_ptr<Log> log;
    Mapping entry_page;
    SystemClock system_clock;
    Stopwatch time;
    Random random;
    SkbPool pool;
    std::unique_ptr<Datapath> datapath;  ///< Null during the last callbacks of close.
    const DatapathInfo device;
    const wire::Identity identity;
    const std::uint64_t fingerprint;
    const std::optional<std::uint32_t> first_psn;
    Capabilities abilities;

    Transmitter tx;
    RxDescriptors spare;
    RouteTable routes;
    ConnectionTable connections;
    Operations operations;
    CreditPool credits;
    IfaceStats counters;

    List<Flow, ServiceTag> awake;  ///< To be served in the next progress call.
    /// To be served when the device or the user gives something back.
    List<Flow, ServiceTag> held_up;
    List<Flow, SenderTag> senders;  ///< Taking turns at the send queue and the pool.
    /// Senders that keep their place but let others pass, who may need no buffer or hold fewer.
    List<Flow, SenderTag> short_of_buffers;
    List<Flow, NoticeTag> notices;  ///< With callbacks for the user.
    List<Flow, ActiveTag> active;   ///< All.
    Recycler<Flow> flows{kCachedFlows};

    List<Connection, Connection> unstarted_requests;
    List<Connection, Connection> half_open;  ///< Oldest first.
    std::size_t half_open_count = 0;
    std::size_t started_requests = 0;

    Recycler<OutgoingTransfer> outgoing_transfers{kCachedObjects};
    Recycler<IncomingTransfer> incoming_transfers{kCachedObjects};
    List<IncomingTransfer, IncomingTransfer> orphaned_offers;  ///< Undecided, of ended flows.
    std::size_t undecided_offer_count = 0;
    std::uint64_t decided_offers = 0;  ///< Changes with each decision and each answer.
    List<MemoryRegion, MemoryRegion> regions;
    Fifo<Operation> flushes;

    // The progress loop.
    bool in_callbacks = false;  ///< User code may be below us on the stack.
    bool user_is_here = true;   ///< This progress call may run callbacks.
    /// Something is to be done that the lists and timers do not show.
    bool needs_service = false;
    int skipped_services = 0;
    /// Until then there is nothing to do but poll. Zeroed by all but the quick paths.
    Nanos quiet_until = 0;
    bool unseen_background_work = false;
    bool user_has_progressed = false;
    /// Every packet not yet polled arrived after this.
    Nanos drained_at = 0;
    Backlog backlog;
    Nanos maintenance_due = 0;
    Nanos tail_due = kNever;
    PostNumber tail_post;
    PostNumber unsignaled_post;  ///< The latest that an operation has waited one call for.
    /// What `held_up` last saw: it is woken when this changes.
    std::uint64_t seen_resources = 0;
    std::size_t sweep_slot = 0;
    std::uint32_t user_batches = 0;

    bool closing = false;
    /// No receive is reposted any more, so their answers could leave none for the ACKs of data.
    bool holds_close_notices = false;
    bool shutting_down = false;
    Status close_status = Status::kOk;  ///< The first loss of data since closing began.
    Error device_failure;

    Waker waker;
    bool armed = false;
    Nanos armed_until = kNever;
    bool packing = false;
    std::recursive_mutex mutex;
    Background background;

    Callback<AcceptHandler> on_accept;
    Callback<ErrorHandler> on_error;
    std::array<Callback<MessageHandler>, 256> on_message;
    std::array<Callback<OfferHandler>, 256> on_offer;

    Timer sweep_timer;
    TimerWheel timers;

  private:
    static constexpr std::size_t kCachedFlows = 256;
    static constexpr std::size_t kCachedObjects = 1024;
};

/// Has the flow served in the next progress call.
inline void wake(Flow& flow) noexcept {
    if (flow.awake) return;
    flow.awake = true;
    unlink<ServiceTag>(flow);
    flow.connection.engine.awake.push_back(flow);
    flow.connection.engine.quiet_until = 0;
}

/// The same, and that call does not put it off.
inline void wake_now(Flow& flow) noexcept {
    wake(flow);
    flow.connection.engine.needs_service = true;
}

/// For a call that comes after Iface::close().
Error closing_error() noexcept;

/// The connection's flow, made if need be. Null if there is no memory.
[[nodiscard]] Flow* activate(Connection& connection) noexcept;
/// Requires a flow with nothing in it.
void deactivate(Flow& flow) noexcept;
/// Requires no flow, or one with nothing in it.
void destroy(Connection& connection) noexcept;

}  // namespace uct_ud
