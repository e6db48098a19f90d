#include "uct_ud/iface/background.h"

namespace uct_ud {
namespace {

// While the application calls progress(), the thread only looks whether it still does.
constexpr Nanos kShortestNap = 4 * kMillisecond;
constexpr Nanos kLongestNap = 16 * kMillisecond;
// An application that hands over needs about this long to leave its call and its lock.
constexpr Nanos kFirstRetry = 20 * kMicrosecond;
// Then the thread's other interfaces get their visits.
constexpr int kMostStepsInVisit = 32;

}  // namespace

Error Background::start(std::shared_ptr<BackgroundThread> thread) noexcept {
    if (const Error error = thread->add(*this, bell_, port_.datapath().event_fds())) return error;
    thread_ = std::move(thread);
    return {};
}

void Background::stop() noexcept {
    if (thread_) thread_->remove(*this);
    bell_.connect(-1);
    thread_.reset();
}

void Background::set_stand_in(StandIn* stand_in) noexcept {
    if (!thread_) return;
    const auto paused = is_current_thread() ? std::unique_lock<std::mutex>{} : thread_->pause();
    stand_in_ = stand_in;
    bell_.ring();
}

Status Background::hand_over() noexcept {
    if (!thread_) return Status::kInvalidState;
    is_allowed_ = true;
    user_ = User::kHandsOver;
    bell_.ring();
    return Status::kOk;
}

unsigned Background::step(bool under_callback) noexcept {
    const unsigned work = loop_.run_in_background(under_callback);
    sleeper_.wake_if_needed(work > 0);
    return work;
}

Rest Background::nap(Nanos duration) noexcept {
    nap_ = std::min(std::clamp(duration, kShortestNap, kLongestNap), port_.peer_timeout() / 16);
    return {nap_, is_watching_};
}

Nanos Background::next_retry() noexcept {
    return retry_ = std::clamp(2 * retry_, kFirstRetry, kShortestNap);
}

Rest Background::visit(bool device_has_event) noexcept {
    const bool called = bell_.answer();
    const bool user_wakes = std::exchange(user_wakes_too_, false);
    User user = user_;
    const bool waits = user == User::kHandsOver || user == User::kHandedOver;
    if (!user_.compare_exchange_strong(user, waits ? User::kHandedOver : User::kAway)) return {0};

    if (waits) {
        // A visit for each of its sends would cost more than the sends.
        const bool only_called = user == User::kHandedOver && called && !device_has_event;
        return only_called && is_watching_ ? nap(kShortestNap) : take_over();
    }
    is_watching_ = false;
    if (!is_allowed_) return {};
    if (user == User::kPolling) return nap(2 * nap_);
    // An application that has just called, or is being woken, has the first right to the work.
    return called || user_wakes ? nap(kShortestNap) : take_over();
}

Background::StandInResult Background::run_stand_in() noexcept {
    if (stand_in_ == nullptr || gate_.in_callback()) return StandInResult::kAbsent;
    StandIn& stand_in = *stand_in_;
    if (!stand_in.try_lock()) return StandInResult::kLockedOut;
    const User user = user_;
    gate_.set_standing_in(true);
    int steps = 0;
    while (steps < kMostStepsInVisit && stand_in_ != nullptr && stand_in.progress() > 0) ++steps;
    gate_.set_standing_in(false);
    user_ = user;  // those calls were no sign of the application
    stand_in.unlock();
    return steps < kMostStepsInVisit ? StandInResult::kIdle : StandInResult::kBusy;
}

Rest Background::take_over() noexcept {
    is_watching_ = false;
    nap_ = 0;
    const StandInResult stand_in = run_stand_in();
    if (stand_in == StandInResult::kBusy) return {0};
    const std::optional<CallGate::State> caller = gate_.try_borrow();
    if (!caller) return {next_retry()};

    const bool under_callback = *caller == CallGate::kInCallback;
    const bool has_stood_in = stand_in == StandInResult::kIdle && !under_callback;
    for (int steps = 0; !has_stood_in && steps < kMostStepsInVisit; ++steps) {
        if (step(under_callback) == 0 || gate_.is_wanted()) break;
    }
    Nanos duration = sleeper_.prepare_sleep(has_stood_in ? loop_.next_work_time()
                                                         : loop_.next_background_time());
    // Arming the device has cleared the event that would have woken a sleeper.
    if (duration == 0) sleeper_.wake();
    is_watching_ = duration > 0;
    user_wakes_too_ = is_watching_ && sleeper_.is_armed();
    gate_.give_back(is_watching_ ? &bell_ : nullptr);

    // A callback that kept the stand-in out may have ended before the gate was borrowed.
    if (stand_in_ != nullptr && stand_in != StandInResult::kIdle && !under_callback)
        return {std::min(duration, next_retry()), is_watching_};
    retry_ = 0;
    return {duration, is_watching_};
}

}  // namespace uct_ud
