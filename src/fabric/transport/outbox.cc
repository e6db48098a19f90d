#include "fabric/transport/outbox.h"

namespace uct_ud::fabric {
namespace {

/// Then the library lets other connections send.
constexpr int kItemsPerTurn = 16;

}  // namespace

void Outbox::push(Outgoing& item) noexcept {
    (item.envelope.kind < Kind::kAnswer ? requests_ : answers_).push_back(item);
    pump();
}

void Outbox::set_flow(Flow flow) noexcept {
    if (std::exchange(flow_, flow) != flow) pump();
}

void Outbox::pump() noexcept {
    while (!queued_ && has_work()) {
        Status status = step();
        if (status == Status::kNoResource) {
            status = endpoint_.add_pending(*this);
            queued_ = status == Status::kOk;
        }
        if (is_error(status)) {
            // An endpoint that has failed will say so through the error handler.
            services_.has_stalled |= endpoint_.status() == Status::kOk;
            return;
        }
    }
}

Status Outbox::on_turn(PendingRequest& self, Status turn) noexcept {
    auto& outbox = static_cast<Outbox&>(self);
    Status status = turn;
    for (int items = 0; status == Status::kOk && outbox.has_work(); ++items) {
        if (items == kItemsPerTurn) return Status::kInProgress;
        status = outbox.step();
    }
    if (status == Status::kNoResource) return status;
    outbox.services_.has_stalled |= turn == Status::kOk && status != Status::kOk;
    outbox.queued_ = false;
    return Status::kOk;
}

Status Outbox::step() noexcept {
    if (flow_ != told_flow_) {
        const Envelope notice{.kind = Kind::kFlow, .code = static_cast<std::uint16_t>(flow_)};
        Envelope::Room room;
        mark_early_sends();
        const Status status = send_eagerly(id_of(notice.kind), notice.encode(room), {});
        if (status == Status::kOk) told_flow_ = flow_;
        return status;
    }
    // The two alternate, or a backlog of one would hold up the other.
    const bool answers = !answers_.empty() && (answer_is_next_ || !has_request());
    const Status status = send((answers ? answers_ : requests_).front());
    if (status == Status::kOk) answer_is_next_ = !answers;
    return status;
}

Status Outbox::send(Outgoing& item) noexcept {
    item.prepare();
    const Envelope& envelope = item.envelope;
    const bool is_early = envelope.kind == Kind::kSend && !envelope.wants_answer && !item.is_offer;
    if (!is_early) mark_early_sends();
    Envelope::Room room;
    const Pieces payload = item.payload.pieces();
    const Status status = item.is_offer
                              ? services_.transfers.offer(item, endpoint_, envelope, payload)
                              : send_eagerly(id_of(envelope.kind), envelope.encode(room), payload);
    if (status != Status::kOk) return status;
    has_early_sends_ = is_early;
    item.ListLink<>::unlink();
    item.sent();
    return status;
}

void Outbox::mark_early_sends() noexcept {
    if (std::exchange(has_early_sends_, false)) early_mark_ = endpoint_.mark();
}

bool Outbox::lost_early_sends() const noexcept {
    const std::optional mark = has_early_sends_ ? endpoint_.mark() : early_mark_;
    return mark && !endpoint_.has_delivered(*mark);
}

void Outbox::abandon(const Failure& failure) noexcept {
    static_cast<void>(endpoint_.purge_pending());
    while (!requests_.empty()) take_front(requests_).abandon(failure);
    while (!answers_.empty()) take_front(answers_).abandon(failure);
}

}  // namespace uct_ud::fabric
