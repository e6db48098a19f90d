// One program in a World: its application, its interfaces and their background thread.
#pragma once

#include <utility>

#include "sim/network.h"
#include "uct_ud/device.h"
#include "uct_ud/iface/rest.h"

namespace uct_ud::sim {

class World;

struct ProcessOptions {
    /// The `device` and `link` of each interface. Its Config is what the code passes to open().
    HostOptions host;
    /// What list_devices() finds. All are on the one network.
    std::vector<DeviceInfo> devices{{.datapath = DatapathKind::kVerbs,
                                     .name = "sim0:1",
                                     .usable = true,
                                     .link_layer = "RoCE",
                                     .address = "10.0.0.1",
                                     .gid_index = 0,
                                     .mtu = 4096,
                                     .card = "sim0:1",
                                     .chosen = true}};
    /// The longest that a polling application pauses. From 4 ms on, the thread takes it for absent.
    Nanos poll_interval = 2 * kMillisecond;
    /// Only its own code makes the descriptor of its sleep readable, never a device or a timer. So
    /// that is not polled after every event, which is several times faster.
    bool wakes_only_itself = false;
    /// If not, a visit during a call that blocks needs no real thread, whose start is slow.
    bool has_recursive_lock = true;
};

struct Application {
    /// One round of its loop. Returns whether that found work.
    std::function<bool()> progress;
    /// Prepares to sleep. Returns the descriptor to sleep on, or -1 if there is more work.
    std::function<int()> arm;
};

/// What a process does while the network runs. Its devices work whatever it does.
enum class Activity : std::uint8_t {
    kAbsent,    ///< The application makes no call; the thread runs.
    kPolling,   ///< It calls `progress` whenever a spinning one could find work.
    kSleeping,  ///< It calls `progress` until false, then `arm`; only the descriptor wakes it.
    kStopped,   ///< Neither it nor the thread runs, as at a breakpoint.
};

/// The thread visits an interface only when its rest has ended, its bell has rung, or the device
/// that it watches has an event. If both it and the application are due, the seed picks the first.
class Process {
  public:
    /// See World::add_process().
    Process(World& world, ProcessOptions options);
    Process(const Process&) = delete;
    Process& operator=(const Process&) = delete;

    /// Runs `action` as the application, now. Whatever opens, closes or may block must go through
    /// this. While it blocks, this process's thread and the other processes go on; if one of
    /// those blocks too, this call returns after that one. A sleeping application stays asleep.
    template <class Action>
    decltype(auto) call(Action&& action) {
        const Scope scope{*this, calls_};
        if (activity_ == Activity::kPolling) poll_due_ = 0;
        return std::forward<Action>(action)();
    }

    void set_application(Application application) { application_ = std::move(application); }
    /// Also wakes the application. It begins as kAbsent.
    void set_activity(Activity activity) noexcept;
    [[nodiscard]] Activity activity() const noexcept { return activity_; }
    /// Whether it has armed, and not been woken since.
    [[nodiscard]] bool is_asleep() const noexcept { return sleeps_on_ >= 0; }
    /// Whether the code that asks is running on the background thread.
    [[nodiscard]] bool is_in_background() const noexcept { return visiting_ > 0; }

    /// How often the thread has visited an interface, and the descriptor has woken the application.
    [[nodiscard]] std::uint64_t visits() const noexcept { return visits_; }
    [[nodiscard]] std::uint64_t wake_ups() const noexcept { return wake_ups_; }

    /// Stands for all its interfaces in Network::block(), and names it in the trace.
    [[nodiscard]] Host& host() const noexcept { return host_; }
    /// Those of its open interfaces, oldest first: for faults, and for Device::holds().
    [[nodiscard]] std::vector<Device*> devices() const;
    [[nodiscard]] std::vector<Iface*> ifaces() const;

    // The rest is for the seam.

    [[nodiscard]] const ProcessOptions& options() const noexcept { return options_; }
    /// The one that `config` asks for.
    [[nodiscard]] Result<std::string> choose_device(const Config& config) const;
    /// Each has an address of its own.
    std::unique_ptr<Device> open_device(const std::string& name, const Config& config);
    /// `iface` has opened on the last device.
    void on_opened(Iface& iface);

  private:
    friend class World;

    struct Member {
        Iface* iface = nullptr;
        Host* host = nullptr;  ///< Has no device once the interface is gone.
        Nanos visit_due = 0;
        bool watches_device = false;
    };

    class Scope {
      public:
        Scope(Process& process, unsigned& depth) noexcept;
        ~Scope();
        Scope(const Scope&) = delete;
        Scope& operator=(const Scope&) = delete;

      private:
        Process& process_;
        Process* outer_;
        unsigned& depth_;
    };

    /// Does one thing that is due, or returns false.
    bool step();
    /// When step() will have something to do without any news, or kNever.
    [[nodiscard]] Nanos next_step_time() const;

    [[nodiscard]] bool may_visit() const noexcept;
    [[nodiscard]] static bool needs_visit(const Member& member, Nanos now);
    void visit(std::size_t index);

    [[nodiscard]] bool may_run_application() const noexcept;
    [[nodiscard]] bool is_application_due() const;
    void run_application();
    [[nodiscard]] Nanos pause_after_idle_poll();
    [[nodiscard]] std::uint64_t count_news() const;

    World& world_;
    Network& network_;
    ProcessOptions options_;
    Host& host_;
    Host* last_opened_ = nullptr;
    std::vector<Member> members_;

    unsigned visiting_ = 0;
    Nanos thread_free_at_ = 0;
    std::uint64_t visits_ = 0;

    Application application_;
    Activity activity_ = Activity::kAbsent;
    unsigned calls_ = 0;  ///< Those of the application that are on the stack.
    Nanos poll_due_ = 0;
    Nanos spin_time_ = 0;
    std::uint64_t news_seen_ = 0;
    int sleeps_on_ = -1;
    mutable bool has_run_ = false;  ///< Since `sleeps_on_` was last found unreadable.
    std::uint64_t wake_ups_ = 0;
};

}  // namespace uct_ud::sim
