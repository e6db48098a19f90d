// A UD queue pair with its completion queues: creation, states and completion events.
#pragma once

#include <cstdint>

#include "uct_ud/datapath/verbs/device_port.h"
#include "uct_ud/datapath/verbs/sizes.h"

namespace uct_ud::verbs {

/// Whether the device refuses UD queue pairs as such. Other failures are left for open() to report.
[[nodiscard]] bool refuses_datagrams(const DevicePort& port) noexcept;

/// The calls that return an int return 0 or an errno value.
class QueuePair {
  public:
    /// Leaves the queue pair in RESET. `wanted_inline` is as in Config::max_inline.
    Error open(const DevicePort& port, const Sizes& sizes, std::uint32_t wanted_inline,
               bool signal_all) noexcept;
    /// When this returns the device has let go of every buffer. Never poll again.
    void destroy() noexcept { qp_.reset(); }

    [[nodiscard]] ibv_qp* get() const noexcept { return qp_.get(); }
    [[nodiscard]] std::uint32_t max_inline() const noexcept { return max_inline_; }
    /// -1 if the device has no completion events.
    [[nodiscard]] int event_fd() const noexcept { return channel_ ? channel_->fd : -1; }

    /// As the device has it now; IBV_QPS_UNKNOWN if it does not say.
    [[nodiscard]] ibv_qp_state state() const noexcept;
    /// To RESET, with both completion queues empty. The device has then let go of every buffer.
    [[nodiscard]] int reset() noexcept;
    /// From RESET to where receives may be posted.
    [[nodiscard]] int initialize(const DevicePort& port) noexcept;
    /// From there to sending and receiving.
    [[nodiscard]] int start() noexcept;
    /// From SQE to sending again.
    [[nodiscard]] int resume_sending() noexcept;

    /// Clears old events and asks for the next. Returns false if none will come.
    [[nodiscard]] bool arm(bool want_sends) noexcept;

  private:
    /// A domain whose queue pairs take no locks, or else the port's own.
    [[nodiscard]] ibv_pd* lock_free_domain(const DevicePort& port) noexcept;
    [[nodiscard]] int create_cqs(ibv_context* context, const Sizes& sizes) noexcept;
    [[nodiscard]] int create_qp(ibv_pd* pd, const Sizes& sizes, std::uint32_t wanted_inline,
                                bool signal_all) noexcept;
    [[nodiscard]] int move_to(ibv_qp_state state, int mask = 0,
                              ibv_qp_attr attributes = {}) noexcept;

    // Destroyed from the last to the first.
    TdHandle thread_domain_;
    PdHandle parent_domain_;
    ChannelHandle channel_;
    CqHandle send_cq_;
    CqHandle receive_cq_;
    QpHandle qp_;
    std::uint32_t max_inline_ = 0;
};

}  // namespace uct_ud::verbs
