// The operations that the application starts on one connection: sends, RMA and atomics.
#pragma once

#include <boost/intrusive/set.hpp>

#include "fabric/transport/questions.h"
#include "fabric/transport/services.h"

namespace uct_ud::fabric {

struct Request {
    [[nodiscard]] fi_cq_tagged_entry entry() const noexcept {
        return {.op_context = context, .flags = nature};
    }

    Envelope envelope;
    Pieces payload;
    Pieces result;
    void* context = nullptr;
    /// The flags of its completion, such as FI_SEND | FI_TAGGED.
    std::uint64_t nature = 0;
    /// FI_INJECT, a completion level, and FI_COMPLETION if success is to be reported.
    std::uint64_t flags = 0;
};

/// Sends short messages eagerly, in as many packets as they need, and announces long ones.
class Initiator {
  public:
    Initiator(Outbox& outbox, Questions& questions, const Services& services) noexcept
        : outbox_{outbox}, questions_{questions}, services_{services} {}

    /// Sends a message and completes it, if that takes one packet and no waiting.
    [[nodiscard]] bool try_send(const Request& request) noexcept {
        const bool is_welcome = flow_ == Flow::kOpen ||
                                (flow_ == Flow::kHoldBack && request.envelope.size <= kInjectSize);
        if (has_any(request.flags, kNeedsPeer) || !is_welcome || !held_.empty() ||
            !outbox_.try_send(request.envelope, request.payload)) [[unlikely]] {
            return false;
        }
        services_.reporters[FI_SEND].succeed(request.flags, request.entry());
        return true;
    }
    /// 0 or -FI_EAGAIN. May throw std::bad_alloc, before anything is sent.
    int submit(const Request& request);
    /// The operations that wait for the window or for an answer.
    [[nodiscard]] std::size_t backlog() const noexcept { return backlog_; }
    [[nodiscard]] bool has_announced() const noexcept { return !announced_.empty(); }
    /// The endpoint is closing, so no announced message will be sent: nothing waits for one now.
    void stop_ordering() noexcept;

    // From the peer. These may throw Violation.
    void on_pull(const Envelope& pull);
    void on_release(const Envelope& release);
    void on_unmatched(const Envelope& notice);
    void on_flow(const Envelope& notice);

    /// Call after the outbox and the questions have been abandoned.
    void abandon(const Failure& failure) noexcept;
    /// Operations failed that could not be reported.
    [[nodiscard]] bool failed_silently() const noexcept { return failed_silently_; }
    [[nodiscard]] bool reported_failure() const noexcept { return reported_failure_; }

  private:
    static constexpr std::uint64_t kNeedsPeer =
        FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;

    class Operation final : public Question, public boost::intrusive::set_base_hook<> {
      public:
        Operation(Initiator& initiator, const Request& request, Block copy) noexcept;
        struct NumberOf {
            using type = std::uint64_t;
            type operator()(const Operation& operation) const noexcept { return operation.number_; }
        };

        void abandon(const Failure& failure) noexcept override;
        void answered(int error) noexcept override;
        /// A message that later accesses must not overtake, until settle().
        void unsettle() noexcept;
        /// Its bytes are ahead of whatever is sent next, or no receive is waiting for them.
        void settle() noexcept;

      private:
        void prepare() noexcept override;
        void sent() noexcept override;
        Buffers& result() noexcept override { return result_; }
        void free() noexcept;

        Initiator& initiator_;
        void* context_;
        std::uint64_t nature_;
        std::uint64_t flags_;
        std::uint64_t number_ = 0;  ///< From 1, once it is announced.
        bool is_unsettled_ = false;
        Block copy_;
        Buffers result_;
    };

    /// The announced message of this number, which must be neither sending nor waiting to.
    Operation& find_announced(std::uint64_t number);
    [[nodiscard]] bool must_wait(const Outgoing& operation) const noexcept {
        return orders_accesses_ && unsettled_ != 0 && operation.envelope.kind != Kind::kSend;
    }
    void start(Operation& operation) noexcept;
    void start_held() noexcept;

    Outbox& outbox_;
    Questions& questions_;
    const Services& services_;
    Flow flow_ = Flow::kOpen;
    bool orders_accesses_ = services_.orders_accesses;
    bool failed_silently_ = false;
    bool reported_failure_ = false;
    List<Outgoing> held_;  ///< An access that waits for unsettled messages, and all after it.
    std::size_t unsettled_ = 0;
    std::size_t backlog_ = 0;
    std::uint64_t last_number_ = 0;
    boost::intrusive::set<Operation, boost::intrusive::key_of_value<Operation::NumberOf>>
        announced_;
};

}  // namespace uct_ud::fabric
