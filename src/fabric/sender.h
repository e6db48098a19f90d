// The sending half of one connection.
#pragma once

#include <boost/intrusive/list.hpp>
#include <vector>

#include "fabric/completion_queue.h"
#include "fabric/envelope.h"
#include "uct_ud/endpoint.h"

namespace uct_ud::fabric {

struct SendRequest {
    [[nodiscard]] fi_cq_tagged_entry entry() const noexcept {
        return {.op_context = context, .flags = FI_SEND | envelope.kind()};
    }

    Envelope envelope;
    const std::byte* payload = nullptr;
    void* context = nullptr;
    /// FI_INJECT, a completion level, and FI_COMPLETION if success is to be reported.
    std::uint64_t flags = 0;
};

/// Sends short messages eagerly, in as many packets as they need, and offers long ones. What the
/// window does not admit waits here, in order.
class Sender : private PendingRequest {
  public:
    Sender(Endpoint& endpoint, const Reporter& reporter) noexcept;
    /// Requires that the library has completed all operations of the endpoint.
    ~Sender();
    Sender(const Sender&) = delete;
    Sender& operator=(const Sender&) = delete;

    /// 0 or -FI_EAGAIN; or the connection's error, if no completion was asked for. May throw
    /// std::bad_alloc, before anything is sent.
    int send(const SendRequest& request);

    /// False if the peer had no right to send this.
    [[nodiscard]] bool on_notice(Notice notice) noexcept;
    /// Whether the peer should keep its longer messages until we match them.
    void ask_to_hold_back(bool hold_back) noexcept;

    /// Ends every waiting send.
    void fail(const Failure& failure) noexcept;
    /// Call before the endpoint sends a packet that is no part of a send, so that the loss of that
    /// packet is not taken for the loss of the sends before it.
    void watch_early_sends() noexcept;
    /// After fail(): sends were lost, and none has reported an error.
    [[nodiscard]] bool lost_silently(bool lost_packets) const noexcept {
        return (lost_sends_ || (completed_early_ && lost_packets)) && !reported_failure_;
    }

  private:
    struct Send : Completion, boost::intrusive::list_base_hook<> {
        Sender* sender = nullptr;
        SendRequest request;
        bool started = false;
        std::size_t sent = 0;
        std::vector<std::byte> copy;  ///< The payload, under FI_INJECT.
    };

    struct Watch : Completion {
        Sender* sender = nullptr;
    };

    [[nodiscard]] bool has_work() const noexcept;
    /// Sends until nothing waits, or else joins the library's queue.
    void pump() noexcept;
    static Status on_turn(PendingRequest& self, Status turn) noexcept;
    /// Sends one notice or message. Requires has_work().
    Status step() noexcept;
    Status send_notice(Notice notice) noexcept;
    Status send_start(const SendRequest& request, std::size_t size) noexcept;
    /// For a message that fits one packet and kInjectSize.
    Status send_tracked(Send& send) noexcept;
    Status send_offer(Send& send) noexcept;
    /// kOk once all is copied; kInProgress if the library will complete it.
    Status hand_over(Send& send) noexcept;
    static void on_completion(Completion& self) noexcept;
    void finish(Send& send, Status status) noexcept;
    void report(const Send& send, const Failure& failure) noexcept;

    Endpoint& endpoint_;
    const Reporter& reporter_;
    std::size_t packet_size_;
    boost::intrusive::list<Send> backlog_;
    boost::intrusive::list<Send> unconfirmed_;
    std::size_t confirms_to_ask_ = 0;
    std::size_t confirms_to_answer_ = 0;
    bool queued_ = false;     ///< In the library's pending queue.
    bool held_back_ = false;  ///< At the peer's request.
    bool peer_should_hold_back_ = false;
    bool peer_told_to_hold_back_ = false;
    bool completed_early_ = false;  ///< Before its acknowledgement, and since the last Watch.
    bool lost_sends_ = false;
    bool reported_failure_ = false;
};

}  // namespace uct_ud::fabric
