// Applications on the simulated network, and what the public contract lets each of them see.
// The model knows the library only by its calls and callbacks. A breach ends the process.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <list>
#include <vector>

#include "model/verdict.h"
#include "sim/network.h"
#include "uct_ud/iface.h"

namespace uct_ud::model {

struct App;
struct Side;
struct World;

inline constexpr std::size_t kMaxHosts = 16;
/// Ids below this have handlers; this one has none.
inline constexpr HandlerId kUnhandled = 2;
inline constexpr std::size_t kLargestPayload = 32768;

enum class SendKind : std::uint8_t { kShort, kIov, kPacked, kZeroCopy, kLarge, kEager };
inline constexpr std::size_t kSendKinds = 6;

struct SendPlan {
    SendKind kind = SendKind::kShort;
    std::size_t size = 8;     ///< Of the message, or of a large one's header.
    std::size_t payload = 0;  ///< Of a large message.
    HandlerId id = 0;
};

/// A send that was accepted.
struct Sent : SendPlan {
    enum class Answer : std::uint8_t { kNone, kAccepted, kDeclined, kBroken };

    std::uint64_t moment = 0;  ///< From World::next_moment().
    std::size_t content = 0;   ///< For content().
    std::uint32_t mark = 0;    ///< Endpoint::mark() after the call.
    Answer answer = Answer::kNone;
    bool confirmed = false;  ///< The sender of this large message was told kOk.
    bool delivered = false;
    bool withdrawn = false;  ///< Its sender has canceled it,
    bool dropped = false;    ///< or its receiver has.
};

/// A call that may return kInProgress.
struct Operation : Completion {
    enum class Kind : std::uint8_t {
        kSend,
        kAccept,
        kFlush,
        kCheck,
        kCancel,
        kClose,
        kFlushAll,
        kDrain
    };

    Kind kind = Kind::kSend;
    App* app = nullptr;
    Side* side = nullptr;
    Sent* message = nullptr;
    std::uint64_t moment = 0;
    bool open = false;
    bool silent = false;  ///< The library was given no completion.
    bool canceled = false;
    std::vector<std::byte> buffer;
    MemoryRegion* region = nullptr;
};

struct Request : PendingRequest {
    Side* side = nullptr;
    std::size_t sends_left = 1;
    bool queued = true;
};

/// One endpoint.
struct Side {
    App* app = nullptr;
    std::uint32_t number = 0;
    Endpoint* endpoint = nullptr;  ///< Null once it may not be used.
    App* peer = nullptr;
    Side* partner = nullptr;  ///< Known from the first message either way.

    bool library_owns = false;
    bool made_by_peer = false;  ///< And not claimed by connect() since.
    bool locating = false;      ///< It may not know its peer.
    bool has_address = true;    ///< False between create_endpoint() and Endpoint::connect().
    bool kept_waiting = false;  ///< Its partner was connected late, or not yet.
    bool closed = false;
    bool canceled = false;
    bool gave_up = false;  ///< Closed or canceled before it had failed.
    bool deaf = false;     ///< No message may come any more.
    bool told_of_error = false;
    bool sent_unhandled = false;
    bool sent_large = false;
    Status error = Status::kOk;
    Status lookup_error = Status::kOk;
    std::vector<std::byte> request;    ///< Its private data, if it has dialed.
    std::vector<std::byte> rejection;  ///< The reason that it gave.

    std::list<Sent> sent;
    std::list<Sent>::iterator last_delivered;  ///< Valid if `delivered` is not 0.
    std::size_t delivered = 0;
    std::size_t promised = 0;  ///< This many were reported as acknowledged.
    std::size_t longest_eager = 0;

    std::size_t parts_end = 0;      ///< Bytes that its handler has got of an unfinished message,
    std::size_t parts_size = 0;     ///< and the size of that.
    std::size_t heaviest_kept = 1;  ///< In packets.

    std::list<Request*> pending;
    std::size_t open_requests = 0;
    bool in_turn = false;
};

struct Kept {
    KeptMessage message;
    std::vector<std::byte> copy;
};

struct Undecided {
    Offer* offer = nullptr;
    Side* side = nullptr;
    Sent* message = nullptr;
};

/// One opening of an interface.
struct App {
    World* world = nullptr;
    sim::Host* host = nullptr;
    Iface* iface = nullptr;  ///< Null once it is gone.
    Address address;
    Config config;

