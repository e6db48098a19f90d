// Pairs an endpoint's receives with its messages: of each, the oldest that fits.
#pragma once

#include <array>
#include <boost/intrusive/list.hpp>
#include <memory>

#include "fabric/completion_queue.h"
#include "fabric/envelope.h"
#include "fabric/peer.h"

namespace uct_ud::fabric {

struct ReceiveRequest {
    std::span<std::byte> buffer;
    bool tagged = false;
    std::uint64_t tag = 0;
    std::uint64_t ignore = 0;
    void* context = nullptr;
    /// FI_PEEK, FI_CLAIM, FI_DISCARD, and FI_COMPLETION if success is to be reported.
    std::uint64_t flags = 0;
};

/// Unexpected messages are copied out of the library's buffers, so they hold nothing up.
class Matcher {
    struct Receive;
    struct Unexpected;

  public:
    /// The eager message that one connection is in the middle of. Its bytes go to a receive, to an
    /// unexpected message, or nowhere once it is discarded.
    class Assembly {
      public:
        [[nodiscard]] std::size_t missing() const noexcept { return size_ - received_; }

      private:
        friend Matcher;
        std::span<std::byte> target_;
        std::size_t received_ = 0;
        std::size_t size_ = 0;
        Receive* receive_ = nullptr;
        Unexpected* unexpected_ = nullptr;
    };

    explicit Matcher(const Reporter& reporter) noexcept : reporter_{reporter} {}
    ~Matcher();
    Matcher(const Matcher&) = delete;
    Matcher& operator=(const Matcher&) = delete;

    // A null `source` is any. What is not noexcept may throw std::bad_alloc, and then does nothing.

    void post(const ReceiveRequest& request, Peer* source);
    /// False, with nothing reported, if there is no such message and `source` is gone.
    [[nodiscard]] bool peek(const ReceiveRequest& request, const Peer* source) noexcept;
    /// False if no message was claimed under this context.
    [[nodiscard]] bool take_claimed(const ReceiveRequest& request);
    void cancel(void* context) noexcept;
    /// Ends the receives that only `source` could satisfy.
    void fail_receives_from(const Peer& source) noexcept;

    /// Requires that `assembly` is missing nothing. Follow it with append(), also for no bytes.
    void start(const Envelope& envelope, Peer& source, Assembly& assembly);
    /// Requires that at least so many bytes are missing.
    void append(Assembly& assembly, std::span<const std::byte> bytes) noexcept;
    /// The rest will never come.
    void abandon(Assembly& assembly, const Failure& failure) noexcept;
    void offer(const Envelope& envelope, Peer& source, Offer& offer);

  private:
    struct Receive : Completion, boost::intrusive::list_base_hook<> {
        Matcher* matcher = nullptr;
        ReceiveRequest request;
        PeerRef source;     ///< The one that it wants, if any; then the one that it matched.
        Envelope envelope;  ///< Of the message that it matched.
    };

    struct Unexpected : boost::intrusive::list_base_hook<> {
        Envelope envelope;
        PeerRef source;
        Offer* offer = nullptr;  ///< Or else `payload`.
        std::unique_ptr<std::byte[]> payload;
        Assembly* assembly = nullptr;  ///< While bytes are missing.
        Status status = Status::kOk;   ///< Why they never came.
        void* claim = nullptr;
    };

    template <class Item>
    using List = boost::intrusive::list<Item, boost::intrusive::constant_time_size<false>>;
    struct Queues {
        List<Receive> posted;
        List<Unexpected> unexpected;
    };

    Queues& queues(bool tagged) noexcept { return queues_[tagged ? 1 : 0]; }
    std::unique_ptr<Receive> make_receive(const ReceiveRequest& request);
    Receive* take_posted(const Envelope& envelope, Peer& source) noexcept;
    Unexpected* find_unexpected(const ReceiveRequest& request, const Peer* source) noexcept;
    /// These two take `message` out of `list` and free it.
    void deliver(List<Unexpected>& list, Unexpected& message, Receive& receive) noexcept;
    static void discard(List<Unexpected>& list, Unexpected& message) noexcept;
    void accept(Offer& offer, Receive& receive) noexcept;
    /// These two report `receive` and free it.
    void finish(Receive& receive, Status status) noexcept;
    void fail(Receive& receive, const Failure& failure) noexcept;

    const Reporter& reporter_;
    std::array<Queues, 2> queues_;
    List<Unexpected> claimed_;
};

}  // namespace uct_ud::fabric
