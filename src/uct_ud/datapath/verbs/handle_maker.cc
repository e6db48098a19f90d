#include "uct_ud/datapath/verbs/handle_maker.h"

#include <ctime>
#include <new>
#include <utility>

#include "common/thread.h"

namespace uct_ud::verbs {
namespace {

/// Half of what the kernel's neighbour table holds by default.
constexpr std::size_t kMostThreads = 512;
/// A host that answers takes far less. Waiting for it spares its first packet a retry.
constexpr Nanos kBriefWait = kMillisecond;
constexpr std::uint64_t kMemory = 10 * kSecond;

bool join_briefly(pthread_t thread) noexcept {
    timespec until{};
    clock_gettime(CLOCK_REALTIME, &until);
    const Nanos nanos = until.tv_nsec + kBriefWait;
    until = {.tv_sec = until.tv_sec + nanos / kSecond, .tv_nsec = nanos % kSecond};
    return pthread_timedjoin_np(thread, nullptr, &until) == 0;
}

bool start_thread(pthread_t& thread, void* (*body)(void*), void* argument) noexcept {
    const SignalsBlocked blocked;
    return pthread_create(&thread, nullptr, body, argument) == 0;
}

}  // namespace

HandleMaker::~HandleMaker() {
    if (getpid() != creator_) return;  // a forked child has none of the threads
    for (const Attempt* attempt : running_) pthread_join(attempt->thread, nullptr);
}

void* HandleMaker::run(void* attempt) noexcept {
    Attempt& its = *static_cast<Attempt*>(attempt);
    its.error = create(its.ah, [&] { return ibv_create_ah(its.pd, &its.path); });
    return nullptr;
}

int HandleMaker::make(const DeviceAddress& peer, std::uint32_t path, Urgency urgency,
                      AhHandle& out) noexcept try {
    if (!port_.is_roce() || peer.host == port_.address.host) {
        ibv_ah_attr attributes = port_.path_to(peer, path);
        return create(out, [&] { return ibv_create_ah(port_.pd(), &attributes); });
    }
    running_.reserve(kMostThreads);
    Attempt& attempt = attempts_[{peer.host, path}];
    attempt.is_abandoned = false;
    attempt.asked_at = clock_.read();
    if (attempt.state == Attempt::State::kRunning &&
        pthread_tryjoin_np(attempt.thread, nullptr) == 0) {
        attempt.state = Attempt::State::kEnded;
        std::erase(running_, &attempt);
    }
    if (attempt.state == Attempt::State::kEnded && attempt.generation != generation_)
        attempt = {.asked_at = attempt.asked_at};
    if (attempt.state == Attempt::State::kIdle) {
        start(attempt, peer, path, urgency == Urgency::kNeeded && !attempt.has_failed);
    }
    if (attempt.state != Attempt::State::kEnded) return EINPROGRESS;
    if (attempt.error != 0) {
        attempt.state = Attempt::State::kIdle;
        attempt.has_failed = true;
        return attempt.error;
    }
    out = std::move(attempt.ah);
    attempts_.erase({peer.host, path});
    return 0;
} catch (const std::bad_alloc&) {
    return ENOMEM;
}

void HandleMaker::abandon(const DeviceAddress& peer, std::uint32_t path) noexcept {
    const auto found = attempts_.find({peer.host, path});
    if (found == attempts_.end()) return;
    if (found->second.state == Attempt::State::kRunning) {
        found->second.is_abandoned = true;
    } else {
        attempts_.erase(found);
    }
}

void HandleMaker::start(Attempt& attempt, const DeviceAddress& peer, std::uint32_t path,
                        bool urgent) noexcept {
    if (running_.size() >= (urgent ? kMostThreads : kMostOptionalThreads)) return;
    attempt.pd = port_.pd();
    attempt.path = port_.path_to(peer, path);
    attempt.generation = generation_;
    if (!start_thread(attempt.thread, run, &attempt)) {
        if (path != 0) {  // a failure, so that not every send tries again
            attempt.error = EAGAIN;
            attempt.state = Attempt::State::kEnded;
        }
        if (!running_.empty() || !urgent) return;
        run(&attempt);  // this process may have no threads, and a delay is better than no handle
        attempt.state = Attempt::State::kEnded;
    } else if (urgent && running_.empty() && join_briefly(attempt.thread)) {
        attempt.state = Attempt::State::kEnded;
    } else {
        attempt.state = Attempt::State::kRunning;
        running_.push_back(&attempt);
    }
}

void HandleMaker::collect() noexcept {
    if (attempts_.empty()) return;
    std::erase_if(running_, [](Attempt* attempt) {
        if (pthread_tryjoin_np(attempt->thread, nullptr) != 0) return false;
        attempt->state = Attempt::State::kEnded;
        if (attempt->is_abandoned) *attempt = {};
        return true;
    });
    const std::uint64_t now = clock_.read();
    if (now < next_sweep_) return;
    next_sweep_ = now + kMemory / 10;
    std::erase_if(attempts_, [&](const auto& entry) {
        return entry.second.state != Attempt::State::kRunning &&
               now - entry.second.asked_at > kMemory;
    });
}

}  // namespace uct_ud::verbs
