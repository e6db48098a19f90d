// Hands arriving messages to the handlers of a UCT interface.
#pragma once

#include <bitset>
#include <deque>
#include <vector>

#include "ucx/connection.h"

namespace uct_ud::ucx {

class Inbox : private uct_recv_desc_t {
  public:
    Inbox(const abi::BaseIface& base, Context& context, const uct_iface_params_t& params);

    /// What the library must leave before a kept message.
    [[nodiscard]] std::size_t room() const noexcept { return headroom_ + sizeof(Prefix); }
    /// Starts taking the messages of the library. The user may keep `most_kept` of them in place.
    /// May throw std::bad_alloc.
    void listen(std::size_t most_kept);
    /// From now on messages are dropped: UCT has no callbacks while an interface closes.
    void stop() noexcept;

    /// Whether the background thread has left messages for the application's.
    [[nodiscard]] bool has_deferred() const noexcept { return !deferred_.empty(); }
    /// Delivers a limited number of them.
    unsigned deliver_deferred() noexcept;

  private:
    /// Lies before the user's headroom, where uct_iface_release_desc() looks.
    struct Prefix {
        Descriptor* descriptor;
        uct_recv_desc_t* releaser;
    };
    struct Route {
        Inbox* inbox;
        HandlerId id;
    };
    struct Deferred {
        HandlerId id;
        KeptMessage kept;
    };

    static void on_message(void* route, Message& message) noexcept;
    static void on_own_message(void* route, Message& message) noexcept;
    static void on_offer(void* route, Message& header, Offer& offer) noexcept;
    static void release(uct_recv_desc_t* releaser, void* headroom) noexcept;

    [[nodiscard]] bool must_defer(HandlerId id) const noexcept;
    void defer(HandlerId id, Message& message) noexcept;
    /// Returns whether the handler keeps the message, which it can only if `may_keep`.
    bool call_handler(HandlerId id, Bytes data, bool may_keep) noexcept;
    void lend(const KeptMessage& message) noexcept;
    Connection* connection_of(const Message& message) noexcept;

    const abi::BaseIface& base_;
    Context& context_;
    std::size_t headroom_;
    std::size_t alignment_mask_ = 0;
    std::size_t alignment_offset_ = 0;
    std::size_t may_keep_ = 0;
    std::size_t packet_bytes_ = 0;  ///< A longer message would take several spare buffers.
    uct_am_callback_t no_handler_ = nullptr;  ///< What UCX puts in the place of a missing one.
    std::array<Route, kAnswer + 1> routes_{};
    std::deque<Deferred> deferred_;
    std::bitset<UCT_AM_ID_MAX> deferred_ids_;  ///< Since the queue was last empty.
    std::vector<std::byte> aligned_;
};

}  // namespace uct_ud::ucx
