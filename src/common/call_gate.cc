#include "common/call_gate.h"

#include <linux/membarrier.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>

namespace uct_ud {
namespace {

bool membarrier(int command) noexcept { return syscall(SYS_membarrier, command, 0, 0) == 0; }

}  // namespace

Error CallGate::open(bool shared, bool with_background) noexcept {
    auto page = Mapping::create(sizeof(Door), "the interface");
    if (!page) return page.error();
    page_ = std::move(*page);
    madvise(page_.data(), page_.size(), MADV_WIPEONFORK);  // since Linux 4.14
    if (with_background) {
        wake_ = FileDescriptor{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
        if (!wake_) {
            return Error{Status::kLimitReached,
                         "cannot create a descriptor for the progress thread (%m): close some "
                         "files or raise `ulimit -n`"};
        }
        can_bias_ = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    }
    door_ = new (page_.data()) Door{0, can_bias_ ? Bias::kCaller : Bias::kRevoked, this};
    fast_door_ = shared ? &shut_door_ : door_;
    shared_ = shared;
    return {};
}

std::optional<CallGate::State> CallGate::enter() noexcept {
    if (door_->bias.load(std::memory_order_relaxed) == Bias::kForked) return {};
    if (shared_) callers_.lock();
    const State state = door_->state.load(std::memory_order_relaxed);
    if ((state & kInside) == 0 && !door_->mark_inside()) reclaim(*door_);
    return state;
}

void CallGate::leave(State state, bool check_next_calls) noexcept {
    if (state == 0 && !shared_) fast_door_ = check_next_calls ? &shut_door_ : door_;
    leave_fast(state);
    if (shared_) callers_.unlock();
}

void CallGate::reclaim(Door& door) noexcept {
    if (door.bias.load(std::memory_order_relaxed) == Bias::kForked) return;
    CallGate& gate = *door.gate;
    const std::lock_guard lock{gate.borrowed_};
    if (gate.can_bias_) door.bias.store(Bias::kCaller, std::memory_order_relaxed);
    if (std::exchange(gate.wakes_background_, false)) gate.wake_background();
}

bool CallGate::try_borrow() noexcept {
    if (is_wanted()) return false;
    borrowed_.lock();
    if (door_->bias.exchange(Bias::kRevoked) == Bias::kCaller) {
        membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    }
    if (!is_wanted()) return true;
    borrowed_.unlock();
    return false;
}

void CallGate::give_back(bool wake_at_next_call) noexcept {
    wakes_background_ = wake_at_next_call;
    borrowed_.unlock();
}

void CallGate::wake_background() const noexcept { eventfd_write(wake_.get(), 1); }

}  // namespace uct_ud
