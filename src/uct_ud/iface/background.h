// The thread that stands in for an application which is busy elsewhere.
#pragma once

#include <atomic>
#include <thread>

#include "uct_ud/iface/sleeper.h"

namespace uct_ud {

class Background {
  public:
    Background(CallGate& gate, Port& port, Endpoints& endpoints, ProgressLoop& loop,
               Sleeper& sleeper) noexcept
        : gate_{gate}, port_{port}, endpoints_{endpoints}, loop_{loop}, sleeper_{sleeper} {}

    Error start() noexcept;
    /// May be called inside the gate, and when it was never started.
    void stop() noexcept;
    /// The thread keeps away while the application calls progress() itself.
    void on_user_progress() noexcept { user_progressed_.store(true, std::memory_order_relaxed); }
    /// One progress call without callbacks. Requires the gate.
    unsigned step() noexcept;

  private:
    void run() noexcept;
    bool sleep(Nanos duration, std::span<const int> device_fds) noexcept;
    void take_turn() noexcept;
    void send_heartbeats() noexcept;

    std::atomic<bool> user_progressed_ = false;
    std::atomic<bool> stopping_ = false;
    CallGate& gate_;
    Port& port_;
    Endpoints& endpoints_;
    ProgressLoop& loop_;
    Sleeper& sleeper_;
    Nanos heartbeat_due_ = kNever;
    std::size_t heartbeat_slot_ = 0;
    std::thread thread_;
};

}  // namespace uct_ud
