// A few libfabric programs on the simulated network, and what a seed makes them do.
#pragma once

#include <optional>

#include "program.h"
#include "sim/process/world.h"

namespace fabric_model {

/// Each step may throw a Breach.
class Run {
  public:
    explicit Run(std::uint64_t seed);
    ~Run();
    Run(const Run&) = delete;
    Run& operator=(const Run&) = delete;

    /// Rounds of calls and of trouble. Each ends in a calm time, after which all must have
    /// happened.
    void play();
    [[nodiscard]] std::string trace() { return network_.trace(); }

  private:
    using Nanos = uct_ud::Nanos;

    void call_at_random(std::size_t calls);
    void make_call(Program& program);
    void send_message(Program& program, std::size_t to);
    void send_to_silent_receive(Program& program, Program& receiver);
    void access(Program& program, std::size_t to);
    void close_spare_under_access(Program& program, Program& target);
    void pick_weather();
    void pick_activity(Program& program);
    /// Cuts a program off, or stops it, and returns at once.
    void interrupt(Program& program, Nanos duration);

    void idle_outage();
    void busy_outage();
    void close_one();
    void flood();

    void settle(Nanos duration);
    void receive_everything();
    void finish();

    Program& any_program() { return *programs_[random_.below(programs_.size())]; }
    [[nodiscard]] static bool can_call(const Program& program);

    uct_ud::sim::World world_;
    uct_ud::sim::Network& network_ = world_.network();
    uct_ud::sim::Random random_;
    std::size_t size_;
    bool has_short_keepalive_;
    /// The device reads a long read's bytes in place, and a later write may change them meanwhile.
    /// So a run either has such writes, or a device that checks that no posted byte changes.
    bool writes_under_long_reads_;
    bool is_interrupted_ = false;
    bool is_damaged_ = false;  ///< A connection may have ended with something lost.
    Ledger ledger_{size_};
    std::vector<std::unique_ptr<Program>> programs_;
};

}  // namespace fabric_model
