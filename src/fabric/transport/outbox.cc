#include "fabric/transport/outbox.h"

#include <new>

#include "uct_ud/iface.h"

namespace uct_ud::fabric {
namespace {

/// Then the library lets other connections send.
constexpr int kPacketsPerTurn = 16;

}  // namespace

Outbox::Outbox(Endpoint& endpoint, Change& connection, Services& services) noexcept
    : PendingRequest{.callback = on_turn},
      endpoint_{endpoint},
      packet_size_{endpoint.max_message()},
      connection_{connection},
      services_{services} {}

void Outbox::push(Outgoing& item) noexcept {
    (item.envelope.kind == Kind::kAnswer ? answers_ : requests_).push_back(item);
    if (!queued_) pump();
}

void Outbox::set_flow(Flow flow) noexcept {
    if (std::exchange(flow_, flow) != flow) pump();
}

void Outbox::pump() noexcept {
    const Batch batch{endpoint_.iface()};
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
    for (int packets = 0; status == Status::kOk && outbox.has_work(); ++packets) {
        if (packets == kPacketsPerTurn) return Status::kInProgress;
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
        watch_early_sends();
        const Status status = endpoint_.am_bcopy(static_cast<HandlerId>(notice.kind),
                                                 [&](std::span<std::byte> packet) {
                                                     notice.encode(packet.data());
                                                     return notice.encoded_size();
                                                 });
        if (status == Status::kOk) told_flow_ = flow_;
        return status;
    }
    // The streams alternate, or a long transfer in one would hold up the other.
    const bool answers = requests_.empty() || (answer_is_next_ && !answers_.empty());
    const Status status = answers ? send_packet(answers_.front(), Kind::kMoreAnswer)
                                  : send_packet(requests_.front(), Kind::kMoreRequest);
    if (status == Status::kOk) answer_is_next_ = !answers;
    return status;
}

Status Outbox::send_packet(Outgoing& item, Kind more) noexcept {
    services_.note(connection_);
    item.prepare();
    const Envelope& envelope = item.envelope;
    const Kind kind = envelope.kind;
    if (more == Kind::kMoreAnswer || kind == Kind::kPull || kind == Kind::kRelease ||
        kind == Kind::kUnmatched) {
        watch_early_sends();
    }
    const bool has_payload = envelope.payload_size() != 0;
    const auto pack = [&](std::span<std::byte> packet) {
        std::size_t size = 0;
        if (!item.started) {
            envelope.encode(packet.data());
            size = envelope.encoded_size();
        }
        return has_payload ? size + item.payload.drain(packet.subspan(size)) : size;
    };
    const Status status =
        endpoint_.am_bcopy(static_cast<HandlerId>(item.started ? more : kind), pack);
    if (status != Status::kOk) return status;
    item.started = true;
    if (has_payload && item.payload.size() != 0) return status;
    has_early_sends_ |= kind == Kind::kSend && !envelope.wants_answer;
    item.unlink();
    item.sent();
    return status;
}

// Before a packet that is no operation of ours, so that its loss is not taken for that of the
// sends before it.
void Outbox::watch_early_sends() noexcept {
    if (!has_early_sends_) return;
    if (!watch_) watch_.reset(new (std::nothrow) Completion{.count = 0});
    if (!watch_) return;
    const Status status = endpoint_.flush(watch_.get());
    if (status == Status::kInProgress) ++watch_->count;
    if (status == Status::kOk || status == Status::kInProgress) has_early_sends_ = false;
}

void Outbox::Orphan::operator()(Completion* watch) const noexcept {
    watch->callback = [](Completion& done) { delete &done; };
    if (watch->count == 0) delete watch;
}

bool Outbox::lost_early_sends() const noexcept {
    if (watch_ && (watch_->count != 0 || watch_->status != Status::kOk)) return true;
    return has_early_sends_ && endpoint_.stats().unacknowledged != 0;
}

void Outbox::abandon(const Failure& failure) noexcept {
    static_cast<void>(endpoint_.purge_pending());
    while (!requests_.empty()) pop(requests_).abandon(failure);
    while (!answers_.empty()) pop(answers_).abandon(failure);
}

}  // namespace uct_ud::fabric
