// The calls that a service is built on: dialing, rejecting, draining and canceling one message.
#include <algorithm>
#include <cstring>

#include "model/inner.h"
#include "uct_ud/api/stepping.h"
#include "uct_ud/wire/address_blob.h"
#include "uct_ud/wire/query.h"

namespace uct_ud::model {
namespace {

using Kind = Operation::Kind;

// It starts with the number of the side, so that the reader knows what to expect.
std::vector<std::byte> choose_private_data(const World& world, std::uint32_t number) {
    const auto source =
        content(number, kLabelSize + world.choose(kMaxPrivateData - kLabelSize + 1));
    std::vector<std::byte> bytes{source.begin(), source.end()};
    std::memcpy(bytes.data(), &number, kLabelSize);
    return bytes;
}

Result<Address> choose_referral(const World& world, const App& peer) {
    if (world.one_in(8)) {
        return Error{world.one_in(2) ? Status::kTimedOut : Status::kUnreachable, "no listener"};
    }
    wire::ListenerPacket packet = wire::write_referral(1, peer.address);
    if (world.forged && world.one_in(4)) {
        packet[world.choose(packet.size())] = static_cast<std::byte>(world.choose(256));
    }
    if (wire::read_token(packet, wire::Type::kReferral) != 1U) {
        return Error{Status::kTimedOut, "no referral"};
    }
    return wire::read_referral(packet);
}

void refer_later(Side& side) {
    App& app = *side.app;
    World& world = *app.world;
    const Address own = side.endpoint->address();
    const wire::ConnectionId id = wire::read_address(own.bytes())->connection;
    const Result<Address> found = choose_referral(world, *side.peer);
    side.locating = true;
    side.lookup_error = found.status();
    world.net.after(static_cast<Nanos>(world.choose(30)) * kMicrosecond, [&side, &app, id, found] {
        if (app.closing) return;
        note(app, "#{} is referred: {}", side.number, to_string(found.status()));
        finish_dial(app.host->iface(), id, found);
        side.locating = side.endpoint == nullptr || current_error(side) != Status::kOk;
    });
}

}  // namespace

void dial(App& app, App& peer) {
    World& world = *app.world;
    auto data = choose_private_data(world, static_cast<std::uint32_t>(world.sides.size()));
    const bool by_name = world.one_in(2);
    const auto endpoint =
        by_name ? begin_dial(*app.iface, data) : app.iface->connect(peer.address, data);
    if (!endpoint) return check_no_endpoint(app, endpoint.status());
    expect((*endpoint)->user_data() == nullptr, app, "a dial shared a connection");
    Side& side = add_side(app, **endpoint, &peer);
    side.request = std::move(data);
    note(app, "#{} dials {}", side.number, peer.host->name());
    if (by_name) refer_later(side);
}

void check_private_data(Side& accepted) {
    const World& world = *accepted.app->world;
    const auto data = accepted.endpoint->private_data();
    if (data.empty() || world.forged) return;
    std::uint32_t number = ~0U;
    if (data.size() >= kLabelSize) std::memcpy(&number, data.data(), kLabelSize);
    expect(number < world.sides.size(), accepted, "its private data is nobody's");
    Side& client = *world.sides[number];
    if (client.request.empty() && accepted.endpoint->status() == Status::kRejected) return;
    expect(std::ranges::equal(data, client.request) && client.partner == nullptr &&
               client.peer == accepted.app,
           accepted, "its private data has changed, or has been shown before");
    client.partner = &accepted;
    accepted.partner = &client;
}

void reject(Side& side) {
    const bool healthy = current_error(side) == Status::kOk;
    side.gave_up |= healthy;
    side.canceled = side.closed = side.deaf = true;
    side.rejection = choose_private_data(*side.app->world, side.number);
    const Status status = std::exchange(side.endpoint, nullptr)->reject(side.rejection);
    note(*side.app, "#{} rejects: {}", side.number, to_string(status));
    expect(!is_error(status), side, "reject() failed", status);
}

void check_last_words(Side& side) {
    const World& world = *side.app->world;
    if (world.forged) return;
    if (side.error == Status::kRejected) {
        const auto is_given = [&](const Side* other) {
            return std::ranges::equal(other->rejection, side.endpoint->private_data());
        };
        expect(!side.endpoint->private_data().empty() &&
                   std::ranges::any_of(side.peer->sides, is_given),
               side, "the reason for its rejection has changed");
    } else if (side.error == Status::kDrained && side.partner != nullptr) {
        expect(side.partner->delivered == side.partner->sent.size(), side,
               "its peer claims to have drained, but a reply is missing");
    }
}

void cancel_large(Side& side) {
    App& app = *side.app;
    std::vector<Operation*> large;
    std::ranges::copy_if(app.operations, std::back_inserter(large), [&](const Operation* each) {
        return each->side == &side && !each->silent &&
               (each->kind == Kind::kAccept ||
                (each->kind == Kind::kSend && each->message->kind == SendKind::kLarge));
    });
    if (large.empty()) return;
    Operation& operation = *large[app.world->choose(large.size())];
    const Status status = side.endpoint->cancel_large(operation);
    note(app, "#{} cancels a large message: {}", side.number, to_string(status));
    if (status == Status::kBusy) return;
    expect(status == Status::kOk && !std::exchange(operation.canceled, true), side,
           "a large message is canceled at most once", status);
    if (operation.message == nullptr) return;
    (operation.kind == Kind::kSend ? operation.message->withdrawn : operation.message->dropped) =
        true;
}

void drain(App& app) {
    Operation& operation = prepare(app, nullptr, Kind::kDrain);
    app.draining = true;
    const Status status = app.iface->drain(completion_of(operation));
    note(app, "drains: {}", to_string(status));
    start(operation, status);
    expect(is_error(status) == app.closing, app, "only a closing interface cannot drain", status);
    if (status == Status::kOk) on_drained(app);
}

void on_drained(App& app) {
    app.drained = true;
    for (Side* side : app.sides) {
        if (!side->made_by_peer) continue;
        side->deaf = true;
        if (side->endpoint == nullptr || current_error(*side) != Status::kOk) continue;
        const auto is_receive = [side](const Operation* operation) {
            return operation->side == side && operation->kind == Kind::kAccept;
        };
        expect(std::ranges::none_of(app.operations, is_receive) &&
                   std::ranges::count(app.offers, side, &Undecided::side) == 0,
               *side, "a drain ended before a large message had");
    }
}

}  // namespace uct_ud::model
