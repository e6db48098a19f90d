// Pairs an endpoint's receives with its messages: of each, the oldest that fits.
#pragma once

#include <array>

#include "fabric/matching/peer_table.h"
#include "fabric/matching/posted_queue.h"
#include "fabric/matching/unexpected_queue.h"
#include "fabric/resources/reporter.h"

namespace uct_ud::fabric {

/// Unexpected messages are copied out of the library's buffers, so they hold nothing up. A null
/// `source` is any. What is not noexcept may throw std::bad_alloc, and then does nothing.
class Matcher {
  public:
    /// Completions name their source if there are `sources`.
    Matcher(Heap& heap, const Reporter& reporter, const PeerTable* sources) noexcept;
    Matcher(const Matcher&) = delete;
    Matcher& operator=(const Matcher&) = delete;
    /// Frees all receives and messages. Requires that no message has a supplier. Call it last.
    void clear() noexcept;

    // From the application.

    void post(const ReceiveRequest& request, Peer* source);
    /// False, with nothing reported, if there is no such message and `source` is gone.
    [[nodiscard]] bool peek(const ReceiveRequest& request, const Peer* source);
    /// False if no message was claimed under this context.
    [[nodiscard]] bool take_claimed(const ReceiveRequest& request);
    void cancel(void* context) noexcept;
    /// An FI_MULTI_RECV buffer with less room than this is given back.
    [[nodiscard]] std::size_t least_room() const noexcept { return least_room_; }
    void set_least_room(std::size_t bytes) noexcept { least_room_ = bytes; }

    // From connections.

    /// The receive that takes this message, if any. The caller must end it.
    [[nodiscard]] Receive* match(const Envelope& envelope, Peer& source);
    /// Queues a message that matched nothing, with `room` bytes for its payload.
    Unexpected& hold(const Envelope& envelope, std::size_t room, Peer& source, Supplier& supplier);
    /// The bytes of `receive` come after later messages. If it makes no entry of its own, a later
    /// one stands for it, so those wait.
    static void keep_order(Receive& receive) noexcept;
    /// These two report `receive` and free it.
    void finish(Receive& receive) noexcept;
    void fail(Receive& receive, const Failure& failure) noexcept;
    /// Whether a posted receive names `source`.
    [[nodiscard]] bool awaits(const Peer& source) noexcept;
    /// Ends the receives that only `source` could satisfy.
    void fail_receives_from(Peer& source) noexcept;
    /// The source that a completion gives.
    [[nodiscard]] fi_addr_t index_of(const Peer& source) const noexcept {
        return sources_ != nullptr ? sources_->index_of(source) : FI_ADDR_NOTAVAIL;
    }

  private:
    struct Queues {
        explicit Queues(Heap& heap) noexcept : posted{heap}, unexpected{heap} {}
        PostedQueue posted;
        UnexpectedQueue unexpected;
    };
    static constexpr std::size_t kDefaultLeastRoom = 64;

    Queues& queues(bool tagged) noexcept { return tagged ? tagged_ : untagged_; }
    /// Takes over `message`, which has left its queue. A null `receive` discards it.
    void deliver(Unexpected& message, Receive* receive) noexcept;
    void report(Receive& receive) noexcept;
    void finish_in_order(Receive& receive) noexcept;
    void report_finished(Peer& source) noexcept;
    void report_peek(const ReceiveRequest& request, const Unexpected& message) const noexcept;
    /// Ends a receive that is not posted, and has no message.
    void withdraw(Receive& receive, const Failure& failure) noexcept;
    void conclude(Receive& receive, const Failure* failure) noexcept;

    // For FI_MULTI_RECV buffers.

    /// Fills it from the unexpected messages. False if it is used up.
    bool fill(Receive& whole) noexcept;
    /// Null, after giving the buffer back, if the message should go to the next one.
    Receive* carve(Receive& whole, std::size_t size);
    void retire(Receive& whole, Receive::Use reason) noexcept;
    void give_back(Receive& whole) noexcept;

    Heap& heap_;
    const Reporter& reporter_;
    const PeerTable* sources_;
    Queues tagged_;
    Queues untagged_;
    std::pmr::unordered_multimap<void*, Unexpected*> claimed_;
    std::size_t least_room_ = kDefaultLeastRoom;
};

}  // namespace uct_ud::fabric
