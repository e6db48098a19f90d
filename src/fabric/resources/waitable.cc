#include "fabric/resources/waitable.h"

#include <algorithm>

namespace uct_ud::fabric {

int Waitable::control(int command, void* argument) noexcept {
    if (command != FI_GETWAIT && command != FI_GETWAITOBJ) return -FI_ENOSYS;
    if (argument == nullptr) return -FI_EINVAL;
    const fi_wait_obj kind = kind_ == FI_WAIT_UNSPEC ? FI_WAIT_FD : kind_;
    if (command == FI_GETWAITOBJ) {
        *static_cast<fi_wait_obj*>(argument) = kind;
        return 0;
    }
    if (kind != FI_WAIT_FD) return -FI_ENODATA;
    const std::lock_guard lock{monitor_};
    if (!descriptor_.is_open()) {
        if (const int error = descriptor_.open()) return error;
        ++monitor_.waiters;
        if (has_news()) wake();
    }
    *static_cast<int*>(argument) = descriptor_.get();
    return 0;
}

int Waitable::try_wait() noexcept {
    if (!can_wait()) return -FI_EINVAL;
    const std::lock_guard lock{monitor_};
    if (poll()) return -FI_EAGAIN;
    on_drained();
    return hand_over();
}

bool Waitable::poll() noexcept {
    drive();
    return has_news();
}

void Waitable::attach(Driver& driver) {
    if (std::ranges::count(drivers_, &driver) == 0) drivers_.push_back(&driver);
}

bool Waitable::retire() noexcept {
    const std::lock_guard lock{monitor_};
    if (!drivers_.empty() || pins_ != 0) return false;
    if (descriptor_.is_open()) --monitor_.waiters;
    return true;
}

int Waitable::hand_over() noexcept {
    for (Driver* driver : drivers_) {
        if (const int error = driver->take_over()) return error;
    }
    return 0;
}

int Waitable::sleep_until(Clock::time_point deadline) noexcept {
    if (const int error = hand_over()) return error;
    ++sleepers_;
    ++monitor_.waiters;
    changed_.wait_until(monitor_, deadline);
    --monitor_.waiters;
    --sleepers_;
    return 0;
}

[[gnu::noinline]] void Waitable::wake() noexcept {
    if (sleepers_ != 0) changed_.notify_all();
    if (raised_ || !descriptor_.is_open()) return;
    raised_ = true;
    descriptor_.raise();
}

[[gnu::noinline]] void Waitable::lower() noexcept {
    raised_ = false;
    descriptor_.lower();
}

}  // namespace uct_ud::fabric
