#include "uct_ud/core/turns.h"

#include "uct_ud/core/notice.h"
#include "uct_ud/core/send.h"
#include "uct_ud/core/transfer.h"

namespace uct_ud {
namespace {

// So that one progress call comes to an end, and polls again.
constexpr unsigned kMostTurns = 256;
constexpr Nanos kPendingRetry = 100 * kMicrosecond;

enum class Work : std::uint8_t { kNone, kWindow, kAnswer, kPending, kSegment };

Work next_work(const Flow& flow) noexcept {
    const Connection& connection = flow.connection;
    if (connection.failed()) return Work::kNone;
    if (flow.window.lost() + flow.window.unsent() > 0 && may_post(flow)) return Work::kWindow;
    if (!flow.to_answer.empty() && has_message_window(flow)) return Work::kAnswer;
    // Requests and segments alternate, or either could starve the other.
    const bool segment = !flow.streaming.empty() && has_window_room(flow) && posts_at_once(flow);
    const bool pending = !flow.pending.empty() && !connection.closed() &&
                         connection.engine.user_is_here && flow.pending_retry_at == 0 &&
                         has_message_window(flow);
    if (segment && (!pending || flow.segment_is_next)) return Work::kSegment;
    return pending ? Work::kPending : Work::kNone;
}

void run_pending(Flow& flow) noexcept {
    PendingRequest& request = take_front(flow.pending);
    const Psn before = flow.window.next();
    flow.in_pending_turn = true;
    const Status status = request.callback(request, Status::kOk);
    flow.in_pending_turn = false;
    if (status == Status::kNoResource || status == Status::kInProgress) {
        flow.pending.push_front(request);
        flow.quick_sends = 0;
    }
    // Others must not join a bundle ahead of those that still wait.
    if (!flow.pending.empty()) flow.bundle.seal();
    // It had room, so it waits for something that we cannot see.
    if (status == Status::kNoResource && flow.window.next() == before) {
        flow.pending_retry_at = flow.connection.engine.time.last() + kPendingRetry;
    }
    wake(flow);
}

enum class Turn : std::uint8_t { kTaken, kPassed, kNothingLeft };

Turn take_turn(Flow& flow) noexcept {
    Transmitter& tx = flow.connection.engine.tx;
    const Work work = next_work(flow);
    if (work == Work::kNone) {
        if (!flow.pending.empty() && !flow.connection.engine.user_is_here) post_notice(flow);
        return Turn::kPassed;
    }
    if (!tx.can_post_data()) return Turn::kNothingLeft;
    if (work == Work::kWindow) {
        Skb& skb = *flow.window.next_to_post();
        // Its header is about to change, so the device must be done with its last post.
        if (tx.ledger().holds(skb) && !tx.await(skb.post)) {
            hold_up(flow);
            return Turn::kPassed;
        }
        post_from_window(flow, skb);
        return Turn::kTaken;
    }
    if (!tx.can_take_data(flow.window.size())) {
        flow.connection.engine.short_of_buffers.push_back(flow);
        return Turn::kPassed;
    }
    flow.segment_is_next = work != Work::kSegment;
    if (work == Work::kAnswer) send_answer(flow);
    if (work == Work::kSegment) send_segment(flow);
    if (work == Work::kPending) run_pending(flow);
    return Turn::kTaken;
}

}  // namespace

void request_turn(Flow& flow) noexcept {
    if (is_linked<SenderTag>(flow) || next_work(flow) == Work::kNone) return;
    Engine& engine = flow.connection.engine;
    engine.senders.push_back(flow);
    engine.tx.forbid_quick();
}

unsigned give_turns(Engine& engine) noexcept {
    const BatchScope batch{engine.tx, true};
    engine.senders.splice(engine.senders.begin(), engine.short_of_buffers);
    unsigned taken = 0;
    while (!engine.senders.empty()) {
        if (taken == kMostTurns) {
            engine.needs_service = true;
            break;
        }
        Flow& flow = take_front(engine.senders);
        const Turn turn = take_turn(flow);
        if (turn == Turn::kNothingLeft) {
            engine.senders.push_front(flow);
            break;
        }
        if (turn == Turn::kTaken) {
            ++taken;
            request_turn(flow);
        }
    }
    return taken;
}

void hold_up(Flow& flow) noexcept {
    if (!is_linked<ServiceTag>(flow)) flow.connection.engine.held_up.push_back(flow);
}

}  // namespace uct_ud
