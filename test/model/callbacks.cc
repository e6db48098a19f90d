// What the library may tell an application, and when.
#include <algorithm>
#include <cstring>

#include "model/inner.h"

namespace uct_ud::model {
namespace {

using Kind = Operation::Kind;

constexpr std::size_t kShortestPart = 128;

class InCallback {
  public:
    explicit InCallback(App& app) : app_{app} {
        expect(app.iface != nullptr, app, "a callback ran after the end of close()");
        ++app.depth;
        ++app.callbacks;
    }
    ~InCallback() { --app_.depth; }
    InCallback(const InCallback&) = delete;
    InCallback& operator=(const InCallback&) = delete;

    void act(Side* side) const {
        if (app_.world->on_callback) app_.world->on_callback(app_, side);
    }

  private:
    App& app_;
};

bool same_bytes(std::span<const std::byte> one, std::span<const std::byte> other) {
    return one.size() == other.size() &&
           (one.empty() || std::memcmp(one.data(), other.data(), one.size()) == 0);
}

Side& side_of(App& app, Endpoint& endpoint) {
    auto* side = static_cast<Side*>(endpoint.user_data());
    expect(side != nullptr, app, "an endpoint appeared without the accept handler");
    expect(side->endpoint == &endpoint, *side, "a handler ran for an endpoint that was given up");
    return *side;
}

Side& find_sender(Side& receiver, std::span<const std::byte> data) {
    if (receiver.partner != nullptr) return *receiver.partner;
    const World& world = *receiver.app->world;
    std::uint32_t number = ~0U;
    if (data.size() >= kLabelSize) std::memcpy(&number, data.data(), kLabelSize);
    expect(number < world.sides.size(), receiver, "its first message is nobody's first");
    Side& sender = *world.sides[number];
    expect(sender.partner == nullptr && sender.app == receiver.peer && sender.peer == receiver.app,
           receiver, "it got a message that was meant for another endpoint");
    sender.partner = &receiver;
    receiver.partner = &sender;
    return sender;
}

// Even of forged packets, a part continues what the handler got last, and stays within it.
void follow_parts(Side& side, const Message& message, bool takes_parts) {
    const std::size_t end = message.offset() + message.data().size();
    const std::size_t size = message.whole_size();
    expect(end <= size && size <= kMaxEager && message.is_last_part() == (end == size), side,
           "a part does not fit its message");
    expect(takes_parts || message.data().size() == size, side, "a plain handler got a part");
    expect(end == size || message.data().size() >= kShortestPart, side, "a part is too short");
    expect(message.offset() == 0 ? side.parts_end == 0 || side.app->world->forged
                                 : message.offset() == side.parts_end && size == side.parts_size,
           side, "the parts of a message do not follow one another");
    side.parts_end = end == size ? 0 : end;
    side.parts_size = size;
}

// Exactly once, in order, unchanged. Returns what was sent, unless packets are forged.
Sent* receive(Side& side, Message& message, HandlerId id, bool large) {
    App& app = *side.app;
    World& world = *app.world;
    const auto data = message.data();
    note(app, "#{} receives id {} size {} at {}", side.number, id, data.size(), message.offset());
    follow_parts(side, message, !large && app.takes_parts[id]);
    if (message.is_last_part()) ++world.totals.messages;
    expect(!side.deaf, side, "a message came after close(), cancel() or the error handler");
    expect(reinterpret_cast<std::uintptr_t>(data.data()) % 8 == 0, side, "data is not aligned");
    for (int copies = 0; copies < 2 && world.one_in(6); ++copies) {
        note(app, "keeps it");
        app.kept.push_back({message.keep(), {data.begin(), data.end()}});
        const std::size_t mtu = app.config.mtu;
        side.heaviest_kept = std::max(side.heaviest_kept, (data.size() + mtu - 1) / mtu);
    }
    if (world.forged) return nullptr;

    Side& sender = find_sender(side, data);
    expect(sender.delivered < sender.sent.size(), side, "it got more than was sent");
    const bool first = sender.delivered == 0;
    const auto next = first ? sender.sent.begin() : std::next(sender.last_delivered);
    Sent& sent = *next;
    const std::size_t skip = first && message.offset() == 0 ? kLabelSize : 0;
    const auto expected =
        content(sent.content, message.whole_size()).subspan(message.offset(), data.size());
    expect(sent.id == id && (sent.kind == SendKind::kLarge) == large &&
               sent.size == message.whole_size() &&
               same_bytes(data.subspan(skip), expected.subspan(skip)),
           side, "a message is not the next that was sent");
    if (message.is_last_part()) {
        sent.delivered = true;
        sender.last_delivered = next;
        ++sender.delivered;
    }
    return &sent;
}

template <HandlerId Id>
void on_message(void* arg, Message& message) {
    App& app = *static_cast<App*>(arg);
    const InCallback scope{app};
    Side& side = side_of(app, message.endpoint());
    receive(side, message, Id, false);
    scope.act(&side);
}

template <HandlerId Id>
void on_offer(void* arg, Message& header, Offer& offer) {
    App& app = *static_cast<App*>(arg);
    const InCallback scope{app};
    Side& side = side_of(app, header.endpoint());
    Sent* sent = receive(side, header, Id, true);
    expect(sent == nullptr || sent->payload == offer.size(), side, "an offer has the wrong size");
    app.offers.push_back({&offer, &side, sent});
    if (!app.world->one_in(3)) decide_offer(app, app.offers.size() - 1);
    scope.act(&side);
}

void on_accept(void* arg, Endpoint& endpoint) {
    App& app = *static_cast<App*>(arg);
    World& world = *app.world;
    const InCallback scope{app};
    expect(endpoint.user_data() == nullptr && !app.closing && !app.drained, app,
           "the accept handler ran wrongly");
    const auto peer = std::ranges::find(world.apps, endpoint.peer_address(), &App::address);
    expect(peer != world.apps.end() || world.forged, app, "nobody has the address of a new peer");
    Side& side = add_side(app, endpoint, peer != world.apps.end() ? &*peer : nullptr);
    note(app, "#{} is accepted", side.number);
    check_private_data(side);
    side.made_by_peer = true;
    side.library_owns = !world.one_in(3);
    if (!side.library_owns) endpoint.adopt();
    scope.act(&side);
}

void on_error(void* arg, Endpoint& endpoint, const Error& error) {
    App& app = *static_cast<App*>(arg);
    const InCallback scope{app};
    Side& side = side_of(app, endpoint);
    note(app, "#{} fails: {}", side.number, error.message());
    expect(!side.canceled, side, "its error handler ran after cancel()");
    expect(!std::exchange(side.told_of_error, true), side, "its error handler ran twice");
    expect(is_error(error.status()) && error.status() != Status::kCanceled && !app.closing, side,
           "its error handler ran wrongly", error.status());
    on_failure(side, error.status());
    check_last_words(side);
    expect(!awaits_callback(side, {Kind::kCancel}), side, "its error handler ran too early");
    side.deaf = true;
    scope.act(&side);
    if (side.library_owns) side.endpoint = nullptr;
}

void on_success(Operation& operation) {
    if (operation.kind == Kind::kFlushAll) return on_flushed(*operation.app, operation.moment);
    if (operation.kind == Kind::kDrain) return on_drained(*operation.app);
    Side& side = *operation.side;
    Sent* message = operation.message;
    expect(operation.kind != Kind::kFlush || side.request.empty() || side.partner != nullptr ||
               side.app->world->forged,
           side, "a flush succeeded before the peer had accepted");
    if (operation.kind == Kind::kFlush || operation.kind == Kind::kClose) {
        on_flushed(side, operation.moment);
    } else if (operation.kind == Kind::kSend) {
        promise(side, operation.moment + 1);
        message->confirmed = true;
        expect(message->kind != SendKind::kLarge || message->answer == Sent::Answer::kAccepted ||
                   message->dropped || side.app->world->forged,
               side, "a large message completed that was not received");
    } else if (operation.kind == Kind::kAccept && message != nullptr) {
        const std::size_t size = std::min(message->payload, operation.buffer.size());
        const std::span buffer{operation.buffer};
        expect(same_bytes(buffer.first(size), content(message->content + 1, size)) &&
                   std::ranges::all_of(buffer.subspan(size),
                                       [](std::byte byte) { return byte == std::byte{}; }),
               side, "a large message arrived changed");
    }
}

void on_bad_end(Operation& operation, Status status) {
    App& app = *operation.app;
    if (operation.kind == Kind::kFlushAll || operation.kind == Kind::kDrain) {
        return expect(app.closing, app, "the flush or the drain of an interface failed", status);
    }
    Side& side = *operation.side;
    Sent* message = operation.message;
    expect(operation.kind != Kind::kCancel, side, "a cancel completes with kOk", status);
    if (status == Status::kDeclined) {
        return expect(
            operation.kind == Kind::kSend && (message->answer == Sent::Answer::kDeclined ||
                                              message->dropped || app.world->forged),
            side, "nobody declined it");
    }
    if (operation.canceled) return;
    if (operation.kind == Kind::kAccept && status == Status::kCanceled &&
        (message == nullptr || message->withdrawn)) {
        return;
    }
    expect(status != Status::kDrained || operation.kind != Kind::kSend || !message->delivered, side,
           "a message that was delivered ended with kDrained");
    if (operation.kind == Kind::kAccept && message != nullptr) {
        expect(!message->confirmed, side, "a large message failed after its sender was told kOk");
        message->answer = Sent::Answer::kBroken;
    }
    // A graceful close stops receiving, and withdraws the offers that get no answer.
    const bool receives = operation.kind == Kind::kAccept || operation.kind == Kind::kCheck;
    const bool may_wait_for_answer =
        operation.kind == Kind::kSend ? message->kind == SendKind::kLarge : side.sent_large;
    if (status == Status::kCanceled && (side.closed || app.closing) &&
        (receives || may_wait_for_answer)) {
        return;
    }
    on_failure(side, status);
}

void on_completion(Completion& completion) {
    auto& operation = static_cast<Operation&>(completion);
    App& app = *operation.app;
    const InCallback scope{app};
    const Status status = operation.status;
    Side* side = operation.side;
    note(app, "#{} completes kind {}: {}", side != nullptr ? std::int64_t{side->number} : -1,
         static_cast<int>(operation.kind), to_string(status));
    expect(operation.open, app, "a completion ran twice, or for a call that was refused", status);
    expect(!operation.canceled || status == Status::kCanceled, app, "a cancel was ignored", status);
    ++app.world->totals.completions;
    operation.count = 1;  // so that a second time shows
    operation.open = false;
    std::erase(app.operations, &operation);
    if (status == Status::kOk) {
        on_success(operation);
    } else {
        on_bad_end(operation, status);
    }
    if (operation.kind == Kind::kClose) {
        expect(!awaits_callback(*side), *side, "the completion of close() was not the last");
    } else if (operation.kind == Kind::kCancel) {
        expect(!awaits_callback(*side, {Kind::kCancel, Kind::kClose}), *side,
               "the completion of cancel() came too early");
    }
    retire(operation);
    scope.act(side);
}

Status use_turn(Request& request) {
    Side& side = *request.side;
    const World& world = *side.app->world;
    if (world.one_in(12)) return Status::kNoResource;
    SendPlan plan{.kind = static_cast<SendKind>(world.choose(kSendKinds)), .payload = 300};
    if (plan.kind == SendKind::kEager) plan.size = 3 * side.endpoint->max_message();
    Status status = send(side, plan);
    expect(status == Status::kOk || status == Status::kInProgress, side,
           "a request got its turn and could not send", status);
    while (--request.sends_left > 0) {
        if (!world.one_in(2)) return Status::kInProgress;
        status = send(side, plan);
        if (status == Status::kNoResource) return status;
    }
    return Status::kOk;
}

}  // namespace

Status on_turn(PendingRequest& pending, Status turn) {
    auto& request = static_cast<Request&>(pending);
    Side& side = *request.side;
    const InCallback scope{*side.app};
    note(*side.app, "#{} has a turn: {}", side.number, to_string(turn));
    expect(request.queued, side, "a request was called that is not queued", turn);
    if (turn != Status::kOk) {
        const bool purged = side.pending.remove(&request) == 0;
        if (turn != Status::kCanceled || !(purged || side.closed || side.app->closing)) {
            on_failure(side, turn);
        }
        request.queued = false;
        --side.open_requests;
        scope.act(&side);
        return Status::kInProgress;  // which must be ignored
    }

    expect(side.endpoint != nullptr && !side.pending.empty() && side.pending.front() == &request,
           side, "a request was called out of turn");
    side.pending.pop_front();
    side.in_turn = true;
    const Status result = use_turn(request);
    scope.act(&side);
    side.in_turn = false;
    if (result == Status::kOk) {
        request.queued = false;
        --side.open_requests;
    } else {
        side.pending.push_front(&request);
    }
    return result;
}

void set_handlers(App& app) {
    Iface& iface = *app.iface;
    for (const HandlerId id : {HandlerId{0}, HandlerId{1}}) {
        const Iface::MessageHandler handler = id == 0 ? on_message<0> : on_message<1>;
        app.takes_parts[id] = app.world->one_in(2);
        app.takes_parts[id] ? iface.set_part_handler(id, handler, &app)
                            : iface.set_handler(id, handler, &app);
    }
    iface.set_offer_handler(0, on_offer<0>, &app);
    iface.set_offer_handler(1, on_offer<1>, &app);
    iface.set_accept_handler(on_accept, &app);
    iface.set_error_handler(on_error, &app);
    if (!app.world->one_in(16)) return;
    const Iface::LogHandler on_log = [](void* arg, LogLevel /*level*/, const char* text) {
        expect(std::strlen(text) > 0, *static_cast<App*>(arg), "an empty line was logged");
    };
    iface.set_log_handler(LogLevel::kDebug, on_log, &app);
}

Side& add_side(App& app, Endpoint& endpoint, App* peer) {
    World& world = *app.world;
    Side& side = world.side_store.emplace_back();
    side.app = &app;
    side.number = static_cast<std::uint32_t>(world.sides.size());
    side.endpoint = &endpoint;
    side.peer = peer;
    endpoint.set_user_data(&side);
    world.sides.push_back(&side);
    app.sides.push_back(&side);
    ++world.totals.endpoints;
    return side;
}

Operation& prepare(App& app, Side* side, Kind kind) {
    Operation& operation = app.world->operations.emplace_back();
    operation.callback = on_completion;
    operation.kind = kind;
    operation.app = &app;
    operation.side = side;
    operation.moment = app.world->next_moment();
    operation.silent = app.world->one_in(5);
    return operation;
}

void start(Operation& operation, Status result) {
    operation.open =
        result == Status::kInProgress && (!operation.silent || operation.kind == Kind::kSend);
    if (operation.open) {
        operation.app->operations.push_back(&operation);
    } else {
        retire(operation);
    }
}

void retire(Operation& operation) {
    App& app = *operation.app;
    expect(operation.buffer.empty() || !app.host->is_open() ||
               !app.host->any_device(
                   [&](const sim::Device& card) { return card.holds(operation.buffer); }),
           app, "memory was handed back that the device may still read");
    if (MemoryRegion* region = std::exchange(operation.region, nullptr)) {
        const Status status = app.iface->deregister_memory(region);
        expect(status == Status::kOk, app, "an unused region could not be deregistered", status);
    }
    operation.buffer = std::vector<std::byte>{};
}

void promise(Side& side, std::uint64_t moment) {
    if (side.app->world->forged) return;
    std::size_t count = side.sent.size();
    for (auto last = side.sent.rbegin(); count > side.promised && last->moment >= moment; ++last) {
        --count;
    }
    side.promised = count;
    expect(side.delivered >= side.promised, side,
           "a message counts as acknowledged that was not delivered");
}

void on_flushed(Side& side, std::uint64_t moment) {
    promise(side, moment);
    std::erase_if(side.app->operations, [&](Operation* operation) {
        if (operation->side != &side || operation->kind != Kind::kSend ||
            operation->moment >= moment) {
            return false;
        }
        expect(operation->silent, side, "a flush ended before a send that it covers");
        operation->open = false;
        retire(*operation);
        return true;
    });
}

void on_flushed(App& app, std::uint64_t moment) {
    if (app.closing) return;
    for (Side* side : app.sides) {
        if (side->endpoint != nullptr && current_error(*side) == Status::kOk) {
            on_flushed(*side, moment);
        }
    }
}

bool awaits_callback(const Side& side, std::initializer_list<Kind> except) {
    return side.open_requests > 0 ||
           std::ranges::any_of(side.app->operations, [&](const Operation* operation) {
               return operation->side == &side && !operation->silent &&
                      std::ranges::count(except, operation->kind) == 0;
           });
}

}  // namespace uct_ud::model
