#include "uct_ud/iface/background_thread.h"

#include <algorithm>
#include <utility>

#include "common/thread.h"

namespace uct_ud {

Result<std::shared_ptr<BackgroundThread>> BackgroundThread::open(bool runs) noexcept try {
    auto self = std::make_shared<BackgroundThread>();
    if (!runs) return self;
    self->wake_ = FileDescriptor{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (!self->wake_) {
        return Error{Status::kLimitReached,
                     "cannot create a descriptor for the progress thread (%m): close some files "
                     "or raise `ulimit -n`"};
    }
    self->watched_.reserve(self->fd_count_);
    const SignalsBlocked blocked;
    self->thread_ = std::thread{&BackgroundThread::run, self.get()};
    pthread_setname_np(self->thread_.native_handle(), "uctud-progress");
    return self;
} catch (const std::bad_alloc&) {
    return Error{Status::kNoMemory, "out of memory for the progress thread: free some"};
} catch (const std::system_error& failure) {
    return Error{Status::kLimitReached,
                 "cannot start the progress thread (%s): raise `ulimit -u`, or turn "
                 "background_progress off",
                 failure.what()};
}

BackgroundThread::~BackgroundThread() {
    if (!thread_.joinable()) return;
    {
        const auto paused = pause();
        stopping_ = true;
    }
    thread_.join();
}

std::unique_lock<std::mutex> BackgroundThread::pause() noexcept {
    const std::lock_guard next{turnstile_};
    if (wake_) eventfd_write(wake_.get(), 1);
    return std::unique_lock{members_mutex_};
}

Error BackgroundThread::add(Client& client, Bell& bell, std::span<const int> device_fds) noexcept
    try {
    if (is_current()) {
        return Error{Status::kInvalidState,
                     "a stand-in cannot open an interface of its own worker: leave that to the "
                     "application's thread"};
    }
    const auto paused = pause();
    watched_.reserve(fd_count_ + device_fds.size());
    members_.push_back({&client, &bell, device_fds});
    fd_count_ += device_fds.size();
    bell.connect(wake_.get());
    return {};
} catch (const std::bad_alloc&) {
    return Error{Status::kNoMemory, "out of memory while opening the interface: free some"};
}

void BackgroundThread::remove(Client& client) noexcept {
    const auto paused = pause();
    const auto member = std::ranges::find(members_, &client, &Member::client);
    fd_count_ -= member->device_fds.size();
    members_.erase(member);
}

Nanos BackgroundThread::visit_members() noexcept {
    const Nanos start = now();
    Nanos earliest = kNever;
    for (Member& member : members_) {
        if (member.has_event || member.due <= start || member.bell->has_rung()) {
            const Rest rest = member.client->visit(std::exchange(member.has_event, false));
            member.due = rest.duration == kNever ? kNever : now() + rest.duration;
            member.watches_device = rest.watches_device;
        }
        earliest = std::min(earliest, member.due);
    }
    return earliest;
}

// A set that epoll kept would cost each packet a wake-up call, even while the application polls.
void BackgroundThread::sleep_until(Nanos due) noexcept {
    watched_.assign(1, {wake_.get(), POLLIN, 0});
    for (const Member& member : members_) {
        if (!member.watches_device) continue;
        for (const int fd : member.device_fds) watched_.push_back({fd, POLLIN, 0});
    }
    const Nanos duration = std::max<Nanos>(due - now(), 0);
    const timespec timeout{.tv_sec = duration / kSecond, .tv_nsec = duration % kSecond};
    ppoll(watched_.data(), watched_.size(), due == kNever ? nullptr : &timeout, nullptr);

    auto result = watched_.begin();
    eventfd_t rings = 0;
    if (result++->revents != 0) eventfd_read(wake_.get(), &rings);
    for (Member& member : members_) {
        if (!member.watches_device) continue;
        const auto first = std::exchange(result, result + std::ssize(member.device_fds));
        member.has_event = std::any_of(first, result, [](pollfd fd) { return fd.revents != 0; });
    }
}

void BackgroundThread::run() noexcept {
    for (;;) {
        std::unique_lock next{turnstile_};
        const std::lock_guard members{members_mutex_};
        next.unlock();
        if (stopping_) return;
        sleep_until(visit_members());
    }
}

}  // namespace uct_ud
