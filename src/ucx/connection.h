// Gives a connection of the library the two things that UCT endpoints have and it lacks.
#pragma once

#include <uct/api/uct.h>

#include <vector>

#include "uct_ud/iface.h"
#include "ucx/agenda.h"

namespace uct_ud::ucx {

using Bytes = std::span<const std::byte>;

/// The limit of a short message, and above that of any packet. It is the same on all devices, as
/// UCP sizes its receive buffers by its own interfaces' limits, whatever the peer's are.
inline constexpr std::size_t kMostMessageBytes = 8192 + 64;

/// Handler ids. Those below UCT_AM_ID_MAX are whole messages of the user's.
enum WireId : HandlerId {
    kLastFragment = UCT_AM_ID_MAX,  ///< Plus the user's id.
    kFragment = 2 * UCT_AM_ID_MAX,
    kEndOfStream,
};

/// Closing alone: both directions share a connection, so that replies carry acknowledgements.
/// A side whose UCT endpoint is gone sends kEndOfStream and goes on receiving; the side that
/// has both received one and has no endpoint closes.
///
/// One size for all peers: UCT promises a message size for the interface. A message that does not
/// fit the packets of this connection goes in fragments.
class Connection final : public Task, private PendingRequest {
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
        /// A send may be accepted now. Returns false if it had to wait after all.
        virtual bool take_turn() noexcept = 0;
        virtual void on_end(const Error& error, End end) noexcept = 0;

      protected:
        ~User() = default;
    };

    /// The set of an interface's connections.
    struct Member : ListHook {
        Connection* connection = nullptr;
    };
    using Set = List<Member>;

    /// The one of `endpoint`, which is made on first use. Null if there is no memory.
    static Connection* of(uct_ud::Endpoint& endpoint, Agenda& agenda, Set& set) noexcept;

    void attach(User& user) noexcept { user_ = &user; }
    /// The user lets go. What it has sent is still delivered, if need be while the interface
    /// closes; with `canceled`, only until then.
    void detach(bool canceled) noexcept;
    /// The user lets go, and both directions end at once, so that its buffers come back.
    void reset() noexcept;

    [[nodiscard]] uct_ud::Endpoint& endpoint() const noexcept { return endpoint_; }
    [[nodiscard]] bool peer_has_ended() const noexcept { return peer_has_ended_; }
    /// Why it has ended.
    [[nodiscard]] Error error() const noexcept;
    [[nodiscard]] bool has_undelivered() const noexcept {
        return has_backlog() || endpoint_.stats().unacknowledged > 0;
    }
    /// No other message may be sent while fragments wait.
    [[nodiscard]] bool has_backlog() const noexcept { return !backlog_.empty(); }
    /// The same after detach(), unless the user had canceled them.
    [[nodiscard]] bool owes_fragments() const noexcept { return may_owe_data_ && has_backlog(); }
    /// Accepts a message of `size` bytes in all, unless there is no memory for what has to wait.
    /// Requires !has_backlog().
    Status send_in_fragments(HandlerId id, std::span<const Bytes> pieces,
                             std::size_t size) noexcept;
    /// Returns false if a send would be accepted now. Otherwise progress calls User::take_turn()
    /// when one would, and for as long as the user wants.
    bool wait_for_room() noexcept;
    /// The same without asking first.
    void request_turn() noexcept;
    /// Like the library's. Requires !has_backlog().
    Status flush(Completion* completion) noexcept;

    /// Returns true after the last fragment, with the whole message in `spare`. Otherwise it may
    /// take the memory of `spare`, so that idle connections hold none.
    bool on_fragment(Bytes fragment, bool last, std::vector<std::byte>& spare) noexcept;
    void on_end_of_stream() noexcept;
    void on_failure() noexcept;
    /// Ends the connection for a reason that arose here.
    void abort(const Error& cause) noexcept;
    /// Spares the interface's close the wait for a peer that is owed nothing.
    void before_iface_close() noexcept;

  private:
    Connection(uct_ud::Endpoint& endpoint, Agenda& agenda) noexcept;

    static Status on_turn(PendingRequest& request, Status turn) noexcept;
    bool run() noexcept override;
    [[nodiscard]] bool wants_turn() const noexcept;
    [[nodiscard]] End how_it_ended() const noexcept;
    bool take_turn() noexcept;
    std::size_t send_fragments(HandlerId id, std::span<const Bytes> pieces, std::size_t size,
                               std::size_t sent) noexcept;
    bool send_backlog() noexcept;
    void drop_backlog() noexcept;
    void continue_closing() noexcept;
    void close(CloseMode mode) noexcept;
    void retire() noexcept;

    uct_ud::Endpoint& endpoint_;
    User* user_ = nullptr;
    Agenda& agenda_;
    Member member_;
    std::vector<std::byte> backlog_;
    std::size_t backlog_sent_ = 0;
    std::vector<std::byte> arrived_;
    HandlerId backlog_id_ = 0;
    bool in_turn_ = false;
    bool queued_ = false;  ///< With the library, as a pending request.
    bool owes_end_of_stream_ = false;
    bool may_owe_data_ = false;
    bool peer_has_ended_ = false;
    bool closed_ = false;
};

}  // namespace uct_ud::ucx
