#include "uct_ud/endpoint/inspect.h"

#include "uct_ud/endpoint/failure.h"

namespace uct_ud {
namespace {

void add(std::string& text, const char* name, const std::string& value) {
    text.append(name).append(": ").append(value).append("\n");
}

void add(std::string& text, const char* name, std::uint64_t value) {
    add(text, name, std::to_string(value));
}

void add_flow(std::string& text, Flow& flow) {
    const TxWindow& window = flow.sender().window();
    add(text, "next_psn", window.next().raw());
    add(text, "acked_psn", window.acked().raw());
    add(text, "expected_psn", flow.receiver().expected().raw());
    add(text, "in_flight", window.in_flight());
    add(text, "lost", window.lost());
    add(text, "unsent", window.unsent());
    add(text, "retries", flow.liveness().retries());
    add(text, "pending", flow.pending().size());
    add(text, "operations", flow.completions().count().open());
    add(text, "large_outgoing", flow.outgoing().size());
    add(text, "large_incoming", flow.incoming().receiving());
    add(text, "large_undecided", flow.incoming().undecided());
}

}  // namespace

const char* state_of(const Connection& connection) noexcept {
    const Lifecycle& lifecycle = connection.lifecycle();
    if (!lifecycle.has_ended()) return to_string(lifecycle.phase());
    return lifecycle.has_failed() ? "failed" : "closed";
}

const char* what_it_waits_for(const Connection& connection) noexcept {
    const Lifecycle& lifecycle = connection.lifecycle();
    Flow* flow = connection.flow();
    if (flow != nullptr && flow->completions().count().draining() > 0) {
        return "send completions from the device";
    }
    if (lifecycle.has_ended()) return "close()";
    if (lifecycle.phase() == Lifecycle::Phase::kUnconnected) return "connect()";
    if (lifecycle.phase() == Lifecycle::Phase::kLocating) return "a name server or the listener";
    if (lifecycle.phase() == Lifecycle::Phase::kQueued) return "other handshakes to end";
    if (connection.way().host().route() == nullptr) return "a route to the peer";
    if (lifecycle.is_connecting()) return "the peer to answer the handshake";
    if (flow == nullptr) return "nothing";
    const Sender& sender = flow->sender();
    if (sender.credit() == 0) return "the peer to release kept messages or answer offers";
    if (flow->receiver().is_full()) return "this side to release kept messages or answer offers";
    if (flow->awaits_turn()) return "room in the send queue";
    if (sender.is_out_of_memory())
        return "an acknowledgement, as its packets fill its share of memory";
    if (sender.window().span() > 0) return "an acknowledgement from the peer";
    if (sender.window().undelivered() > 0) return "the peer to call progress()";
    if (!flow->outgoing().is_idle()) return "the peer to accept or decline a large message";
    if (flow->incoming().is_receiving() || flow->receiver().wait() != Liveness::Wait::kNothing) {
        return "data from the peer";
    }
    if (!flow->pending().empty() || flow->receiver().has_inbox()) return "progress()";
    if (flow->completions().wait() != Liveness::Wait::kNothing) return "the answer to a check";
    if (flow->incoming().undecided() > 0) return "this side to accept or decline a large message";
    if (!flow->completions().is_idle()) return "progress()";
    return "nothing";
}

Checkpoint checkpoint_of(const Connection& connection) noexcept {
    const Flow* const flow = connection.flow();
    return flow != nullptr ? flow->checkpoint() : connection.checkpoint();
}

void add_traffic(IfaceStats& stats, const Flow& flow) noexcept {
    const Volume sent = flow.sender().volume().since(flow.peer().checkpoint().sent);
    const Volume received = flow.receiver().volume().since(flow.peer().checkpoint().received);
    stats.messages_sent += sent.tally().messages;
    stats.messages_received += received.tally().messages;
    stats.bytes_sent += sent.tally().bytes;
    stats.bytes_received += received.tally().bytes;
    stats.lost_outgoing += sent.lost();
    stats.lost_incoming += received.lost();
}

Undelivered undelivered_of(const Connection& connection) noexcept {
    const std::uint32_t abandoned = connection.totals().abandoned;
    if (connection.flow() == nullptr) return {connection.checkpoint().next_psn, abandoned};
    const TxWindow& window = connection.flow()->sender().window();
    return {window.delivered(), abandoned + window.undelivered()};
}

EndpointStats stats_of(const Connection& connection, const Config& config) noexcept {
    const Flow* flow = connection.flow();
    const Checkpoint saved = checkpoint_of(connection);
    EndpointStats stats{.resends = connection.totals().resends,
                        .false_resends = connection.totals().false_resends,
                        .rtt_ns = std::uint64_t{saved.smoothed_rtt} * wire::kStampNanos,
                        .min_rtt_ns = std::uint64_t{saved.min_rtt} * wire::kStampNanos,
                        .window = std::min(Congestion::kFirstWindow, config.max_window),
                        .credit = saved.credit,
                        .unacknowledged = undelivered_of(connection).count,
                        .kept_buffers = connection.rx_share().kept(),
                        .messages_sent = saved.sent.tally().messages,
                        .messages_received = saved.received.tally().messages,
                        .bytes_sent = saved.sent.tally().bytes,
                        .bytes_received = saved.received.tally().bytes,
                        .packets_sent = saved.sent.packets(),
                        .packets_received = saved.received.packets(),
                        .lost_outgoing = saved.sent.lost(),
                        .lost_incoming = saved.received.lost()};
    if (flow != nullptr) {
        stats.window = flow->sender().path().congestion().window();
        stats.out_of_order = flow->receiver().early_count();
    }
    return stats;
}

std::string dump_of(const Connection& connection, const Port& port) {
    const Lifecycle& lifecycle = connection.lifecycle();
    std::string text;
    add(text, "peer", connection.way() ? connection.process().describe().data() : "none");
    add(text, "state", state_of(connection));
    add(text, "waits for", what_it_waits_for(connection));
    if (lifecycle.has_ended()) add(text, "error", error_of(connection, port).message());
    add(text, "id", connection.id());
    add(text, "remote_id", connection.remote_id());
    const EndpointStats stats = stats_of(connection, port.config());
    for (const auto& field : endpoint_stat_fields()) add(text, field.name, stats.*field.member);
    if (connection.flow() != nullptr) add_flow(text, *connection.flow());
    return text;
}

}  // namespace uct_ud
