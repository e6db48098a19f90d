#include "fabric/resources/waitable.h"

#include <linux/futex.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>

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
    const std::lock_guard held{*this};
    if (!descriptor_) {
        descriptor_ = FileDescriptor{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
        if (!descriptor_) return -errno;
        if (has_news()) wake();
    }
    *static_cast<int*>(argument) = descriptor_.get();
    return 0;
}

int Waitable::try_wait() noexcept {
    if (!can_wait()) return -FI_EINVAL;
    const std::lock_guard held{*this};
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
    const std::lock_guard held{*this};
    return drivers_.empty() && pins_ == 0;
}

int Waitable::hand_over() noexcept {
    for (Driver* driver : drivers_) {
        if (const int error = driver->take_over()) return error;
    }
    return 0;
}

// A condition variable would sleep on through a signal, and so would a futex with no time limit.
int Waitable::sleep_for(Clock::duration limit) noexcept {
    if (const int error = hand_over()) return error;
    const auto seconds = std::chrono::floor<std::chrono::seconds>(limit);
    const timespec timeout{seconds.count(), std::chrono::nanoseconds{limit - seconds}.count()};
    const std::uint32_t seen = wake_ups_.load(std::memory_order_relaxed);
    ++sleepers_;
    unlock();
    const bool interrupted =
        syscall(SYS_futex, &wake_ups_, FUTEX_WAIT_PRIVATE, seen, &timeout) != 0 && errno == EINTR;
    lock();
    --sleepers_;
    return interrupted ? -FI_EINTR : 0;
}

[[gnu::noinline]] void Waitable::wake() noexcept {
    if (sleepers_ != 0) {
        wake_ups_.fetch_add(1, std::memory_order_relaxed);
        syscall(SYS_futex, &wake_ups_, FUTEX_WAKE_PRIVATE, INT_MAX);
    }
    if (raised_ || !descriptor_) return;
    raised_ = true;
    eventfd_write(descriptor_.get(), 1);
}

[[gnu::noinline]] void Waitable::lower() noexcept {
    raised_ = false;
    eventfd_t count = 0;
    eventfd_read(descriptor_.get(), &count);
}

}  // namespace uct_ud::fabric
