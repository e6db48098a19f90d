// Gives a connection of the library what UCT endpoints have and it lacks.
#pragma once

#include "ucx/responder.h"

namespace uct_ud::ucx {

/// Closing alone: both directions share a connection, so that replies carry acknowledgements.
/// A side whose UCT endpoint is gone sends kEndOfStream and goes on receiving; the side that
/// has both received one and has no endpoint closes.
class Connection final : public Task,
                         public Context::Member,
                         private PendingRequest,
                         private Responder::Owner {
  public:
    /// How a connection has ended.
    enum class End : std::uint8_t {
        kLostData,
        kPeerLeft,   ///< It took all that we sent, and closed its interface.
        kPeerReset,  ///< It took all that we sent, and its endpoint called reset().
        kBroken,     ///< Nothing was lost, and the peer may still be there.
    };

    /// The UCT endpoint that sends on the connection.
    class User {
      public:
        [[nodiscard]] virtual bool wants_turn() const noexcept = 0;
        /// A send may be accepted now. Returns whether a request moved on.
        virtual bool take_turn() noexcept = 0;
        /// False, with the offer undecided, if no get waits for one.
        [[nodiscard]] virtual bool on_answer(Offer& answer) noexcept = 0;
        /// After kLostData the user calls reset().
        virtual void on_end(const Error& error, End end) noexcept = 0;

      protected:
        ~User() = default;
    };

    /// The one of `endpoint`, which is made on first use. Null if there is no memory.
    static Connection* of(uct_ud::Endpoint& endpoint, Context& context) noexcept;
    /// Connects to the interface `peer`; if that is null, makes a connection to pair.
    static Result<Connection*> open(Context& context, const Address* peer) noexcept;

    void attach(User& user) noexcept { user_ = &user; }
    /// The user lets go. What it has sent is still delivered, if need be while the interface
    /// closes; with `canceled`, only until then.
    void detach(bool canceled) noexcept;
    /// The user lets go, and both directions end at once, so that its buffers come back.
    void reset() noexcept;

    [[nodiscard]] uct_ud::Endpoint& endpoint() const noexcept { return endpoint_; }
    /// The same, for a send of the user's.
    [[nodiscard]] uct_ud::Endpoint& sender() noexcept { return has_sent_ = true, endpoint_; }
    [[nodiscard]] bool is_serving() const noexcept { return responder_.has_started(); }
    [[nodiscard]] bool peer_has_ended() const noexcept { return peer_has_ended_; }
    /// Why it has ended.
    [[nodiscard]] Error error() const noexcept;
    /// Of the user's. What only serves the peer's accesses is the peer's to miss.
    [[nodiscard]] bool has_undelivered() const noexcept {
        return !endpoint_.has_delivered(has_sent_ ? endpoint_.mark() : last_sent_);
    }
    /// Returns false if a send would be accepted now. Otherwise progress calls User::take_turn()
    /// when one would, and for as long as the user wants.
    bool wait_for_room() noexcept;
    /// The same without asking first.
    void request_turn() noexcept;
    /// Like the library's.
    Status flush(Completion* completion) noexcept;

    /// For kGet, with a null `put`, and for kPut.
    void on_access(Bytes request, Offer* put) noexcept;
    void on_answer(Offer& answer) noexcept;
    void on_end_of_stream() noexcept;
    void on_failure() noexcept;
    void abort(const Error& cause) noexcept override;
    /// Spares the interface's close the wait for a peer that is owed nothing.
    void before_iface_close() noexcept;

  private:
    Connection(uct_ud::Endpoint& endpoint, Context& context) noexcept;

    static Status on_turn(PendingRequest& request, Status turn) noexcept;
    bool run() noexcept override;
    [[nodiscard]] bool wants_turn() const noexcept;
    [[nodiscard]] End how_it_ended() const noexcept;
    bool serve() noexcept;
    bool take_turn() noexcept;
    void continue_closing() noexcept;
    void close(CloseMode mode) noexcept;
    void retire() noexcept;

    uct_ud::Endpoint& endpoint_;
    User* user_ = nullptr;
    Context& context_;
    Responder responder_{endpoint_, context_, *this};
    std::uint32_t last_sent_ = 0;  ///< A mark behind the user's sends, unless has_sent_.
    bool has_sent_ = true;         ///< Since the peer's last access.
    bool in_turn_ = false;
    bool queued_ = false;  ///< With the library, as a pending request.
    bool owes_end_of_stream_ = false;
    bool may_owe_data_ = false;
    bool peer_has_ended_ = false;
    bool closed_ = false;
};

}  // namespace uct_ud::ucx
