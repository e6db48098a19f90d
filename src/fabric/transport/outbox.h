// The sending half of one connection: cuts its two streams into packets.
#pragma once

#include <memory>

#include "fabric/base/envelope.h"
#include "fabric/base/lists.h"
#include "fabric/base/log.h"
#include "fabric/transport/services.h"
#include "uct_ud/endpoint.h"

namespace uct_ud::fabric {

/// A request or an answer. It has left its list when sent() or abandon() runs.
class Outgoing : public Link<> {
  public:
    /// Runs before each packet. It may change the envelope unless `started`.
    virtual void prepare() noexcept {}
    /// The library has a copy of all of it.
    virtual void sent() noexcept = 0;
    /// The connection has ended.
    virtual void abandon(const Failure& failure) noexcept = 0;

    /// Makes it a new item.
    void restart(const Envelope& next) noexcept {
        envelope = next;
        started = false;
    }

    Envelope envelope;
    Buffers payload;  ///< Exactly the bytes that follow the envelope, if any do.
    bool started = false;

  protected:
    ~Outgoing() = default;
};

/// What the window does not admit waits here, in order.
class Outbox : private PendingRequest {
  public:
    /// Sets Services::has_stalled when it needs a call of pump().
    Outbox(Endpoint& endpoint, Change& connection, Services& services) noexcept;
    Outbox(const Outbox&) = delete;
    Outbox& operator=(const Outbox&) = delete;

    /// Sends a message that asks for no answer, if it fits one packet and need not wait.
    [[nodiscard]] bool try_send(const Envelope& envelope, Pieces payload) noexcept {
        const ShortForm form{envelope};
        const std::size_t size = form.encoded_size() + envelope.size;
        if (size > packet_size_ || !requests_.empty()) return false;
        // By value, or the caller would have to build its whole request in memory.
        const auto pack = [=, key = envelope.key,
                           data = envelope.data](std::span<std::byte> packet) {
            gather(payload, form.encode(key, data, packet.data()));
            return size;
        };
        if (endpoint_.am_bcopy(form.id(), pack) != Status::kOk) return false;
        has_early_sends_ = true;
        return true;
    }
    void push(Outgoing& item) noexcept;
    /// Tells the peer, ahead of all that waits.
    void set_flow(Flow flow) noexcept;
    /// Sends until nothing waits, or else joins the library's queue.
    void pump() noexcept;
    [[nodiscard]] bool has_work() const noexcept {
        return !requests_.empty() || !answers_.empty() || flow_ != told_flow_;
    }

    /// Whether sends that have already completed may not have arrived.
    [[nodiscard]] bool lost_early_sends() const noexcept;
    /// Abandons all that waits. Call it last.
    void abandon(const Failure& failure) noexcept;

  private:
    /// Frees a Completion, at once or when the library has done with it.
    struct Orphan {
        void operator()(Completion* watch) const noexcept;
    };

    static Status on_turn(PendingRequest& self, Status turn) noexcept;
    /// Sends one packet. Requires has_work().
    Status step() noexcept;
    Status send_packet(Outgoing& item, Kind more) noexcept;
    void watch_early_sends() noexcept;

    Endpoint& endpoint_;
    std::size_t packet_size_;
    List<Outgoing> requests_;
    List<Outgoing> answers_;
    /// Sends have completed before their acknowledgement, and `watch_` does not cover them.
    bool has_early_sends_ = false;
    bool queued_ = false;  ///< In the library's pending queue.
    bool answer_is_next_ = false;
    Flow flow_ = Flow::kOpen;
    Flow told_flow_ = Flow::kOpen;
    Change& connection_;
    Services& services_;
    std::unique_ptr<Completion, Orphan> watch_;
};

}  // namespace uct_ud::fabric
