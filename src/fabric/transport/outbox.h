// The sending half of one connection: the requests and answers that wait their turn.
#pragma once

#include <optional>

#include "fabric/base/log.h"
#include "fabric/transport/services.h"

namespace uct_ud::fabric {

/// A request or an answer. It has left its list when sent() or abandon() runs.
class Outgoing : public ListLink<>, public Transfer {
  public:
    /// Until it is, those behind it wait too. Call Outbox::pump() when that may have changed.
    [[nodiscard]] virtual bool is_ready() const noexcept { return true; }
    /// Runs before each attempt to send it, and may change the members below.
    virtual void prepare() noexcept = 0;
    /// The library has a copy of it, or has offered it.
    virtual void sent() noexcept = 0;
    /// The connection has ended.
    virtual void abandon(const Failure& failure) noexcept = 0;

    Envelope envelope;
    Buffers payload;
    bool is_offer = false;

  protected:
    ~Outgoing() = default;
};

class Outbox : private PendingRequest {
  public:
    /// Sets Services::has_stalled when it needs a call of pump().
    Outbox(Endpoint& endpoint, Services& services) noexcept
        : PendingRequest{.callback = on_turn}, endpoint_{endpoint}, services_{services} {}
    Outbox(const Outbox&) = delete;
    Outbox& operator=(const Outbox&) = delete;

    [[nodiscard]] Endpoint& endpoint() const noexcept { return endpoint_; }

    /// Sends an eager message that asks for no answer, if it need not wait.
    [[nodiscard]] bool try_send(const Envelope& envelope, Pieces payload) noexcept {
        const ShortForm form{envelope};
        Envelope::Room room;
        if (!requests_.empty() ||
            send_eagerly(form.id(), form.encode(envelope, room), payload) != Status::kOk) {
            return false;
        }
        has_early_sends_ = true;
        return true;
    }
    void push(Outgoing& item) noexcept;
    /// Tells the peer, ahead of all that waits.
    void set_flow(Flow flow) noexcept;
    /// Sends until nothing is ready, or else joins the library's queue.
    void pump() noexcept;
    [[nodiscard]] bool has_work() const noexcept {
        return has_request() || !answers_.empty() || flow_ != told_flow_;
    }

    /// Call before any other packet, so that its loss is not taken for that of the early sends,
    /// which are those that complete before their acknowledgement.
    void mark_early_sends() noexcept;
    [[nodiscard]] bool lost_early_sends() const noexcept;
    /// Abandons all that waits.
    void abandon(const Failure& failure) noexcept;

  private:
    static Status on_turn(PendingRequest& self, Status turn) noexcept;
    [[nodiscard]] bool has_request() const noexcept {
        return !requests_.empty() && requests_.front().is_ready();
    }
    /// Sends one item. Requires has_work().
    Status step() noexcept;
    Status send(Outgoing& item) noexcept;
    Status send_eagerly(HandlerId id, Bytes envelope, Pieces payload) noexcept {
        std::array<Bytes, 1 + kMaxPieces> pieces{envelope};
        std::ranges::transform(payload, &pieces[1], bytes_of);
        return endpoint_.am_eager_iov(id, {pieces.data(), 1 + payload.size()});
    }

    Endpoint& endpoint_;
    List<Outgoing> requests_;
    List<Outgoing> answers_;
    bool has_early_sends_ = false;  ///< Since `early_mark_`.
    bool queued_ = false;           ///< In the library's pending queue.
    bool answer_is_next_ = false;
    Flow flow_ = Flow::kOpen;
    Flow told_flow_ = Flow::kOpen;
    std::optional<std::uint32_t> early_mark_;
    Services& services_;
};

}  // namespace uct_ud::fabric
