#include "ucx/responder.h"

#include <cinttypes>
#include <new>

#include "ucx/status.h"

namespace uct_ud::ucx {

/// Frees itself at its completion, which may come after its responder has gone.
class Responder::Transfer final : public Completion, public Grant, public ListHook {
  public:
    explicit Transfer(Responder& responder) noexcept
        : Completion{.callback = on_complete}, responder_{responder} {}

    void abandon() noexcept {
        responder_.keys_.end(*this);
        ListHook::unlink();
        static_cast<void>(responder_.endpoint_.cancel_large(*this));
    }

  private:
    bool try_revoke() noexcept override {
        AsyncLock& lock = responder_.lock_;
        if (!lock.try_relock()) return false;
        uct_ud::Endpoint& endpoint = responder_.endpoint_;
        if (endpoint.cancel_large(*this) == Status::kOk) {
            static_cast<void>(endpoint.iface().await_device());
        }
        lock.unlock();
        return true;
    }

    static void on_complete(Completion& completion) noexcept {
        auto* self = static_cast<Transfer*>(&completion);
        if (self->ListHook::is_linked()) self->responder_.keys_.end(*self);
        delete self;
    }

    Responder& responder_;
};

bool Responder::push(const Access& access, Offer* put) noexcept try {
    waiting_.push_back({access, put});
    return true;
} catch (const std::bad_alloc&) {
    return false;
}

// kInProgress once the request is dealt with.
Status Responder::start(Request& request) noexcept {
    std::unique_ptr<Transfer> transfer{new (std::nothrow) Transfer{*this}};
    if (transfer == nullptr) return Status::kNoMemory;
    const auto move = [&](std::span<std::byte> bytes, MemoryRegion* region) {
        return request.put != nullptr
                   ? std::exchange(request.put, nullptr)->accept(bytes, *transfer)
                   : endpoint_.am_large(kAnswer, {}, {bytes, region}, transfer.get());
    };
    const std::uint64_t right =
        request.put != nullptr ? UCT_MD_MEM_ACCESS_REMOTE_PUT : UCT_MD_MEM_ACCESS_REMOTE_GET;
    const Status status = keys_.begin(request.access, right, *transfer, move);
    if (status == Status::kInProgress) started_.push_back(*transfer.release());
    if (status != Status::kDeclined) return status;

    ucs_diag("uctud: refused a peer's access to %" PRIu64 " bytes at 0x%" PRIx64
             ", which its key does not cover",
             request.access.size, request.access.address);
    if (request.put == nullptr) return endpoint_.am_large(kAnswer, {}, {}, nullptr);
    std::exchange(request.put, nullptr)->decline();
    return Status::kInProgress;
}

Status Responder::serve() noexcept {
    for (; has_work(); waiting_.pop_front()) {
        const Status status = start(waiting_.front());
        if (status != Status::kInProgress) return status;
    }
    return Status::kOk;
}

void Responder::abandon() noexcept {
    for (const Request& request : std::exchange(waiting_, {})) {
        if (request.put != nullptr) request.put->decline();
    }
    while (!started_.empty()) static_cast<Transfer&>(started_.front()).abandon();
}

}  // namespace uct_ud::ucx
