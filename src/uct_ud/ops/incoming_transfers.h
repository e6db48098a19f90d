// The peer's large messages on one flow: its offers, our answers, and then the segments.
#pragma once

#include <boost/intrusive/set.hpp>

#include "uct_ud/ops/completions.h"
#include "uct_ud/ops/targets.h"

namespace uct_ud {

class IncomingTransfers;
class OfferPool;

using AcceptedLink = boost::intrusive::set_base_hook<boost::intrusive::tag<Completion>>;
using ReceivingLink = boost::intrusive::set_base_hook<>;

/// Its ListLink is for while it is undecided.
class IncomingTransfer : public Offer,
                         public QueueLink,
                         public ListLink<IncomingTransfer>,
                         public AcceptedLink,
                         public ReceivingLink {
  public:
    IncomingTransfer(OfferPool& pool, const wire::Transfer& offer) noexcept
        : pool_{pool}, transfer_{offer} {}

    [[nodiscard]] OfferPool& pool() const noexcept { return pool_; }
    [[nodiscard]] std::size_t offered_size() const noexcept { return transfer_.size; }

  private:
    friend class IncomingTransfers;

    OfferPool& pool_;
    IncomingTransfers* flow_ = nullptr;  ///< Null once that has ended.
    Status status_without_flow_ = Status::kOk;
    wire::Transfer transfer_;  ///< The offer, and after the decision the answer.
    Targets targets_;
    Operation* operation_ = nullptr;
};

/// The offers of one interface.
class OfferPool {
  public:
    explicit OfferPool(Iface& iface) noexcept : iface_{iface} {}
    OfferPool(const OfferPool&) = delete;
    OfferPool& operator=(const OfferPool&) = delete;
    ~OfferPool() {
        while (!orphans_.empty()) memory_.destroy(orphans_.front());
    }

    [[nodiscard]] Iface& iface() const noexcept { return iface_; }

  private:
    friend class IncomingTransfers;
    static constexpr std::size_t kCached = 1024;

    Iface& iface_;
    Recycler<IncomingTransfer> memory_{kCached};
    List<IncomingTransfer, IncomingTransfer> orphans_;  ///< Undecided, of flows that have ended.
    std::size_t undecided_ = 0;
};

class IncomingTransfers {
  public:
    IncomingTransfers(Channel& channel, Completions& completions, OfferPool& pool) noexcept
        : channel_{channel}, completions_{completions}, pool_{pool} {}

    /// Whether the peer may make one more offer, after `ahead` packets that may be offers too.
    [[nodiscard]] bool has_room(std::size_t ahead = 0) const noexcept;
    /// Null if there is no memory.
    [[nodiscard]] Offer* on_offer(const wire::Transfer& transfer) noexcept;
    /// These two work also after the offer's flow has ended.
    static Status accept(IncomingTransfer& offer, std::span<const std::span<std::byte>> buffers,
                         Completion& completion) noexcept;
    static void decline(IncomingTransfer& offer) noexcept;

    [[nodiscard]] bool has_answer() const noexcept {
        return !to_answer_.empty() && channel_.sender().has_message_room();
    }
    /// Requires has_answer(), a buffer and room in the device.
    void send_answer() noexcept;
    Cause on_segment(std::span<const std::byte> body) noexcept;
    /// The memory of the transfer that a segment names, or null. For bytes that leave some missing.
    [[nodiscard]] Targets* find_targets(std::uint32_t transfer) noexcept {
        const auto found = receiving_.find(transfer);
        return found != receiving_.end() ? &found->targets_ : nullptr;
    }
    /// Puts the bytes of a segment in their place, even early. False, with nothing done, if it has
    /// none or they have none.
    [[nodiscard]] bool try_place(std::span<const std::byte> body) noexcept;
    /// Ends one that was accepted with `completion`. False if there is none.
    [[nodiscard]] bool cancel(const Completion& completion) noexcept;
    void abort(Status status) noexcept;

    [[nodiscard]] std::size_t undecided() const noexcept { return undecided_count_; }
    [[nodiscard]] std::size_t receiving() const noexcept { return receiving_.size(); }
    [[nodiscard]] bool is_receiving() const noexcept { return !receiving_.empty(); }
    [[nodiscard]] Liveness::Wait wait() const noexcept {
        return is_receiving() || undecided_count_ > 0 ? Liveness::Wait::kApplication
                                                      : Liveness::Wait::kNothing;
    }
    [[nodiscard]] bool is_idle() const noexcept {
        return wait() == Liveness::Wait::kNothing && to_answer_.empty();
    }
    void validate() const noexcept {
        assert(undecided_.size() == undecided_count_ && to_answer_.size() == unsent_answers_);
    }

  private:
    struct IdOf {
        using type = std::uint32_t;  // NOLINT(readability-identifier-naming): Boost's name
        type operator()(const IncomingTransfer& each) const noexcept {
            return static_cast<type>(each.transfer_.id);
        }
    };

    struct CompletionOf {
        using type = const Completion*;  // NOLINT(readability-identifier-naming): Boost's name
        type operator()(const IncomingTransfer& each) const noexcept {
            return each.operation_->completion();
        }
    };

    void end_receiving(IncomingTransfer& transfer, Status status) noexcept;
    void complete(IncomingTransfer& transfer, Status status) noexcept;
    void queue_answer(IncomingTransfer& transfer) noexcept;
    static IncomingTransfers* decide(IncomingTransfer& offer) noexcept;
    void orphan(IncomingTransfer& offer, Status status) noexcept;
    void finish(IncomingTransfer& transfer, Status status) noexcept;

    Channel& channel_;
    Completions& completions_;
    OfferPool& pool_;
    List<IncomingTransfer, IncomingTransfer> undecided_;
    Fifo<IncomingTransfer> to_answer_;
    boost::intrusive::multiset<IncomingTransfer, boost::intrusive::key_of_value<IdOf>> receiving_;
    /// Those with an operation, be they in `to_answer_` or in `receiving_`.
    boost::intrusive::multiset<IncomingTransfer, boost::intrusive::base_hook<AcceptedLink>,
                               boost::intrusive::key_of_value<CompletionOf>,
                               boost::intrusive::constant_time_size<false>>
        accepted_;
    std::size_t undecided_count_ = 0;
    std::size_t unsent_answers_ = 0;
};

}  // namespace uct_ud
