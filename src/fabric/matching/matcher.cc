#include "fabric/matching/matcher.h"

#include <rdma/fi_errno.h>

namespace uct_ud::fabric {
namespace {

void describe(fi_cq_tagged_entry& entry, const Envelope& envelope) noexcept {
    entry.flags = FI_RECV | envelope.message_flags();
    entry.len = envelope.size;
    entry.data = envelope.data;
    entry.tag = envelope.key;
}

Receive* assign(Receive& receive, const Envelope& envelope, Peer& source) noexcept {
    describe(receive.entry, envelope);
    if (!receive.source) receive.source = &source;
    return &receive;
}

bool is_multiple(const Receive& receive) noexcept { return has_any(receive.flags, FI_MULTI_RECV); }

std::size_t footprint(const Unexpected& message) noexcept {
    return sizeof message + message.payload.bytes().size();
}

}  // namespace

Matcher::Matcher(Heap& heap, const Reporter& reporter, const PeerTable* sources) noexcept
    : heap_{heap},
      reporter_{reporter},
      sources_{sources},
      tagged_{heap},
      untagged_{heap},
      claimed_{&heap} {}

void Matcher::clear() noexcept {
    for (Queues* kind : {&tagged_, &untagged_}) {
        kind->posted.visit_while([&](Receive& receive) {
            kind->posted.erase(receive);
            heap_.destroy(receive);
            return true;
        });
        while (Unexpected* message = kind->unexpected.oldest()) {
            kind->unexpected.erase(*message);
            deliver(*message, nullptr);
        }
    }
    for (const auto& [context, message] : claimed_) deliver(*message, nullptr);
    claimed_.clear();
}

void Matcher::post(const ReceiveRequest& request, Peer* source) {
    Queues& kind = queues(request.tagged);
    Unexpected* message = kind.unexpected.find(request.pattern(source));
    Receive& receive = *heap_.make<Receive>(request, source).release();
    if (message != nullptr) {
        if (!is_multiple(receive)) {
            kind.unexpected.erase(*message);
            return deliver(*message, &receive);
        }
        if (!fill(receive)) return;
    }
    if (source != nullptr && source->gone()) [[unlikely]]
        return withdraw(receive, source->why());
    kind.posted.push(receive);
}

[[gnu::noinline]] bool Matcher::peek(const ReceiveRequest& request, const Peer* source) {
    Unexpected* message = tagged_.unexpected.find(request.pattern(source));
    if (message == nullptr) {
        if (source != nullptr && source->gone()) return false;
        reporter_.uncounted().fail(request.entry(), {.error = FI_ENOMSG});
        return true;
    }
    if (has_any(request.flags, FI_CLAIM)) claimed_.emplace(request.context, message);
    report_peek(request, *message);
    if (has_any(request.flags, FI_CLAIM | FI_DISCARD)) tagged_.unexpected.erase(*message);
    if (has_any(request.flags, FI_DISCARD)) deliver(*message, nullptr);
    return true;
}

[[gnu::noinline]] bool Matcher::take_claimed(const ReceiveRequest& request) {
    const auto claim = claimed_.find(request.context);
    if (claim == claimed_.end()) return false;
    Unexpected& message = *claim->second;
    Receive* receive = nullptr;
    if (has_any(request.flags, FI_DISCARD)) {
        report_peek(request, message);
    } else {
        receive = heap_.make<Receive>(request, nullptr).release();
    }
    claimed_.erase(claim);
    deliver(message, receive);
    return true;
}

void Matcher::report_peek(const ReceiveRequest& request, const Unexpected& message) const noexcept {
    fi_cq_tagged_entry entry = request.entry();
    describe(entry, message.envelope);
    reporter_.uncounted().succeed(request.flags, entry, index_of(*message.source));
}

void Matcher::cancel(void* context) noexcept {
    bool found = false;
    for (Queues* kind : {&tagged_, &untagged_}) {
        kind->posted.visit_while([&](Receive& receive) {
            if (found || receive.entry.op_context != context) return !found;
            found = true;
            kind->posted.erase(receive);
            withdraw(receive, {.error = FI_ECANCELED});
            return false;
        });
    }
}

bool Matcher::awaits(const Peer& source) noexcept {
    bool found = false;
    for (Queues* kind : {&tagged_, &untagged_}) {
        kind->posted.visit_while([&](const Receive& receive) {
            found |= receive.pattern.source == &source;
            return !found;
        });
    }
    return found;
}

void Matcher::fail_receives_from(Peer& source) noexcept {
    for (Queues* kind : {&tagged_, &untagged_}) {
        kind->posted.visit_while([&](Receive& receive) {
            if (receive.pattern.source != &source) return true;
            kind->posted.erase(receive);
            withdraw(receive, source.why());
            return true;
        });
    }
}

Receive* Matcher::match(const Envelope& envelope, Peer& source) {
    PostedQueue& posted = queues(envelope.has_key).posted;
    while (Receive* receive = posted.find(envelope.key, source)) {
        if (!is_multiple(*receive)) [[likely]] {
            posted.erase(*receive);
            return assign(*receive, envelope, source);
        }
        if (Receive* part = carve(*receive, envelope.size)) return assign(*part, envelope, source);
    }
    return nullptr;
}

[[gnu::noinline]] Unexpected& Matcher::hold(const Envelope& envelope, std::size_t room,
                                            Peer& source, Supplier& supplier) {
    Heap::Ptr<Unexpected> message = heap_.make<Unexpected>();
    message->payload = Block{heap_, room};
    message->envelope = envelope;
    message->source = &source;
    message->supplier = &supplier;
    source.unexpected_bytes += footprint(*message);
    queues(envelope.has_key).unexpected.push(*message);
    return *message.release();
}

[[gnu::noinline]] void Matcher::deliver(Unexpected& message, Receive* receive) noexcept {
    Peer& source = *message.source;
    const bool was_held_back = source.unexpected_bytes > kHoldBackBytes;
    source.unexpected_bytes -= footprint(message);
    if (was_held_back && source.unexpected_bytes <= kHoldBackBytes) {
        for (Route& connection : source.connections) connection.revisit();
    }
    if (receive != nullptr) {
        assign(*receive, message.envelope, *message.source);
        receive->buffer.fill(message.payload.bytes().first(message.received));
    }
    if (message.supplier != nullptr) {
        message.supplier->redirect(receive);
    } else if (receive != nullptr) {
        message.status == Status::kOk ? finish(*receive)
                                      : fail(*receive, Failure::of(message.status));
    }
    heap_.destroy(message);
}

void Matcher::keep_order(Receive& receive) noexcept {
    if (!has_any(receive.flags, FI_COMPLETION)) receive.source->ordered.push_back(receive);
}

void Matcher::finish(Receive& receive) noexcept {
    if (!receive.source->ordered.empty()) [[unlikely]]
        return finish_in_order(receive);
    report(receive);
}

[[gnu::noinline]] void Matcher::finish_in_order(Receive& receive) noexcept {
    const PeerRef source = receive.source;
    receive.is_finished = true;
    if (!receive.ListLink<>::is_linked()) source->ordered.push_back(receive);
    report_finished(*source);
}

void Matcher::report_finished(Peer& source) noexcept {
    while (!source.ordered.empty() && static_cast<Receive&>(source.ordered.front()).is_finished) {
        report(static_cast<Receive&>(take_front(source.ordered)));
    }
}

void Matcher::report(Receive& receive) noexcept {
    const bool fits = receive.entry.len <= receive.capacity;
    if (fits && receive.whole == nullptr) [[likely]] {
        reporter_.succeed(receive.flags, receive.entry, index_of(*receive.source));
        return heap_.destroy(receive);
    }
    if (fits) return conclude(receive, nullptr);
    const Failure failure{.error = FI_ETRUNC, .overflow = receive.entry.len - receive.capacity};
    receive.entry.len = receive.capacity;
    conclude(receive, &failure);
}

void Matcher::fail(Receive& receive, const Failure& failure) noexcept {
    const PeerRef source = receive.source;
    if (source && failure.error != FI_ECANCELED) source->failed_a_receive = true;
    receive.entry.len = 0;
    conclude(receive, &failure);
    if (source) report_finished(*source);
}

[[gnu::noinline]] void Matcher::withdraw(Receive& receive, const Failure& failure) noexcept {
    if (receive.parts != 0) return retire(receive, Receive::Use::kCanceled);
    receive.entry.flags |= receive.flags & FI_MULTI_RECV;
    fail(receive, failure);
}

[[gnu::noinline]] void Matcher::conclude(Receive& receive, const Failure* failure) noexcept {
    Receive* whole = receive.whole;
    const bool is_last =
        whole != nullptr && --whole->parts == 0 && whole->use != Receive::Use::kOpen;
    // The last entry of a full buffer also gives it back.
    const bool gives_back = is_last && whole->use == Receive::Use::kFull && failure == nullptr &&
                            has_any(receive.flags, FI_COMPLETION);
    if (gives_back) receive.entry.flags |= FI_MULTI_RECV;
    if (failure != nullptr) {
        reporter_.fail(receive.entry, *failure);
    } else {
        reporter_.succeed(receive.flags, receive.entry, index_of(*receive.source));
    }
    heap_.destroy(receive);
    if (is_last) gives_back ? heap_.destroy(*whole) : give_back(*whole);
}

[[gnu::noinline]] bool Matcher::fill(Receive& whole) noexcept {
    try {
        while (Unexpected* message = untagged_.unexpected.find(whole.pattern)) {
            Receive* part = carve(whole, message->envelope.size);
            if (part == nullptr) return false;
            const bool is_full = whole.use != Receive::Use::kOpen;
            untagged_.unexpected.erase(*message);
            deliver(*message, part);
            if (is_full) return false;
        }
        return true;
    } catch (const std::bad_alloc&) {
        withdraw(whole, Failure::of(Status::kNoMemory));
        return false;
    }
}

[[gnu::noinline]] Receive* Matcher::carve(Receive& whole, std::size_t size) {
    const std::size_t room = whole.buffer.size();
    if (size > room && room != whole.capacity) {
        retire(whole, Receive::Use::kFull);
        return nullptr;
    }
    const iovec piece{whole.buffer.pieces().front().iov_base, std::min(size, room)};
    const ReceiveRequest request{.pieces = {&piece, 1},
                                 .context = whole.entry.op_context,
                                 .flags = whole.flags & FI_COMPLETION};
    Receive* part = heap_.make<Receive>(request, nullptr).release();
    part->entry.buf = piece.iov_base;
    part->whole = &whole;
    ++whole.parts;
    whole.buffer.skip(piece.iov_len);
    if (whole.buffer.size() < std::max<std::size_t>(least_room_, 1)) {
        retire(whole, Receive::Use::kFull);
    }
    return part;
}

void Matcher::retire(Receive& whole, Receive::Use reason) noexcept {
    untagged_.posted.erase(whole);
    whole.use = reason;
    if (whole.parts == 0) give_back(whole);
}

void Matcher::give_back(Receive& whole) noexcept {
    const fi_cq_tagged_entry entry{.op_context = whole.entry.op_context, .flags = FI_MULTI_RECV};
    if (whole.use == Receive::Use::kFull) {
        reporter_.uncounted().succeed(FI_COMPLETION, entry);
    } else {
        reporter_.fail(entry, {.error = FI_ECANCELED});
    }
    heap_.destroy(whole);
}

}  // namespace uct_ud::fabric
