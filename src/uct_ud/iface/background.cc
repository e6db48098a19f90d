#include "uct_ud/iface/background.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "common/thread.h"

namespace uct_ud {
namespace {

// While the application calls progress(), the thread only looks whether it still does.
constexpr Nanos kShortestNap = 4 * kMillisecond;
constexpr Nanos kLongestNap = 16 * kMillisecond;
constexpr Nanos kLongestHeartbeat = 4 * kSecond;
constexpr std::size_t kMostDeviceFds = 7;

}  // namespace

Error Background::start() noexcept {
    const SignalsBlocked blocked;
    try {
        thread_ = std::thread{[this] { run(); }};
        pthread_setname_np(thread_.native_handle(), "uctud-progress");
    } catch (const std::exception& failure) {
        return Error{Status::kLimitReached,
                     "cannot start the progress thread (%s): raise `ulimit -u`, or turn "
                     "background_progress off",
                     failure.what()};
    }
    return {};
}

void Background::stop() noexcept {
    if (!thread_.joinable()) return;
    stopping_ = true;
    gate_.wake_background();
    thread_.join();
}

unsigned Background::step() noexcept {
    const unsigned work = loop_.run_in_background();
    sleeper_.wake_if_needed(work > 0);
    return work;
}

// Returns whether the application has woken it.
bool Background::sleep(Nanos duration, std::span<const int> device_fds) noexcept {
    assert(device_fds.size() <= kMostDeviceFds);
    std::array<pollfd, 1 + kMostDeviceFds> fds{{{gate_.wake_fd(), POLLIN, 0}}};
    std::ranges::transform(device_fds, &fds[1], [](int fd) { return pollfd{fd, POLLIN, 0}; });
    const timespec timeout{.tv_sec = duration / kSecond, .tv_nsec = duration % kSecond};
    if (stopping_) return true;
    ppoll(fds.data(), 1 + device_fds.size(), duration == kNever ? nullptr : &timeout, nullptr);
    eventfd_t count = 0;
    return fds[0].revents != 0 && eventfd_read(gate_.wake_fd(), &count) == 0;
}

// Under a callback that takes long the device cannot be polled, so the peers' probes go unheard.
// This answers them unasked, and does only what the callback itself could do.
void Background::send_heartbeats() noexcept {
    const Nanos now = port_.time().read();
    const Nanos interval = std::min(kLongestHeartbeat, port_.peer_timeout() / 8);
    if (heartbeat_due_ == kNever) heartbeat_due_ = now + interval;
    if (now < heartbeat_due_) return;
    const ConnectionTable& table = endpoints_.table();
    for (; heartbeat_slot_ < table.slot_count(); ++heartbeat_slot_) {
        if (gate_.is_wanted() || !port_.tx().can_post_control()) return;
        Connection* connection = table.slot(heartbeat_slot_);
        if (connection == nullptr || !connection->lifecycle().is_connected()) continue;
        if (Flow* flow = endpoints_.activate(*connection)) flow->send_control(true);
    }
    port_.tx().flush();
    heartbeat_slot_ = 0;
    heartbeat_due_ = now + interval;
}

// Makes progress until the application calls again, and sleeps while there is nothing to do.
void Background::take_turn() noexcept {
    while (!stopping_ && !user_progressed_.load(std::memory_order_relaxed) && gate_.try_borrow()) {
        if (gate_.in_callback()) {
            send_heartbeats();
            return gate_.give_back(false);
        }
        while (!gate_.is_wanted() && step() > 0) continue;
        const Nanos duration = sleeper_.prepare_sleep(loop_.next_background_time());
        const bool user_will_wake = sleeper_.is_armed();
        const auto device_fds = port_.datapath().event_fds();
        gate_.give_back(duration > 0);
        if (duration == 0) continue;
        const bool was_called = sleep(duration, device_fds);
        // An application that sleeps too, or has just called, has the first right to the work.
        if (user_will_wake || was_called) return;
    }
}

void Background::run() noexcept {
    const Nanos longest = std::min(kLongestNap, port_.peer_timeout() / 16);
    for (Nanos nap = kShortestNap; !stopping_;) {
        sleep(std::min(nap, longest), {});
        if (user_progressed_.exchange(false, std::memory_order_relaxed)) {
            nap = std::min(2 * nap, longest);
            heartbeat_due_ = kNever;
        } else {
            take_turn();
            nap = kShortestNap;
        }
    }
}

}  // namespace uct_ud
