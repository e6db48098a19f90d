#include "fabric/sender.h"

#include <algorithm>
#include <array>
#include <memory>

#include "fabric/attributes.h"
#include "fabric/provider.h"
#include "uct_ud/iface.h"

namespace uct_ud::fabric {
namespace {

constexpr std::uint64_t kNeedsPeer =
    FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;

/// The envelope and the first `size` bytes. Returns their length.
std::size_t pack_start(const SendRequest& request, std::size_t size, std::byte* packet) noexcept {
    std::copy_n(request.payload, size, request.envelope.encode(packet, false));
    return request.envelope.encoded_size() + size;
}

}  // namespace

Sender::Sender(Endpoint& endpoint, const Reporter& reporter) noexcept
    : PendingRequest{.callback = on_turn},
      endpoint_{endpoint},
      reporter_{reporter},
      packet_size_{endpoint.max_message()} {}

Sender::~Sender() {
    backlog_.clear_and_dispose(std::default_delete<Send>{});
    unconfirmed_.clear_and_dispose(std::default_delete<Send>{});
}

int Sender::send(const SendRequest& request) {
    const std::size_t size = request.envelope.size;
    const bool reports = (request.flags & FI_COMPLETION) != 0;
    if (!queued_ && (request.flags & kNeedsPeer) == 0 &&
        request.envelope.encoded_size() + size <= packet_size_ &&
        (!held_back_ || size <= kInjectSize)) {
        const Status status = send_start(request, size);
        if (status == Status::kOk) {
            completed_early_ = true;
            if (reports) reporter_.succeed(request.entry());
            return 0;
        }
        if (!reports && is_error(status)) return -to_errno(status);
    }

    const bool injects = (request.flags & FI_INJECT) != 0;
    auto send = std::make_unique<Send>();
    send->callback = on_completion;
    send->sender = this;
    send->request = request;
    if (backlog_.size() >= kSendQueueSize) return -FI_EAGAIN;
    if (injects) {
        send->copy.assign(request.payload, request.payload + size);
        send->request.payload = send->copy.data();
    }
    if (injects && !reports && (request.flags & kNeedsPeer) == 0) {
        // The caller has nothing to wait for and may not call again, so this must not wait here.
        if (queued_) return -FI_EAGAIN;
        if (hand_over(*send) == Status::kNoResource && !send->started) return -FI_EAGAIN;
    }
    backlog_.push_back(*send.release());
    pump();
    return 0;
}

bool Sender::on_notice(Notice notice) noexcept {
    switch (notice) {
        case Notice::kConfirm:
            ++confirms_to_answer_;
            pump();
            return true;
        case Notice::kConfirmed: {
            if (unconfirmed_.size() == confirms_to_ask_) return false;
            Send& send = unconfirmed_.front();
            unconfirmed_.pop_front();
            finish(send, Status::kOk);
            return true;
        }
        case Notice::kHoldBack:
        case Notice::kResume:
            held_back_ = notice == Notice::kHoldBack;
            return true;
    }
    return false;
}

void Sender::ask_to_hold_back(bool hold_back) noexcept {
    if (hold_back == peer_should_hold_back_) return;
    peer_should_hold_back_ = hold_back;
    pump();
}

void Sender::fail(const Failure& failure) noexcept {
    for (auto* sends : {&unconfirmed_, &backlog_}) {
        sends->clear_and_dispose([&](Send* send) {
            report(*send, failure);
            delete send;
        });
    }
}

void Sender::watch_early_sends() noexcept {
    if (!completed_early_) return;
    auto* watch = new (std::nothrow) Watch;
    if (watch == nullptr) return;
    watch->sender = this;
    watch->callback = [](Completion& self) {
        const std::unique_ptr<Watch> done{&static_cast<Watch&>(self)};
        if (done->status != Status::kOk) done->sender->lost_sends_ = true;
    };
    const Status status = endpoint_.flush(watch);
    if (status == Status::kOk || status == Status::kInProgress) completed_early_ = false;
    if (status != Status::kInProgress) delete watch;
}

bool Sender::has_work() const noexcept {
    return !backlog_.empty() || confirms_to_ask_ != 0 || confirms_to_answer_ != 0 ||
           peer_should_hold_back_ != peer_told_to_hold_back_;
}

void Sender::pump() noexcept {
    const Batch batch{endpoint_.iface()};
    while (!queued_ && has_work()) {
        if (step() == Status::kNoResource) queued_ = endpoint_.add_pending(*this) == Status::kOk;
    }
}

Status Sender::on_turn(PendingRequest& self, Status turn) noexcept {
    auto& sender = static_cast<Sender&>(self);
    if (turn == Status::kOk && sender.has_work()) {
        if (sender.step() == Status::kNoResource) return Status::kNoResource;
        if (sender.has_work()) return Status::kInProgress;
    }
    sender.queued_ = false;
    return Status::kOk;
}

Status Sender::send_notice(Notice notice) noexcept {
    watch_early_sends();
    return endpoint_.am_short(kNoticeHandler, std::as_bytes(std::span{&notice, 1}));
}

// An error uses up the notice or message, as success does, so that every loop over this ends.
Status Sender::step() noexcept {
    if (peer_should_hold_back_ != peer_told_to_hold_back_) {
        const Status status =
            send_notice(peer_should_hold_back_ ? Notice::kHoldBack : Notice::kResume);
        if (status != Status::kNoResource) peer_told_to_hold_back_ = peer_should_hold_back_;
        return status;
    }
    if (confirms_to_answer_ != 0 || confirms_to_ask_ != 0) {
        const bool answers = confirms_to_answer_ != 0;
        const Status status = send_notice(answers ? Notice::kConfirmed : Notice::kConfirm);
        if (status != Status::kNoResource) --(answers ? confirms_to_answer_ : confirms_to_ask_);
        return status;
    }
    Send& send = backlog_.front();
    const Status status = hand_over(send);
    if (status == Status::kNoResource) return status;
    backlog_.pop_front();
    if (status == Status::kOk && (send.request.flags & FI_DELIVERY_COMPLETE) != 0) {
        // An acknowledgement would not do: the peer's background thread matches no messages.
        unconfirmed_.push_back(send);
        ++confirms_to_ask_;
    } else if (status != Status::kInProgress) {
        completed_early_ = true;
        finish(send, status);
    }
    return status;
}

Status Sender::send_start(const SendRequest& request, std::size_t size) noexcept {
    return endpoint_.am_bcopy(kStartHandler, [&](std::span<std::byte> packet) {
        return pack_start(request, size, packet.data());
    });
}

Status Sender::send_tracked(Send& send) noexcept {
    std::array<std::byte, Envelope::kLongest + kInjectSize> packet;
    const std::size_t size = pack_start(send.request, send.request.envelope.size, packet.data());
    return endpoint_.am_zcopy(kStartHandler, {packet.data(), size}, {}, &send);
}

Status Sender::send_offer(Send& send) noexcept {
    const Envelope& envelope = send.request.envelope;
    std::array<std::byte, Envelope::kLongest> header;
    return endpoint_.am_large(kStartHandler, {header.data(), envelope.encode(header.data(), true)},
                              {{send.request.payload, envelope.size}}, &send);
}

// To learn of the acknowledgement, the last packet goes as the header of an am_zcopy(). A flush
// would also wait for earlier offers, which may never be matched.
Status Sender::hand_over(Send& send) noexcept {
    const std::span payload{send.request.payload, send.request.envelope.size};
    const bool tracked = (send.request.flags & kNeedsPeer) == FI_TRANSMIT_COMPLETE;
    if (!send.started) {
        if (payload.size() > (held_back_ ? kInjectSize : kEagerSize) ||
            (send.request.flags & FI_MATCH_COMPLETE) != 0) {
            return send_offer(send);
        }
        std::size_t size =
            std::min(payload.size(), packet_size_ - send.request.envelope.encoded_size());
        if (tracked) size = std::min(size, kInjectSize);
        if (tracked && size == payload.size()) return send_tracked(send);
        if (const Status status = send_start(send.request, size); status != Status::kOk) {
            return status;
        }
        send.started = true;
        send.sent = size;
    }
    while (send.sent < payload.size()) {
        const auto rest = payload.subspan(send.sent);
        if (tracked && rest.size() <= packet_size_) {
            return endpoint_.am_zcopy(kMoreHandler, rest, {}, &send);
        }
        const auto next = rest.first(std::min(rest.size(), packet_size_));
        if (const Status status = endpoint_.am_short(kMoreHandler, next); status != Status::kOk) {
            return status;
        }
        send.sent += next.size();
    }
    return Status::kOk;
}

void Sender::on_completion(Completion& self) noexcept {
    auto& send = static_cast<Send&>(self);
    // The receiver declines what its application discards, and that is no error.
    send.sender->finish(send, send.status == Status::kDeclined ? Status::kOk : send.status);
}

void Sender::finish(Send& send, Status status) noexcept {
    const std::unique_ptr<Send> owner{&send};
    if (status == Status::kOk) {
        if ((send.request.flags & FI_COMPLETION) != 0) reporter_.succeed(send.request.entry());
    } else if (reporter_.queue != nullptr) {
        const Error error = endpoint_.error();
        report(send, Failure::of(status, error ? error.message() : to_string(status)));
    }
}

void Sender::report(const Send& send, const Failure& failure) noexcept {
    const SendRequest& request = send.request;
    // If nobody waits for it, the end of the connection can report it instead.
    if ((request.flags & FI_COMPLETION) == 0 && !reporter_.can_name(request.context) &&
        endpoint_.status() != Status::kOk) {
        lost_sends_ = true;
        return;
    }
    reporter_.fail(request.entry(), failure);
    reported_failure_ = true;
}

}  // namespace uct_ud::fabric
