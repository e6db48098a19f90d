#include "uct_ud/core/inspect.h"

#include "uct_ud/core/connect.h"
#include "uct_ud/core/failure.h"
#include "uct_ud/core/window.h"

namespace uct_ud {
namespace {

const char* state_name(const Connection& connection) noexcept {
    if (connection.failed()) return "failed";
    switch (connection.handshake.state()) {
        case Handshake::State::kUnconnected:
            return "unconnected";
        case Handshake::State::kRequesting:
            return "requesting";
        case Handshake::State::kPaired:
            return "paired";
        default:
            return "established";
    }
}

const char* what_it_waits_for(const Connection& connection) noexcept {
    const Flow* flow = connection.flow;
    if (flow != nullptr && flow->draining_operations > 0) return "send completions from the device";
    if (connection.failed()) return "close()";
    if (connection.host == nullptr) return "connect()";
    if (is_unstarted(connection)) return "other handshakes to end";
    if (connection.host->route == nullptr) return "a route to the peer";
    if (!connection.handshake.established()) return "the peer to answer the handshake";
    if (flow == nullptr) return "nothing";
    if (connection.credit == 0) return "the peer to release kept messages or answer offers";
    if (flow->receiver_full) return "this side to release kept messages or answer offers";
    if (is_linked<SenderTag>(*flow)) return "room in the send queue, or a send buffer";
    if (!flow->window.all_acked()) return "an acknowledgement from the peer";
    if (!flow->outgoing.empty()) return "the peer to accept or decline a large message";
    if (!flow->incoming.empty() || flow->rx.held() > 0) return "data from the peer";
    if (!flow->pending.empty()) return "progress()";
    return flow->awaiting_echo.empty() ? "nothing" : "the answer to a check";
}

void add(std::string& text, const char* name, const std::string& value) {
    text.append(name).append(": ").append(value).append("\n");
}

void add_flow(std::string& text, const Flow& flow) {
    using std::to_string;
    add(text, "next_psn", to_string(flow.window.next().raw()));
    add(text, "acked_psn", to_string(flow.window.acked().raw()));
    add(text, "expected_psn", to_string(flow.rx.expected().raw()));
    add(text, "in_flight", to_string(flow.window.in_flight()));
    add(text, "lost", to_string(flow.window.lost()));
    add(text, "unsent", to_string(flow.window.unsent()));
    add(text, "retries", to_string(flow.liveness.retries()));
    add(text, "pending", to_string(flow.pending.size()));
    add(text, "operations", to_string(flow.open_operations));
    add(text, "large_outgoing", to_string(flow.outgoing.size()));
    add(text, "large_incoming", to_string(flow.incoming.size()));
    add(text, "large_undecided", to_string(flow.undecided_offer_count));
}

}  // namespace

EndpointStats stats_of(const Connection& connection) noexcept {
    const auto count = [](Nanos value) { return static_cast<std::uint64_t>(value); };
    EndpointStats stats{
        .resends = connection.resends,
        .false_resends = connection.false_resends,
        .rtt_ns = count(connection.smoothed_rtt * wire::kStampNanos),
        .min_rtt_ns = count(connection.min_rtt * wire::kStampNanos),
        .window = std::min(Congestion::kFirstWindow, connection.engine.config.max_window),
        .credit = connection.credit,
        .unacknowledged = connection.abandoned_packets,
        .kept_buffers = connection.kept_buffers};
    if (const Flow* flow = connection.flow) {
        stats.rtt_ns = count(flow->rtt.smoothed());
        stats.min_rtt_ns = count(flow->rtt.min());
        stats.window = flow->congestion.window();
        stats.unacknowledged += flow->window.span();
        stats.out_of_order = flow->rx.held();
    }
    return stats;
}

std::string dump_of(const Connection& connection) {
    std::string text;
    add(text, "peer",
        connection.host != nullptr ? describe(connection.peer.device).data() : "none");
    add(text, "state", state_name(connection));
    add(text, "waits for", what_it_waits_for(connection));
    if (connection.failed()) add(text, "error", error_of(connection).message());
    add(text, "id", std::to_string(connection.id));
    add(text, "remote_id", std::to_string(connection.remote_id));
    const EndpointStats stats = stats_of(connection);
    for (const auto& field : endpoint_stat_fields()) {
        add(text, field.name, std::to_string(stats.*field.member));
    }
    if (connection.flow != nullptr) add_flow(text, *connection.flow);
    return text;
}

}  // namespace uct_ud
