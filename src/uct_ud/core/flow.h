// What an endpoint needs only while it is active.
#pragma once

#include <boost/intrusive/set.hpp>

#include "common/timer_wheel.h"
#include "uct_ud/core/connection.h"
#include "uct_ud/core/operation.h"
#include "uct_ud/protocol/ack_schedule.h"
#include "uct_ud/protocol/congestion.h"
#include "uct_ud/protocol/credits.h"
#include "uct_ud/protocol/liveness.h"
#include "uct_ud/protocol/rx_order.h"
#include "uct_ud/protocol/tx_window.h"

namespace uct_ud {

/// A large message of ours that has segments still to be made.
struct OutgoingTransfer : QueueLink, boost::intrusive::set_base_hook<> {
    struct IdOf {
        using type = std::uint64_t;  // NOLINT(readability-identifier-naming): Boost's name
        type operator()(const OutgoingTransfer& transfer) const noexcept { return transfer.id; }
    };

    std::uint64_t id = 0;
    std::span<const std::byte> rest;
    std::uint32_t key = 0;
    bool zero_copy = false;
    bool accepted = false;
    Operation* operation = nullptr;
};

/// A large message of the peer's. Its ListLink is for while it is undecided.
struct IncomingTransfer : Offer, QueueLink, ListLink<IncomingTransfer> {
    /// Not an aggregate, since only a derived class may construct an Offer.
    IncomingTransfer() = default;

    Engine* engine = nullptr;
    Flow* flow = nullptr;  ///< Null once that has ended.
    Status status_without_flow = Status::kOk;
    wire::Transfer transfer;  ///< The offer, and after the decision the answer.
    std::span<std::byte> rest;
    Operation* operation = nullptr;
};

/// Threads pending requests through their public `next`.
struct PendingLinks {
    // NOLINTBEGIN(readability-identifier-naming): Boost.Intrusive's names
    using node = PendingRequest;
    using node_ptr = PendingRequest*;
    using const_node_ptr = const PendingRequest*;
    // NOLINTEND(readability-identifier-naming)
    static node_ptr get_next(const_node_ptr request) noexcept { return request->next; }
    static void set_next(node_ptr request, node_ptr next) noexcept { request->next = next; }
};
using PendingQueue = boost::intrusive::slist<
    PendingRequest,
    boost::intrusive::value_traits<
        boost::intrusive::trivial_value_traits<PendingLinks, boost::intrusive::normal_link>>,
    boost::intrusive::cache_last<true>, boost::intrusive::constant_time_size<false>>;

// The engine's lists of flows.
struct ServiceTag;
struct SenderTag;
struct NoticeTag;
struct ActiveTag;

struct Flow : ListLink<ServiceTag>,
              ListLink<SenderTag>,
              ListLink<NoticeTag>,
              ListLink<ActiveTag>,
              Timer {
    explicit Flow(Connection& its_connection) noexcept;

    // What the quick paths touch.
    Connection& connection;
    /// Messages that may be posted with no check of the window, the credit or the queues.
    std::uint32_t quick_sends = 0;
    /// An in-order message needs nothing but its handler.
    bool quick_receives = false;
    /// It is in the engine's list of flows to serve.
    bool awake = false;
    /// Its timer runs for an ACK that it awaits, or owes, so one more packet need not wake it.
    bool times_sends = false;
    bool times_receives = false;
    std::uint64_t plain_word = 0;  ///< Starts the header of a quick send.
    OpenBundle bundle;
    Destination destination;
    TxWindow window;
    AckSchedule acks;
    RxOrder rx;

    RttEstimator rtt;
    Congestion congestion;
    Liveness liveness;
    Psn after_last_stamp;
    Nanos paused_until = 0;  ///< For a window below one packet. 0 once that has passed.

    /// Control packets to send as soon as there is room. Being flags, repeats collapse.
    bool wants_repeat = false;
    bool wants_ack_request = false;
    /// We have ended the connection, and the peer has not confirmed that it knows.
    bool owes_close = false;
    bool holds_request_slot = false;

    CreditPool::Epoch credit_epoch = 0;
    bool receiver_full = false;  ///< We have told the peer to stop.
    bool refusing = false;       ///< We are closing and have discarded a message.

    // As of the last service, to see whether there has been traffic.
    Psn seen_next;
    Psn seen_expected;
    Nanos last_traffic = kNever;  ///< kNever if there has been none.

    PendingQueue pending;
    bool in_pending_turn = false;
    Nanos pending_retry_at = 0;  ///< After a request that refused its turn. 0 once that has passed.

    std::size_t open_operations = 0;
    std::size_t open_sends = 0;
    std::size_t draining_operations = 0;
    Fifo<Operation> awaiting_ack;
    Fifo<Operation> awaiting_transfers;
    Fifo<Operation> awaiting_echo;
    Fifo<Operation> awaiting_cancel;
    Operation* close_operation = nullptr;
    Nanos close_deadline = kNever;  ///< For offers that the peer has not answered.

    std::uint64_t next_transfer = 0;
    boost::intrusive::set<OutgoingTransfer, boost::intrusive::key_of_value<OutgoingTransfer::IdOf>>
        outgoing;
    Fifo<OutgoingTransfer> streaming;  ///< The accepted ones of `outgoing`.
    bool segment_is_next = false;
    List<IncomingTransfer, IncomingTransfer> undecided_offers;
    std::size_t undecided_offer_count = 0;
    Fifo<IncomingTransfer> to_answer;
    std::size_t unsent_answers = 0;
    Fifo<IncomingTransfer> incoming;

    /// Acknowledged by background progress, and waiting for the user's.
    RxDescriptorList inbox;
    bool delivering = true;
    bool owes_error_handler = false;
};

}  // namespace uct_ud
