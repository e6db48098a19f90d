// No endpoint may fail without a cause that the model knows.
#include <algorithm>

#include "model/inner.h"

namespace uct_ud::model {
namespace {

// Until a message has named the partner, it may be any of the peer's that has none.
template <class Predicate>
bool partner_may(const Side& side, Predicate predicate) {
    if (side.partner != nullptr) return predicate(*side.partner);
    return std::ranges::any_of(side.peer->sides, [&](const Side* other) {
        return other->peer == side.app && other->partner == nullptr && predicate(*other);
    });
}

bool limits_handshakes(const App& app) { return app.config.max_half_open < Config{}.max_half_open; }

// How long its device takes to send one packet for each endpoint, whatever the library does.
Nanos time_to_answer_all(const App& app) {
    const sim::DeviceOptions& device = app.host->device().options();
    const std::uint32_t depth = std::min(app.config.tx_queue_depth, app.config.tx_buffers);
    return (device.read_delay + device.completion_delay) * std::ssize(app.sides) / depth;
}

// Shorter outages leave so many retries that the random loss of a run cannot take them all.
bool may_time_out(const Side& side) {
    const App& app = *side.app;
    const App& peer = *side.peer;
    const World& world = *app.world;
    const bool handshake_may_be_refused =
        side.partner == nullptr && (limits_handshakes(app) || limits_handshakes(peer));
    return world.outage[app.host->index()][peer.host->index()] >= world.peer_timeout / 4 ||
           app.closing || peer.closing || app.device_failed || peer.device_failed ||
           side.kept_waiting || handshake_may_be_refused ||
           peer.host->device().counters().longest_wait >= world.peer_timeout / 4 ||
           std::max(time_to_answer_all(app), time_to_answer_all(peer)) >= world.peer_timeout / 2;
}

bool lacks_handler(const Side& side) {
    return side.sent_unhandled ||
           partner_may(side, [](const Side& other) { return other.sent_unhandled; });
}

}  // namespace

bool has_cause(const Side& side, Status status) {
    const App& app = *side.app;
    if (status == Status::kCanceled) return side.canceled || app.closing;
    if (status == Status::kDeviceError) return app.device_failed;
    if (app.world->forged) return is_error(status);
    if (status == side.lookup_error) return true;
    if (side.peer == nullptr) return false;
    switch (status) {
        case Status::kTimedOut:
            return may_time_out(side);
        case Status::kUnreachable:
            return app.route_failed && may_time_out(side);
        case Status::kNoHandler:
            return lacks_handler(side);
        case Status::kPeerRestarted:
            return side.peer->closing;
        case Status::kLimitReached:
            return side.peer->config.max_endpoints < Config{}.max_endpoints;
        case Status::kRejected:
            return partner_may(side, [](const Side& other) { return !other.rejection.empty(); });
        case Status::kDrained:
            return side.peer->draining;
        case Status::kClosedByPeer:
            return side.peer->draining || may_time_out(side) || lacks_handler(side) ||
                   partner_may(side, [](const Side& other) { return other.gave_up; });
        default:
            return false;
    }
}

bool has_any_cause(const Side& side) {
    return has_cause(side, Status::kCanceled) || has_cause(side, Status::kClosedByPeer) ||
           has_cause(side, Status::kLimitReached) || side.lookup_error != Status::kOk;
}

void on_failure(Side& side, Status status) {
    if (side.error == status) return;
    expect(side.error == Status::kOk, side, "its error has changed", status);
    expect(has_cause(side, status), side, "it failed without a cause", status);
    side.error = status;
    ++side.app->world->totals.failures;
}

Status current_error(Side& side) {
    on_failure(side, side.endpoint->status());
    return side.error;
}

}  // namespace uct_ud::model
