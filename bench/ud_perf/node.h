// One side's interfaces, and the only way to wait for anything.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "control.h"
#include "uct_ud/iface.h"

namespace ud_perf {

using Clock = std::chrono::steady_clock;

/// Every wait goes through poll(), which now and then looks up from the loop and throws on an
/// interrupt, a failed endpoint, a lost control connection or a standstill.
class Node {
  public:
    /// Opens the first interface now, so that a wrong device shows before any waiting, unless its
    /// address is to come from the control connection.
    explicit Node(uct_ud::Config config);
    Node(const Node&) = delete;
    Node& operator=(const Node&) = delete;
    ~Node() { close(); }

    void attach(Control& control);
    /// Opens interfaces until there are `count`.
    void open(std::size_t count);
    /// Runs the outstanding completions, so call it before their owners go.
    void close();
    [[nodiscard]] const std::vector<uct_ud::Iface::Ptr>& ifaces() const { return ifaces_; }

    void poll() {
        for (const auto& iface : ifaces_) work_ |= iface->progress();
        if (--polls_left_ == 0) [[unlikely]] {
            look_up();
        }
    }
    /// For loops that may go long without poll().
    void look_up();

    void tell(std::string_view line) { control_->send(line); }
    /// Polls until the other side's next line is there.
    std::string hear();
    void expect(std::string_view line);
    /// Returns on both sides at about the same moment.
    void barrier();

    /// For callbacks, which cannot throw: the next poll() does.
    void report_failure(std::string cause);
    void throw_if_failed() const;

    /// Until this is called, the CPU is given up whenever there is nothing to do. Call it unless
    /// the other side needs this same CPU.
    void keep_cpu();
    /// Allows for the time that these bytes may take before a message is complete.
    void allow_for(std::uint64_t bytes_in_flight);

    /// Counts the messages handled so far. A count that stands still on both sides is a hang.
    std::function<std::uint64_t()> count_messages;
    /// Called a few times a second.
    std::function<void()> on_tick;
    /// Describes what this side waits for, after a hang.
    std::function<std::string()> describe_state;
    /// If set, a peer that closes its endpoint is no failure, and this is told instead.
    std::function<void(uct_ud::Endpoint&)> on_peer_close;

  private:
    static void on_error(void* arg, uct_ud::Endpoint& endpoint, const uct_ud::Error& error);
    void tick(Clock::time_point now);

    uct_ud::Config config_;
    Control* control_ = nullptr;
    std::vector<uct_ud::Iface::Ptr> ifaces_;
    std::string failure_;

    bool keeps_cpu_ = false;
    bool was_idle_ = false;
    unsigned work_ = 0;
    unsigned polls_left_ = 1;
    unsigned polls_per_look_ = 1;
    Clock::duration patience_{};
    Clock::time_point next_tick_;
    Clock::time_point last_advance_;
    std::uint64_t last_count_ = 0;
};

}  // namespace ud_perf
