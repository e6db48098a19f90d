// The order of a progress call.
#pragma once

#include "uct_ud/endpoint/dialer.h"
#include "uct_ud/endpoint/flow_service.h"
#include "uct_ud/endpoint/flushes.h"
#include "uct_ud/endpoint/loss_alarm.h"
#include "uct_ud/endpoint/packet_input.h"

namespace uct_ud {

class ProgressLoop {
  public:
    ProgressLoop(const FlowServices& shared, Endpoints& endpoints, Connector& connector,
                 Dialer& dialer, Notifier& notifier, Flushes& flushes) noexcept
        : port_{shared.port},
          scheduler_{shared.scheduler},
          operations_{shared.operations},
          endpoints_{endpoints},
          connector_{connector},
          dialer_{dialer},
          notifier_{notifier},
          flushes_{flushes},
          input_{port_, scheduler_, endpoints, connector, notifier},
          keepalive_{port_, endpoints},
          flows_{port_, scheduler_, endpoints, keepalive_} {}

    /// Returns non-zero if it did anything. Requires that no callback is running.
    unsigned run() noexcept;
    /// run() without the user's callbacks, which wait for the application's next call.
    unsigned run_in_background(bool under_callback) noexcept;
    /// Runs the completions and notices that are ready, and returns how many.
    unsigned run_callbacks() noexcept;
    /// Returns when every post so far has finished. Runs no callback.
    void await_device() noexcept;
    /// For one who is about to sleep, and so has no data that an ACK could wait for.
    void send_owed_acks() noexcept;

    /// When run() next has work if the device has no news; 0 if it has some now.
    [[nodiscard]] Nanos next_work_time() const noexcept;
    /// When run_in_background() next has work if the device has no news.
    [[nodiscard]] Nanos next_background_time() const noexcept;
    [[nodiscard]] Keepalive& keepalive() noexcept { return keepalive_; }

  private:
    /// run() after the background thread has done some work.
    unsigned catch_up() noexcept;
    unsigned step() noexcept;
    void receive(ReceivedBatch batch) noexcept;
    unsigned after_full_poll() noexcept;
    unsigned keep_time() noexcept;
    void maintain(Nanos now) noexcept;
    unsigned run_due_work(Nanos now) noexcept;
    unsigned service(Nanos now) noexcept;
    [[nodiscard]] bool has_callbacks() const noexcept {
        return scheduler_.has_notices() || operations_.has_done();
    }
    [[nodiscard]] bool waits_for_returns() const noexcept;

    Port& port_;
    Scheduler& scheduler_;
    Operations& operations_;
    Endpoints& endpoints_;
    Connector& connector_;
    Dialer& dialer_;
    Notifier& notifier_;
    Flushes& flushes_;
    PacketInput input_;
    Keepalive keepalive_;
    FlowService flows_;
    LossAlarm loss_alarm_{port_, endpoints_.table()};
    unsigned polled_ = 0;
    bool has_let_reply_ = false;
    bool has_unseen_work_ = false;
    std::uint64_t seen_returns_ = 0;  ///< Blocked flows are woken when Port::returns() differs.
};

}  // namespace uct_ud
