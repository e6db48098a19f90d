#include "uct_ud/core/window.h"

namespace uct_ud {
namespace {

// Keeps the round trip measured when every ACK rides on a reply.
constexpr std::uint32_t kLongestUnstampedRun = 255;

constexpr std::uint32_t kLargeWindow = 512;

// A few ACKs per window keep it moving; a flow with less than that in flight needs none.
std::uint32_t unstamped_allowance(const Flow& flow, Psn next) noexcept {
    const std::uint32_t limit = send_limit(flow);
    const std::uint32_t interval =
        limit >= kLargeWindow ? limit / 2 : std::max(limit / 4, limit > 2 ? 2U : 1U);
    const std::uint32_t run = std::min(next.ahead_of(flow.after_last_stamp), kLongestUnstampedRun);
    const std::uint32_t counted = std::min({run, flow.window.in_flight(), interval - 1});
    return std::min(interval - 1 - counted, kLongestUnstampedRun - run);
}

void transmit(Flow& flow, Skb& skb, bool stamped, bool signal, bool open_bundle) noexcept {
    Connection& connection = flow.connection;
    Engine& engine = connection.engine;
    wire::Header header = wire::read_header(skb.data());
    header.stamped = skb.marks.stamped = stamped;
    header.connection = connection.remote_id;
    header.psn = skb.psn;
    header.ack = flow.rx.expected();
    wire::write_header(skb.data(), header);
    if (stamped) {
        if (!skb.marks.resent) flow.after_last_stamp = skb.psn.next();
        flow.congestion.on_in_flight(flow.window.in_flight());
    } else {
        flow.acks.on_piggyback(header.ack);
    }
    if (flow.congestion.pause() > 0) pause_from(flow, engine.time.read());
    if (!flow.times_sends || flow.paused_until != 0) wake(flow);

    // The route may have been made for another endpoint, and then nothing has told this one.
    flow.destination.route = connection.host->route;
    if (open_bundle) {
        flow.bundle.open(skb, connection.max_payload);
        engine.tx.post_bundle(skb, flow.destination, signal, flow.bundle);
    } else {
        engine.tx.post(skb, flow.destination, signal);
    }
}

}  // namespace

void enter_window(Flow& flow, Skb& skb, wire::Type type, HandlerId id, Urgency urgency) noexcept {
    flow.quick_sends = 0;
    flow.bundle.seal();
    wire::write_header(skb.data(), {.type = type, .handler = id});
    if (!posts_at_once(flow)) {
        flow.window.push_unsent(skb);
        return wake(flow);
    }
    const bool stamped =
        urgency == Urgency::kAck || unstamped_allowance(flow, flow.window.next()) == 0;
    flow.window.push_sent(skb);
    transmit(flow, skb, stamped, urgency != Urgency::kNone, type == wire::Type::kBundle);
}

void post_from_window(Flow& flow, Skb& skb) noexcept {
    const bool resend = skb.marks.fate == Fate::kLost;
    const bool awaited = !resend && flow.window.unsent() == 1 && !flow.awaiting_ack.empty();
    const bool stamped = resend || awaited || unstamped_allowance(flow, skb.psn) == 0;
    if (resend) {
        ++flow.connection.resends;
        ++flow.connection.engine.counters.resends;
    }
    flow.window.on_posted(skb);
    transmit(flow, skb, stamped, resend || awaited, false);
}

void allow_quick_sends(Flow& flow) noexcept {
    const Connection& connection = flow.connection;
    const TxWindow& window = flow.window;
    flow.quick_sends = 0;
    if (connection.failed() || connection.closed() || !posts_at_once(flow) ||
        !has_window_room(flow) || !flow.pending.empty() || flow.in_pending_turn ||
        flow.destination.route == nullptr) {
        return;
    }
    flow.plain_word = wire::first_word(wire::Type::kMessage, 0, connection.remote_id);
    const std::uint32_t free_buffers = connection.engine.pool.available();
    flow.quick_sends = std::min({send_limit(flow) - window.size(), wire::kMaxSpan - window.span(),
                                 unstamped_allowance(flow, window.next()),
                                 (free_buffers - std::min(free_buffers, window.size())) / 2});
}

}  // namespace uct_ud
