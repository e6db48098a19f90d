// One endpoint of the library, as the provider uses it.
#pragma once

#include "fabric/matcher.h"
#include "fabric/peer.h"
#include "fabric/sender.h"

namespace uct_ud::fabric {

/// Checks what arrives and passes it on. Frees itself, and leaves its list, when it ends.
class Connection : public boost::intrusive::list_base_hook<
                       boost::intrusive::link_mode<boost::intrusive::auto_unlink>>,
                   private Completion {
  public:
    /// Routes the messages and errors of `iface` to its connections.
    static void install_handlers(Iface& iface) noexcept;

    /// Sets `wants_retry` when it needs a call of retry_abort().
    Connection(Endpoint& endpoint, PeerRef peer, Matcher& matcher, const Reporter& sends,
               bool& wants_retry) noexcept;
    /// Called directly only once the interface is closed.
    ~Connection();
    Connection(const Connection&) = delete;
    Connection& operator=(const Connection&) = delete;

    /// Goes on with an abort that ran out of memory, if there is one. May free this connection.
    void retry_abort() noexcept;

  private:
    // These return false for what no provider would send, and may throw std::bad_alloc.
    bool on_start(std::span<const std::byte> bytes);
    bool on_more(std::span<const std::byte> bytes) noexcept;
    bool on_notice(std::span<const std::byte> bytes) noexcept;
    bool on_offer(std::span<const std::byte> header, Offer& offer);
    /// Calls `handle` with the connection of `message`, and aborts that if it fails.
    template <class Handle>
    static bool receive(const Message& message, Handle handle) noexcept;

    void limit_unexpected() noexcept;
    void abort(Status reason) noexcept;
    void end_aborted() noexcept;
    void end(const Error& error) noexcept;

    Endpoint& endpoint_;
    PeerRef peer_;
    Matcher& matcher_;
    const Reporter& sends_;
    bool& wants_retry_;
    Sender sender_;
    Matcher::Assembly assembly_;
    Status abort_reason_ = Status::kOk;
    bool abort_stalled_ = false;
};

}  // namespace uct_ud::fabric
