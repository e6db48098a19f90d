// A UCT endpoint.
#pragma once

#include <ucs/config/types.h>

#include <chrono>

#include "ucx/accesses.h"
#include "ucx/connection.h"
#include "ucx/pending_queue.h"

namespace uct_ud::ucx {

/// Each call does what the UCT call of the same name does. The caller holds the async lock.
class Endpoint final : public Task,
                       public Context::Member,
                       public uct_ep_t,
                       private Connection::User {
  public:
    /// `paired`: the connection is one to an endpoint, not to an interface.
    Endpoint(Context& context, Connection& connection, bool paired) noexcept;
    void destroy() noexcept;

    ucs_status_t get_address(uct_ep_addr_t* address) const noexcept;
    ucs_status_t connect(const Address& peer) noexcept;
    [[nodiscard]] bool is_connected_to(const Address& peer, bool is_endpoint) const noexcept;

    ucs_status_t am_short(HandlerId id, std::span<const Bytes> pieces) noexcept;
    ssize_t am_bcopy(HandlerId id, uct_pack_callback_t pack, void* arg) noexcept;
    ucs_status_t am_zcopy(HandlerId id, Bytes header, std::span<const RegisteredBytes> payload,
                          uct_completion_t* completion) noexcept;

    ucs_status_t put_zcopy(const Access& access, std::span<const RegisteredBytes> payload,
                           uct_completion_t* completion) noexcept;
    ucs_status_t get_zcopy(const Access& access, std::span<std::byte> buffer,
                           uct_completion_t* completion) noexcept;
    void fence() noexcept { accesses_.fence(); }

    ucs_status_t pending_add(uct_pending_req_t* request, unsigned flags) noexcept;
    void pending_purge(uct_pending_purge_callback_t callback, void* arg) noexcept;
    ucs_status_t flush(uct_completion_t* completion) noexcept;
    ucs_status_t cancel(uct_completion_t* completion) noexcept;
    ucs_status_t check(uct_completion_t* completion) noexcept;
    ucs_status_t invalidate() noexcept;

  private:
    enum class State : std::uint8_t {
        kOpen,
        kDisconnected,  ///< The connection ended with nothing lost. The next use makes another.
        kPeerLeft,      ///< It took all that we sent and closed. That is an error only if we go on.
        kFailing,       ///< The error handler is due. Until then, sends wait.
        kFailed,
        kCanceled,
    };

    [[nodiscard]] bool wants_turn() const noexcept override;
    bool take_turn() noexcept override;
    [[nodiscard]] bool on_answer(Offer& answer) noexcept override;
    void on_end(const Error& error, Connection::End end) noexcept override;
    bool run() noexcept override;

    [[nodiscard]] bool may_send() const noexcept;
    ucs_status_t admit_slowly(HandlerId id) noexcept;
    ucs_status_t admit(HandlerId id = 0) noexcept;
    void reconnect() noexcept;
    [[nodiscard]] ucs_status_t outcome(Status status) const noexcept;
    ucs_status_t send_copy(HandlerId id, Bytes header,
                           std::span<const RegisteredBytes> payload) noexcept;
    ucs_status_t send_in_parts(HandlerId id, std::span<const Bytes> pieces) noexcept;
    ssize_t pack_aside(HandlerId id, uct_pack_callback_t pack, void* arg) noexcept;
    Status add_barriers(uct_completion_t* completion, Operation::Kind kind) noexcept;
    [[nodiscard]] bool is_idle() noexcept {
        return completions_.empty() && accesses_.completions().empty();
    }
    void fail(const Error& error, ucs_log_level_t level) noexcept;
    void fail(const Error& error) noexcept;
    void fail_in_progress() noexcept;
    void call_error_handler() noexcept;
    void report_unhandled() const noexcept;
    void continue_cancel() noexcept;
    void leave_connection() noexcept;
    void reset_connection() noexcept;

    Context& context_;
    Connection* connection_;  ///< Null once we have let go.
    State state_ = State::kOpen;
    bool in_turn_ = false;
    bool paired_;
    bool destroyed_ = false;
    bool lost_data_ = false;
    bool in_error_handler_ = false;
    ucs_status_t failure_ = UCS_OK;
    PendingQueue pending_;
    Completions completions_;
    Completions checks_;  ///< Apart, as their answers may come after those of later sends.
    Accesses accesses_;
    std::uint64_t last_message_ = 0;  ///< The error handler waits for so many deferred ones.
    /// Of the failure, or of the one that run() is to begin. Null if there was no memory for it.
    std::unique_ptr<Error> cause_;
    std::chrono::steady_clock::time_point reset_at_;
    std::unique_ptr<Address> partner_;  ///< If paired and connected.
};

}  // namespace uct_ud::ucx
