// Runs code that knows only the public API, such as an adapter, on the simulated network and clock.
//
// Compile that code into the test and link uct_ud_sim_process, not the shared library. While a
// World exists, the linker sends these calls of its thread here:
//
//   Iface::open, Domain::open, list_devices  the devices of the calling Process
//   Worker::open                             a worker whose thread the Process plays
//   steady_clock, CLOCK_MONOTONIC, timerfd   virtual time
//   poll, ppoll, epoll_wait, sleep_for,      the rest of the world runs meanwhile; a wait of ten
//   syscall() on a futex                     virtual minutes prints the trace and aborts
//   getentropy                               the seed
//
// Descriptors are real, and readable exactly when they would be on a real device, so event_fd() may
// be put in any epoll set. Shared libraries, such as libucs, keep the real clock, and Listener,
// dial() and threads that the code starts itself are not simulated.
//
//     sim::World world{seed};
//     sim::Process& server = world.add_process();
//     Iface::Ptr iface = server.call([] { return *Iface::open(); });
//     server.set_application(
//         {.progress = [&] { return iface->progress() > 0; },
//          .arm = [&] { return iface->arm() == Status::kOk ? *iface->event_fd() : -1; }});
//     server.set_activity(sim::Activity::kSleeping);
//     world.network().faults().loss = 0.01;
//     world.network().run_until([&] { return received > 0; }, kSecond);
//     server.call([&] { iface.reset(); });
//
// Close every interface before the World ends, and then check Network::violations().
#pragma once

#include "sim/process/process.h"
#include "sim/process/timers.h"

namespace uct_ud::sim {

/// At most one for each thread.
class World {
  public:
    explicit World(std::uint64_t seed = 1);
    ~World();
    World(const World&) = delete;
    World& operator=(const World&) = delete;

    /// Time, loss, the hook that sees each packet, the trace and the violations.
    Network& network() noexcept { return network_; }
    Process& add_process(const ProcessOptions& options = {});
    /// Loses all packets between the two, until Network::heal().
    void partition(Process& one, Process& other) { network_.partition(one.host(), other.host()); }

    /// What poll() says of `fd` now.
    [[nodiscard]] static bool is_readable(int fd);
    /// Lets time pass in the middle of a call or a callback, as a long handler does.
    void compute(Nanos duration);

    // The rest is for the seam.

    /// That of this thread, or null.
    [[nodiscard]] static World* current() noexcept;
    /// The process whose code is running, or null.
    [[nodiscard]] Process* caller() const noexcept { return caller_; }
    Timers& timers() noexcept { return timers_; }
    /// How often this has been called since time last moved.
    unsigned count_clock_reading() noexcept;
    /// Holds the caller up until `done`, or returns false after `limit`.
    bool block(const std::function<bool()>& done, Nanos limit);

  private:
    friend class Process;

    /// Whether the test waits in a call that it made outside Process::call().
    [[nodiscard]] bool holds_all_applications() const noexcept { return anonymous_waits_ > 0; }
    /// Runs `action` to its end on a new thread, which holds none of this one's locks.
    void run_on_other_thread(const std::function<void()>& action);
    bool step();

    Network network_;
    Timers timers_{network_};
    std::deque<Process> processes_;
    Process* caller_ = nullptr;
    unsigned anonymous_waits_ = 0;
    Nanos alarm_ = kNever;
    Nanos last_reading_ = 0;
    unsigned readings_ = 0;
};

}  // namespace uct_ud::sim