    std::array<bool, kUnhandled> takes_parts{};
    bool draining = false;
    bool drained = false;
    bool closing = false;
    bool device_failed = false;
    bool route_failed = false;
    unsigned depth = 0;  ///< Callbacks on the stack.
    unsigned batches = 0;
    std::uint64_t callbacks = 0;
    std::uint64_t activity = 0;
    unsigned futile_polls = 0;

    std::vector<Side*> sides;
    std::vector<Operation*> operations;  ///< The open ones.
    std::vector<Kept> kept;
    std::vector<Undecided> offers;
};

/// What the runs have exercised.
struct Totals {
    std::uint64_t interfaces = 0;
    std::uint64_t endpoints = 0;
    std::uint64_t messages = 0;
    std::uint64_t completions = 0;
    std::uint64_t failures = 0;
    std::uint64_t packets = 0;
    std::uint64_t lost = 0;
};

struct World {
    World(std::uint64_t seed, Nanos timeout, Totals& sums);
    ~World();
    World(const World&) = delete;
    World& operator=(const World&) = delete;

    /// Below `count`. 0 is always the plainest choice, and the only one without a `chooser`.
    std::size_t choose(std::size_t count) const {
        return chooser && count > 1 ? chooser(count) : 0;
    }
    bool one_in(std::size_t count) const { return choose(count) == count - 1; }
    std::uint64_t next_moment() { return ++moments; }

    /// Notes that packets between two hosts, or all of one, may not pass for `duration`.
    void add_outage(const sim::Host& one, const sim::Host& other, Nanos duration);
    void add_outage(const sim::Host& host, Nanos duration);

    const Nanos peer_timeout;
    Totals& totals;
    std::function<std::size_t(std::size_t)> chooser;
    /// Runs in every callback, with its endpoint if it has one.
    std::function<void(App&, Side*)> on_callback;
    /// Packets are forged, so only the promises that need no honest peer are checked.
    bool forged = false;
    /// Half of all sends are large messages of many packets.
    bool favours_bulk = false;

    std::array<bool, kMaxHosts> is_renumbered{};

    std::uint64_t moments = 0;
    std::array<std::array<Nanos, kMaxHosts>, kMaxHosts> outage{};
    std::list<App> apps;
    std::vector<Side*> sides;  ///< By number.
    std::list<Side> side_store;
    std::list<Operation> operations;
    std::list<Request> requests;
    sim::Network net;
};

// calls.cc: each makes a call of the API and judges its result. Those for a Side require an
// endpoint, and the others an interface.

/// Opens the interface of `host`, with the world's peer timeout.
App& open(World& world, sim::Host& host);
/// Null if the call fails.
Side* connect(App& app, App& peer);
Side* create_endpoint(App& app);
void connect(Side& side, Side& partner, const Address& address);
Status send(Side& side, SendPlan plan);
void add_pending(Side& side, std::size_t sends);
void purge_pending(Side& side);
void flush(Side& side);
void check(Side& side);
void cancel(Side& side);
void close(Side& side, CloseMode mode);
void inspect(Side& side);
void flush(App& app);
void release_kept(App& app, std::size_t index);
void decide_offer(App& app, std::size_t index);
/// Also from a callback.
void close(App& app);
void kill(App& app);

// service.cc: the same.

void dial(App& app, App& peer);
void reject(Side& side);
void cancel_large(Side& side);
void drain(App& app);

// ending.cc

/// Checks what must hold between any two calls.
void check_world(World& world);
/// Checks that progress() finds nothing to do while idle_time() says so.
void check_idle_time(App& app);
/// Requires that the faults have stopped. Checks that all work ends and every promise was kept.
void settle(World& world);
/// Closes every endpoint, and checks that everything they held comes back.
void drain(World& world);
void close_all(World& world);

/// Adds a line to the trace.
template <class... Args>
void note(const App& app, fmt::format_string<Args...> format, Args&&... args) {
    if (!is_tracing()) return;
    app.world->net.note(app.host->name() + ": " +
                        fmt::vformat(format, fmt::make_format_args(args...)));
}

}  // namespace uct_ud::model
