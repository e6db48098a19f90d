#include "ucx/responder.h"

#include <cinttypes>
#include <new>

#include "common/about_peer.h"
#include "ucx/status.h"

namespace uct_ud::ucx {

/// Frees itself at its completion, which may come after its connection has gone.
class Responder::Transfer final : public Completion, public Grant, public ListLink<> {
  public:
    Transfer(Responder& responder, bool is_put) noexcept
        : Completion{.callback = on_complete}, responder_{responder}, is_put_{is_put} {}

    /// Returns whether it was unfinished. The memory is not touched afterwards.
    bool stop() noexcept {
        uct_ud::Endpoint& endpoint = responder_.endpoint_;
        const bool was_unfinished = endpoint.cancel_large(*this) == Status::kOk;
        if (!is_put_) static_cast<void>(endpoint.iface().await_device());
        responder_.context_.keys.end(*this);
        ListLink<>::unlink();
        return was_unfinished;
    }

  private:
    [[nodiscard]] AsyncLock& lock() const noexcept override { return responder_.context_.lock; }

    // A peer that has sent all of its put would otherwise take it for written.
    void revoke() noexcept override {
        if (!stop() || !is_put_) return;
        responder_.owner_.abort({Status::kDeclined,
                                 "memory was deregistered during its put: deregister only "
                                 "when peers have finished"});
    }

    static void on_complete(Completion& completion) noexcept {
        auto* self = static_cast<Transfer*>(&completion);
        if (self->ListLink<>::is_linked()) self->responder_.context_.keys.end(*self);
        delete self;
    }

    Responder& responder_;
    bool is_put_;
};

bool Responder::push(const Access& access, Offer* put) noexcept try {
    waiting_.push_back({access, put, context_.deferred});
    return true;
} catch (const std::bad_alloc&) {
    return false;
}

// kInProgress once the request is dealt with.
Status Responder::start(Request& request) noexcept {
    const bool is_put = request.put != nullptr;
    std::unique_ptr<Transfer> transfer{new (std::nothrow) Transfer{*this, is_put}};
    if (transfer == nullptr) return Status::kNoMemory;
    const auto move = [&](std::span<std::byte> bytes, MemoryRegion* region) {
        return is_put ? std::exchange(request.put, nullptr)->accept(bytes, *transfer)
                      : endpoint_.am_large(kAnswer, {}, {bytes, region}, transfer.get());
    };
    const Status status = context_.keys.begin(
        request.access, is_put ? UCT_MD_MEM_ACCESS_REMOTE_PUT : UCT_MD_MEM_ACCESS_REMOTE_GET,
        *transfer, move);
    if (status == Status::kInProgress) started_.push_back(*transfer.release());
    if (status != Status::kDeclined) return status;

    const Error refusal{status,
                        "refused its access to %" PRIu64 " bytes at 0x%" PRIx64
                        ", which its key does not cover",
                        request.access.size, request.access.address};
    UCTUD_UCX_LOG(UCS_LOG_LEVEL_DIAG, "%s", about_peer(endpoint_, refusal).message());
    if (!is_put) return endpoint_.am_large(kAnswer, {}, {}, nullptr);
    std::exchange(request.put, nullptr)->decline();
    return Status::kInProgress;
}

bool Responder::serve() noexcept {
    bool any = false;
    for (; has_waiting() && waiting_.front().after <= context_.delivered; any = true) {
        const Status status = start(waiting_.front());
        if (is_error(status) && !is_error(endpoint_.status())) {
            owner_.abort({status, "cannot serve its get or put: %s", to_string(status)});
        }
        if (status != Status::kInProgress) break;
        waiting_.pop_front();
    }
    return any;
}

void Responder::abandon() noexcept {
    for (const Request& request : std::exchange(waiting_, {})) {
        if (request.put != nullptr) request.put->decline();
    }
    while (has_started()) static_cast<Transfer&>(started_.front()).stop();
}

}  // namespace uct_ud::ucx
