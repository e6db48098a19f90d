// What the background thread does for one interface whose application is busy elsewhere.
#pragma once

#include <atomic>

#include "uct_ud/iface/background_thread.h"
#include "uct_ud/iface/sleeper.h"
#include "uct_ud/worker.h"

namespace uct_ud {

/// The application is away once it has begun no progress call for a nap, be it computing, asleep or
/// in a long callback. The thread then does the work, and sleeps on the device between.
class Background final : public BackgroundThread::Client {
  public:
    Background(CallGate& gate, Port& port, ProgressLoop& loop, Sleeper& sleeper) noexcept
        : gate_{gate}, port_{port}, loop_{loop}, sleeper_{sleeper} {}

    Error start(std::shared_ptr<BackgroundThread> thread) noexcept;
    /// May be called inside the gate, and when it was never started.
    void stop() noexcept;
    [[nodiscard]] bool is_running() const noexcept { return thread_ != nullptr; }
    [[nodiscard]] bool is_current_thread() const noexcept {
        return thread_ && thread_->is_current();
    }

    void on_user_progress() noexcept { user_.store(User::kPolling, std::memory_order_relaxed); }
    void set_stand_in(StandIn* stand_in) noexcept;
    Status hand_over() noexcept;

    [[nodiscard]] Rest visit(bool device_has_event) noexcept override;
    [[nodiscard]] bool is_called() const noexcept { return bell_.has_rung(); }
    /// One progress call without callbacks. Requires the gate.
    unsigned step(bool under_callback) noexcept;

  private:
    enum class User : std::uint8_t {
        kAway,
        kPolling,     ///< It has begun a progress call since the last visit.
        kHandsOver,   ///< It has called hand_over() since.
        kHandedOver,  ///< It still waits for the thread.
    };
    enum class StandInResult : std::uint8_t { kAbsent, kLockedOut, kBusy, kIdle };

    [[nodiscard]] Rest nap(Nanos duration) noexcept;
    [[nodiscard]] Rest take_over() noexcept;
    [[nodiscard]] StandInResult run_stand_in() noexcept;
    [[nodiscard]] Nanos next_retry() noexcept;

    std::atomic<User> user_ = User::kPolling;
    CallGate& gate_;
    Port& port_;
    ProgressLoop& loop_;
    Sleeper& sleeper_;
    StandIn* stand_in_ = nullptr;
    Bell bell_;
    Nanos nap_ = 0;
    Nanos retry_ = 0;
    /// After a hand-over one thread may still sleep when another has polled and left.
    std::atomic<bool> is_allowed_ = port_.config().background_progress;
    bool is_watching_ = false;
    bool user_wakes_too_ = false;
    std::shared_ptr<BackgroundThread> thread_;
};

}  // namespace uct_ud
