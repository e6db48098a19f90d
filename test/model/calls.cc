// Every call but the sends.
#include <algorithm>

#include "model/inner.h"

namespace uct_ud::model {
namespace {

using Kind = Operation::Kind;

template <class T>
T take(std::vector<T>& items, std::size_t index) {
    T item = std::move(items[index]);
    items.erase(items.begin() + static_cast<std::ptrdiff_t>(index));
    return item;
}

}  // namespace

void check_no_endpoint(const App& app, Status status) {
    const bool expected =
        status == Status::kLimitReached
            ? app.iface->stats().endpoints == app.config.max_endpoints
            : app.closing || (status == Status::kDeviceError && app.device_failed);
    expect(expected, app, "no endpoint was made, without a cause", status);
}

App& open(World& world, sim::Host& host) {
    host.options().config.peer_timeout = std::chrono::nanoseconds{world.peer_timeout};
    host.options().validates = true;
    if (const Error error = host.open()) fail(error.message());
    App& app = world.apps.emplace_back();
    app.world = &world;
    app.host = &host;
    app.iface = &host.iface();
    app.address = app.iface->address();
    app.config = host.options().config;
    ++world.totals.interfaces;
    set_handlers(app);
    watch_polling(app);
    note(app, "opens: mtu {} inline {} tx {}/{} rx {}/{} window {}", app.config.mtu,
         app.config.max_inline, app.config.tx_queue_depth, app.config.tx_buffers,
         app.config.rx_queue_depth, app.config.rx_spare_buffers, app.config.max_window);
    return app;
}

Side* connect(App& app, App& peer) {
    const auto endpoint = app.iface->connect(peer.address);
    if (!endpoint) {
        check_no_endpoint(app, endpoint.status());
        return nullptr;
    }
    auto* side = static_cast<Side*>((*endpoint)->user_data());
    if (side == nullptr) {
        side = &add_side(app, **endpoint, &peer);
    } else {
        expect(side->library_owns && side->endpoint == *endpoint && side->peer == &peer, *side,
               "connect() returned an endpoint that it may not");
        side->library_owns = side->made_by_peer = false;
    }
    note(app, "#{} connects to {}", side->number, peer.host->name());
    expect(current_error(*side) == Status::kOk, *side, "connect() returned a failed endpoint");
    return side;
}

Side* create_endpoint(App& app) {
    const auto endpoint = app.iface->create_endpoint();
    if (!endpoint) {
        check_no_endpoint(app, endpoint.status());
        return nullptr;
    }
    Side& side = add_side(app, **endpoint, nullptr);
    side.has_address = false;
    note(app, "#{} is created", side.number);
    return &side;
}

void connect(Side& side, Side& partner, const Address& address) {
    const bool possible =
        current_error(side) == Status::kOk && !side.has_address && !side.app->closing;
    const Status status = side.endpoint->connect(address).status();
    note(*side.app, "#{} connects to #{}: {}", side.number, partner.number, to_string(status));
    expect(status == (possible ? Status::kOk : Status::kInvalidState), side,
           "an endpoint connects once, unless it has ended", status);
    if (!possible) return;
    side.has_address = true;
    side.peer = partner.app;
    side.partner = &partner;
}

void add_pending(Side& side, std::size_t sends) {
    Request& request = side.app->world->requests.emplace_back();
    request.callback = on_turn;
    request.side = &side;
    request.sends_left = sends;
    const Status status = side.endpoint->add_pending(request);
    note(*side.app, "#{} adds a pending request: {}", side.number, to_string(status));
    request.queued = status == Status::kOk;
    if (is_refused_for_good(side, status)) return;
    if (request.queued) {
        side.pending.push_back(&request);
        ++side.open_requests;
    } else {
        expect(status == Status::kBusy && send(side, {}) == Status::kOk, side,
               "a request is refused only if a send would be accepted", status);
    }
}

void purge_pending(Side& side) {
    App& app = *side.app;
    note(app, "#{} purges", side.number);
    // Otherwise the library may be in the middle of ending them itself.
    const bool all_are_queued = current_error(side) == Status::kOk && !app.closing;
    const std::list<Request*> purged = std::exchange(side.pending, {});
    const Status status = side.endpoint->purge_pending();
    expect(status == Status::kOk, side, "purge_pending() failed", status);
    expect(!all_are_queued || std::ranges::none_of(purged, &Request::queued), side,
           "purge_pending() left a request");
    if (app.depth == 0 && app.closing) on_gone(app);
}

void flush(Side& side) {
    Operation& operation = prepare(*side.app, &side, Kind::kFlush);
    const Status status = side.endpoint->flush(completion_of(operation));
    note(*side.app, "#{} flushes: {}", side.number, to_string(status));
    start(operation, status);
    // A peer that took everything and then closed has not made a flush fail.
    const Status error = current_error(side);
    const bool complete =
        (error == Status::kClosedByPeer || error == Status::kDrained) && !is_error(status);
    if (!complete && is_refused_for_good(side, status)) return;
    expect(!is_error(status), side, "a flush failed without a cause", status);
    expect(complete || (status == Status::kNoResource) == (!side.pending.empty() && !side.in_turn),
           side, "a flush is refused if and only if requests are queued", status);
    if (status != Status::kOk) return;
    expect(complete || side.endpoint->connected(), side, "flushed before the handshake ended");
    on_flushed(side, operation.moment);
}

void check(Side& side) {
    Operation& operation = prepare(*side.app, &side, Kind::kCheck);
    const Status status = side.endpoint->check(completion_of(operation));
    note(*side.app, "#{} checks: {}", side.number, to_string(status));
    start(operation, status);
    expect(is_refused_for_good(side, status) || status == Status::kInProgress, side,
           "a check was refused", status);
}

void cancel(Side& side) {
    const bool healthy = current_error(side) == Status::kOk;
    side.gave_up |= healthy;
    side.canceled = side.deaf = true;
    side.library_owns = false;
    Operation& operation = prepare(*side.app, &side, Kind::kCancel);
    const Status status = side.endpoint->cancel(completion_of(operation));
    note(*side.app, "#{} cancels: {}", side.number, to_string(status));
    start(operation, status);
    if (side.app->closing) return;
    expect(!is_error(status), side, "cancel() failed", status);
    expect(status != Status::kOk || !awaits_callback(side), side,
           "cancel() said that nothing was outstanding");
    expect(!healthy || current_error(side) == Status::kCanceled, side, "it was not canceled");
}

void close(Side& side, CloseMode mode) {
    const bool healthy = current_error(side) == Status::kOk;
    side.gave_up |= healthy;
    side.canceled |= mode == CloseMode::kCancel;
    side.closed = side.deaf = true;
    Operation& operation = prepare(*side.app, &side, Kind::kClose);
    const Status status =
        std::exchange(side.endpoint, nullptr)->close(mode, completion_of(operation));
    note(*side.app, "#{} closes, mode {}: {}", side.number, static_cast<int>(mode),
         to_string(status));
    start(operation, status);
    expect(!is_error(status), side, "close() failed", status);
    if (status != Status::kOk || side.app->closing) return;
    expect(!awaits_callback(side), side, "close() said that nothing was outstanding");
    if (healthy) on_flushed(side, operation.moment);
}

void inspect(Side& side) {
    Endpoint& endpoint = *side.endpoint;
    const Status status = current_error(side);
    expect(endpoint.error().status() == status && endpoint.fence() == status, side,
           "error() and fence() must agree with status()", status);
    expect(status == Status::kOk || !endpoint.connected(), side, "it failed, yet is connected");
    expect(&endpoint.iface() == side.app->iface && endpoint.user_data() == &side, side,
           "it has another interface or other user data");
    if (side.peer != nullptr && !side.locating) {
        const Address told = endpoint.peer_address();
        expect(side.app->world->is_renumbered[side.peer->host->index()]
                   ? told.iface_id() == side.peer->address.iface_id()
                   : told == side.peer->address,
               side, "its peer has changed");
    }
    expect(endpoint.stats().kept_buffers < side.app->config.rx_spare_buffers + side.heaviest_kept,
           side, "it keeps more buffers than there are");
    expect(!endpoint.dump().empty(), side, "its dump is empty");
}

void flush(App& app) {
    Operation& operation = prepare(app, nullptr, Kind::kFlushAll);
    const Status status = app.iface->flush(completion_of(operation));
    note(app, "flushes: {}", to_string(status));
    start(operation, status);
    expect(is_error(status) == app.closing, app, "only a closing interface cannot flush", status);
    if (status == Status::kOk) on_flushed(app, operation.moment);
}

void release_kept(App& app, std::size_t index) {
    const Kept kept = take(app.kept, index);
    note(app, "releases a message");
    // A device that has stalled is destroyed before the last completions, and its buffers with it.
    expect(!app.host->is_open() || std::ranges::equal(kept.message.data, kept.copy), app,
           "a kept message has changed");
    kept.message.descriptor->release();
}

void decide_offer(App& app, std::size_t index) {
    const World& world = *app.world;
    const auto [offer, side, message] = take(app.offers, index);
    if (world.one_in(6)) {
        note(app, "#{} declines", side->number);
        if (message != nullptr) message->answer = Sent::Answer::kDeclined;
        return offer->decline();
    }
    const std::size_t size = std::min(offer->size(), kLargestPayload);
    Operation& operation = prepare(app, side, Kind::kAccept);
    operation.silent = false;
    operation.message = message;
    operation.buffer.resize(world.one_in(4) ? world.choose(size + 9) : size);
    const Status status = offer->accept_iov(
        cut(world, std::span{operation.buffer}, world.one_in(3) ? 1 + world.choose(5) : 1),
        operation);
    note(app, "#{} accepts {} bytes: {}", side->number, operation.buffer.size(), to_string(status));
    start(operation, status);
    if (message != nullptr) {
        message->answer = operation.open ? Sent::Answer::kAccepted : Sent::Answer::kBroken;
    }
    if (operation.open || (status == Status::kCanceled && (side->closed || app.closing))) return;
    expect(is_error(status), *side, "accept() returns kInProgress or an error", status);
    on_failure(*side, status);
}

void close(App& app) {
    World& world = *app.world;
    note(app, "closes its interface");
    std::vector<Side*> healthy;
    for (Side* side : app.sides) {
        if (side->endpoint != nullptr && current_error(*side) == Status::kOk) {
            healthy.push_back(side);
        }
        side->deaf = true;
    }
    app.closing = true;
    const Status status = app.iface->close();
    note(app, "has closed: {}", to_string(status));
    expect((status == Status::kInProgress) == (app.depth > 0), app,
           "close() is put off if and only if a callback calls it", status);
    if (app.depth > 0) return;
    for (Side* side : healthy) {
        if (status == Status::kOk) promise(*side, world.next_moment());
    }
    on_gone(app);
}

void kill(App& app) {
    for (Side* side : app.sides) side->deaf = true;
    app.closing = true;
    app.host->kill();
    on_gone(app);
}

}  // namespace uct_ud::model
