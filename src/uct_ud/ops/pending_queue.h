// The sends of one flow that wait for their turn.
#pragma once

#include "uct_ud/channel/channel.h"

namespace uct_ud {

class PendingQueue {
  public:
    explicit PendingQueue(Channel& channel) noexcept : channel_{channel} {}

    void push(PendingRequest& request) noexcept;
    [[nodiscard]] bool empty() const noexcept { return requests_.empty(); }
    [[nodiscard]] std::size_t size() const noexcept { return requests_.size(); }
    /// Whether the caller is a request that has its turn.
    [[nodiscard]] bool is_running() const noexcept { return running_; }

    /// Whether the first request could send, given a buffer and room in the device.
    [[nodiscard]] bool is_ready() const noexcept;
    /// Requires is_ready().
    void run_first() noexcept;
    /// Calls each request with `status`, and empties the queue.
    void discard(Status status) noexcept;

    /// Returns when a request that refused its turn gets another, or kNever.
    [[nodiscard]] Nanos update(Nanos now) noexcept {
        if (retry_at_ <= now) retry_at_ = kNever;
        return retry_at_;
    }
    [[nodiscard]] bool is_idle() const noexcept { return empty() && !running_ && discards_ == 0; }

  private:
    /// Threads requests through their public `next`.
    struct Links {
        // NOLINTBEGIN(readability-identifier-naming): Boost.Intrusive's names
        using node = PendingRequest;
        using node_ptr = PendingRequest*;
        using const_node_ptr = const PendingRequest*;
        // NOLINTEND(readability-identifier-naming)
        static node_ptr get_next(const_node_ptr request) noexcept { return request->next; }
        static void set_next(node_ptr request, node_ptr next) noexcept { request->next = next; }
    };
    using Requests = boost::intrusive::slist<
        PendingRequest,
        boost::intrusive::value_traits<
            boost::intrusive::trivial_value_traits<Links, boost::intrusive::normal_link>>,
        boost::intrusive::cache_last<true>, boost::intrusive::constant_time_size<false>>;

    void publish() noexcept;
    Status call(PendingRequest& request, Status turn) noexcept;

    Channel& channel_;
    Requests requests_;
    Nanos retry_at_ = kNever;
    bool running_ = false;
    std::uint32_t discards_ = 0;  ///< Calls of discard() on the stack.
};

}  // namespace uct_ud
