// The operations that the application starts on one connection: sends, RMA and atomics.
#pragma once

#include "fabric/transport/outbox.h"

namespace uct_ud::fabric {

struct Request {
    [[nodiscard]] fi_cq_tagged_entry entry() const noexcept {
        return {.op_context = context, .flags = nature};
    }

    Envelope envelope;
    Pieces payload;
    Pieces result;
    void* const* descriptors = nullptr;  ///< Of the payload.
    void* context = nullptr;
    /// The flags of its completion, such as FI_SEND | FI_TAGGED.
    std::uint64_t nature = 0;
    /// FI_INJECT, FI_MORE, a completion level, and FI_COMPLETION if success is to be reported.
    std::uint64_t flags = 0;
};

/// Sends short payloads eagerly, and offers long ones. The bytes of an offer may be overtaken, so
/// whatever must follow them waits here.
class Initiator {
  public:
    Initiator(Outbox& outbox, const Services& services) noexcept
        : outbox_{outbox}, services_{services} {}

    /// Sends a message and completes it, if that takes no waiting.
    [[nodiscard]] bool try_send(const Request& request) noexcept {
        if (has_any(request.flags, kNeedsPeer) || flow_ == Flow::kPause || long_writes_ != 0 ||
            request.envelope.size > eager_size() ||
            !outbox_.try_send(request.envelope, request.payload)) [[unlikely]] {
            return false;
        }
        services_.reporters[FI_SEND].succeed(request.flags, request.entry());
        return true;
    }
    /// 0 or -FI_EAGAIN. May throw std::bad_alloc, before anything is sent.
    int submit(const Request& request);
    /// The operations that have not ended, but for messages that only wait for their match.
    [[nodiscard]] std::size_t backlog() const noexcept { return backlog_; }
    [[nodiscard]] bool is_idle() const noexcept { return backlog_ == 0 && offered_.empty(); }
    [[nodiscard]] bool is_writing() const noexcept { return long_writes_ != 0; }

    // From the peer. What is not noexcept may throw Violation.
    /// Starts an answer.
    void begin(const Envelope& answer);
    void append(Bytes bytes) noexcept;
    void complete() noexcept;
    void on_offer(const Envelope& answer, OfferPtr& offer);
    void on_flow(const Envelope& notice);

    /// Abandons the outbox too.
    void abandon(const Failure& failure) noexcept;
    /// Operations failed that could not be reported.
    [[nodiscard]] bool failed_silently() const noexcept { return failed_silently_; }
    [[nodiscard]] bool reported_failure() const noexcept { return reported_failure_; }

  private:
    class Operation;
    struct Extent {
        std::uint64_t key = 0, begin = 0, end = 0;
    };

    static constexpr std::uint64_t kNeedsPeer =
        FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;

    [[nodiscard]] std::size_t eager_size() const noexcept {
        return flow_ == Flow::kOpen ? kEagerSize : kInjectSize;
    }
    void finish_answered() noexcept;

    Outbox& outbox_;
    const Services& services_;
    Flow flow_ = Flow::kOpen;
    bool failed_silently_ = false;
    bool reported_failure_ = false;
    std::size_t long_writes_ = 0;  ///< Offered, and not answered.
    Extent written_;               ///< Spans all of those.
    std::size_t unsettled_ = 0;    ///< Offered messages that later accesses wait for.
    std::size_t backlog_ = 0;
    List<Outgoing> asked_;     ///< They wait for their answers,
    List<Outgoing> answered_;  ///< and then for their transfers, to complete in order.
    List<Outgoing> offered_;
};

}  // namespace uct_ud::fabric
