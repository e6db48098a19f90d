#include "fabric/matcher.h"

#include <rdma/fi_errno.h>

#include <algorithm>

#include "fabric/sender.h"

namespace uct_ud::fabric {
namespace {

bool fits(const ReceiveRequest& request, const Peer* wanted, const Envelope& envelope,
          const Peer& source) noexcept {
    return ((request.tag ^ envelope.tag) & ~request.ignore) == 0 &&
           (wanted == nullptr || wanted == &source);
}

/// For a request that has no message.
fi_cq_tagged_entry entry_for(const ReceiveRequest& request) noexcept {
    return {.op_context = request.context,
            .flags = FI_RECV | (request.tagged ? FI_TAGGED : FI_MSG),
            .tag = request.tag};
}

fi_cq_tagged_entry entry_for(const ReceiveRequest& request, const Envelope& envelope) noexcept {
    return {.op_context = request.context,
            .flags = FI_RECV | envelope.kind() | (envelope.has_data ? FI_REMOTE_CQ_DATA : 0),
            .len = envelope.size,
            .data = envelope.data,
            .tag = envelope.tag};
}

/// Copies what fits.
void place(std::span<std::byte> target, std::size_t offset,
           std::span<const std::byte> bytes) noexcept {
    if (offset >= target.size()) return;
    std::copy_n(bytes.begin(), std::min(bytes.size(), target.size() - offset), &target[offset]);
}

/// For an answer to an offer that no data will follow, so that no receive fails if it is lost.
void before_last_answer(const Peer& peer) noexcept {
    if (peer.sender != nullptr) peer.sender->watch_early_sends();
}

}  // namespace

Matcher::~Matcher() {
    for (Queues& kind : queues_) {
        kind.posted.clear_and_dispose(std::default_delete<Receive>{});
        kind.unexpected.clear_and_dispose(std::default_delete<Unexpected>{});
    }
    claimed_.clear_and_dispose(std::default_delete<Unexpected>{});
}

void Matcher::post(const ReceiveRequest& request, Peer* source) {
    Receive& receive = *make_receive(request).release();
    if (Unexpected* message = find_unexpected(request, source)) {
        deliver(queues(request.tagged).unexpected, *message, receive);
    } else if (source != nullptr && source->gone()) {
        fail(receive, Failure::of(source->failure, source->failure_text.c_str()));
    } else {
        receive.source = source;
        queues(request.tagged).posted.push_back(receive);
    }
}

bool Matcher::peek(const ReceiveRequest& request, const Peer* source) noexcept {
    Unexpected* message = find_unexpected(request, source);
    if (message == nullptr) {
        if (source != nullptr && source->gone()) return false;
        reporter_.fail(entry_for(request), {.error = FI_ENOMSG, .text = "no message"});
        return true;
    }
    if ((request.flags & FI_COMPLETION) != 0) {
        reporter_.succeed(entry_for(request, message->envelope));
    }
    List<Unexpected>& list = queues(request.tagged).unexpected;
    if ((request.flags & FI_DISCARD) != 0) {
        discard(list, *message);
    } else if ((request.flags & FI_CLAIM) != 0) {
        message->claim = request.context;
        claimed_.splice(claimed_.end(), list, list.iterator_to(*message));
    }
    return true;
}

bool Matcher::take_claimed(const ReceiveRequest& request) {
    const auto message = std::ranges::find(claimed_, request.context, &Unexpected::claim);
    if (message == claimed_.end()) return false;
    if ((request.flags & FI_DISCARD) == 0) {
        deliver(claimed_, *message, *make_receive(request).release());
        return true;
    }
    if ((request.flags & FI_COMPLETION) != 0) {
        reporter_.succeed(entry_for(request, message->envelope));
    }
    discard(claimed_, *message);
    return true;
}

void Matcher::cancel(void* context) noexcept {
    for (Queues& kind : queues_) {
        for (Receive& receive : kind.posted) {
            if (receive.request.context != context) continue;
            kind.posted.erase(kind.posted.iterator_to(receive));
            fail(receive, {.error = FI_ECANCELED, .text = "canceled", .status = Status::kCanceled});
            return;
        }
    }
}

void Matcher::fail_receives_from(const Peer& source) noexcept {
    const Failure failure = Failure::of(source.failure, source.failure_text.c_str());

    for (Queues& kind : queues_) {
        kind.posted.remove_and_dispose_if(
            [&](const Receive& receive) { return receive.source == &source; },
            [&](Receive* receive) { fail(*receive, failure); });
    }
}

void Matcher::start(const Envelope& envelope, Peer& source, Assembly& assembly) {
    assembly = {};
    if (Receive* receive = take_posted(envelope, source)) {
        assembly.receive_ = receive;
        assembly.target_ = receive->request.buffer;
    } else {
        auto message = std::make_unique<Unexpected>();
        message->envelope = envelope;
        message->source = &source;
        message->payload = std::make_unique_for_overwrite<std::byte[]>(envelope.size);
        message->assembly = &assembly;
        source.unexpected_bytes += envelope.size;
        assembly.unexpected_ = message.get();
        assembly.target_ = {message->payload.get(), envelope.size};
        queues(envelope.tagged).unexpected.push_back(*message.release());
    }
    assembly.size_ = envelope.size;
}

void Matcher::append(Assembly& assembly, std::span<const std::byte> bytes) noexcept {
    place(assembly.target_, assembly.received_, bytes);
    assembly.received_ += bytes.size();
    if (assembly.missing() != 0) return;
    if (assembly.receive_ != nullptr) finish(*assembly.receive_, Status::kOk);
    if (assembly.unexpected_ != nullptr) assembly.unexpected_->assembly = nullptr;
    assembly = {};
}

void Matcher::abandon(Assembly& assembly, const Failure& failure) noexcept {
    if (assembly.receive_ != nullptr) fail(*assembly.receive_, failure);
    // It stays in the queue, as it may have been peeked at, and fails the receive that takes it.
    if (Unexpected* message = assembly.unexpected_) {
        message->assembly = nullptr;
        message->status = failure.status;
    }
    assembly = {};
}

void Matcher::offer(const Envelope& envelope, Peer& source, Offer& offer) {
    if (Receive* receive = take_posted(envelope, source)) {
        accept(offer, *receive);
        return;
    }
    auto message = std::make_unique<Unexpected>();
    message->envelope = envelope;
    message->source = &source;
    message->offer = &offer;
    queues(envelope.tagged).unexpected.push_back(*message.release());
}

std::unique_ptr<Matcher::Receive> Matcher::make_receive(const ReceiveRequest& request) {
    auto receive = std::make_unique<Receive>();
    receive->matcher = this;
    receive->request = request;
    return receive;
}

Matcher::Receive* Matcher::take_posted(const Envelope& envelope, Peer& source) noexcept {
    List<Receive>& posted = queues(envelope.tagged).posted;
    for (Receive& receive : posted) {
        if (!fits(receive.request, receive.source.get(), envelope, source)) continue;
        posted.erase(posted.iterator_to(receive));
        receive.envelope = envelope;
        receive.source = &source;
        return &receive;
    }
    return nullptr;
}

Matcher::Unexpected* Matcher::find_unexpected(const ReceiveRequest& request,
                                              const Peer* source) noexcept {
    for (Unexpected& message : queues(request.tagged).unexpected) {
        if (fits(request, source, message.envelope, *message.source)) return &message;
    }
    return nullptr;
}

void Matcher::deliver(List<Unexpected>& list, Unexpected& message, Receive& receive) noexcept {
    list.erase(list.iterator_to(message));
    const std::unique_ptr<Unexpected> owner{&message};
    receive.envelope = message.envelope;
    receive.source = message.source;
    if (message.offer != nullptr) {
        accept(*message.offer, receive);
        return;
    }
    message.source->unexpected_bytes -= message.envelope.size;
    if (Assembly* assembly = message.assembly) {
        place(receive.request.buffer, 0, {message.payload.get(), assembly->received_});
        assembly->target_ = receive.request.buffer;
        assembly->unexpected_ = nullptr;
        assembly->receive_ = &receive;
        return;
    }
    if (message.status == Status::kOk) {
        place(receive.request.buffer, 0, {message.payload.get(), message.envelope.size});
    }
    finish(receive, message.status);
}

void Matcher::discard(List<Unexpected>& list, Unexpected& message) noexcept {
    list.erase(list.iterator_to(message));
    const std::unique_ptr<Unexpected> owner{&message};
    if (message.offer != nullptr) {
        before_last_answer(*message.source);
        message.offer->decline();
        return;
    }
    message.source->unexpected_bytes -= message.envelope.size;
    if (Assembly* assembly = message.assembly) {
        assembly->target_ = {};
        assembly->unexpected_ = nullptr;
    }
}

void Matcher::accept(Offer& offer, Receive& receive) noexcept {
    receive.callback = [](Completion& self) {
        auto& done = static_cast<Receive&>(self);
        done.matcher->finish(done, done.status);
    };
    if (receive.request.buffer.empty() || offer.size() == 0) before_last_answer(*receive.source);
    const Status status = offer.accept(receive.request.buffer, receive);
    if (status != Status::kInProgress) finish(receive, status);
}

void Matcher::finish(Receive& receive, Status status) noexcept {
    if (status != Status::kOk) {
        fail(receive, Failure::of(status, to_string(status)));
        return;
    }
    const std::unique_ptr<Receive> owner{&receive};
    const ReceiveRequest& request = receive.request;
    fi_cq_tagged_entry entry = entry_for(request, receive.envelope);
    if (entry.len > request.buffer.size()) {
        const std::size_t overflow = entry.len - request.buffer.size();
        entry.len = request.buffer.size();
        reporter_.fail(entry, {.error = FI_ETRUNC,
                               .text = "the message is longer than the receive buffer",
                               .status = Status::kTooLarge,
                               .overflow = overflow});
    } else if ((request.flags & FI_COMPLETION) != 0) {
        reporter_.succeed(entry);
    }
}

void Matcher::fail(Receive& receive, const Failure& failure) noexcept {
    const std::unique_ptr<Receive> owner{&receive};
    if (receive.source && failure.error != FI_ECANCELED) receive.source->failed_a_receive = true;
    reporter_.fail(entry_for(receive.request), failure);
}

}  // namespace uct_ud::fabric
