// Which flows want attention, of what kind, and when.
#pragma once

#include "common/call_gate.h"
#include "common/intrusive.h"
#include "common/timer_wheel.h"

namespace uct_ud {

struct ServiceTag;
struct TurnTag;
struct NoticeTag;

/// A flow, as far as the scheduler knows it.
class Task : public ListLink<ServiceTag>,
             public ListLink<TurnTag>,
             public ListLink<NoticeTag>,
             public Timer {
  public:
    [[nodiscard]] bool is_awake() const noexcept { return awake_; }
    /// Whether it is awake or blocked.
    [[nodiscard]] bool awaits_service() const noexcept {
        return uct_ud::is_linked<ServiceTag>(*this);
    }
    [[nodiscard]] bool awaits_turn() const noexcept { return uct_ud::is_linked<TurnTag>(*this); }
    [[nodiscard]] bool has_notice() const noexcept { return uct_ud::is_linked<NoticeTag>(*this); }

  private:
    friend class Scheduler;

    bool awake_ = false;
};

class Scheduler {
  public:
    explicit Scheduler(CallGate& gate) noexcept : gate_{gate} {}

    // Service: timeouts, control packets and the end of a flow.

    /// Has the task serviced by a coming progress call.
    void wake(Task& task) noexcept {
        if (task.awake_) return;
        task.awake_ = true;
        unlink<ServiceTag>(task);
        awake_.push_back(task);
        quiet_until_ = 0;
    }
    /// The same, and this call or the next does not put it off.
    void wake_now(Task& task) noexcept {
        wake(task);
        urgent_ = true;
    }
    /// An early timer only causes a service, which is cheaper than moving it each time.
    void wake_by(Task& task, Nanos due) noexcept {
        if (due < task.due()) timers_.schedule(task, due);
    }
    /// Has the task serviced once wake_blocked() is called.
    void block(Task& task) noexcept {
        if (!task.awaits_service()) blocked_.push_back(task);
    }
    /// The device or the user has given something back.
    void wake_blocked() noexcept {
        while (!blocked_.empty()) wake(blocked_.front());
    }
    /// Returns how many timers have expired.
    unsigned expire_timers(Nanos now) noexcept {
        unsigned count = 0;
        if (now < timers_.next_check()) return count;
        for (; Timer* timer = timers_.pop_expired(now); ++count) wake(*static_cast<Task*>(timer));
        return count;
    }
    /// Visits the tasks that are awake now; those that wake again wait for the next call.
    template <class Visit>
    void for_each_awake(Visit visit) noexcept {
        List<Task, ServiceTag> tasks;
        tasks.swap(awake_);
        while (!tasks.empty()) {
            Task& task = take_front(tasks);
            task.awake_ = false;
            visit(task);
        }
    }
    [[nodiscard]] bool has_awake() const noexcept { return !awake_.empty(); }
    [[nodiscard]] bool has_several_awake() const noexcept {
        return has_awake() && &awake_.front() != &awake_.back();
    }
    [[nodiscard]] bool has_blocked() const noexcept { return !blocked_.empty(); }
    [[nodiscard]] Nanos next_timer() const noexcept { return timers_.next_check(); }

    /// Urgent work is not put off to let the caller reply first.
    void set_urgent(bool urgent) noexcept { urgent_ = urgent; }
    [[nodiscard]] bool is_urgent() const noexcept { return urgent_; }
    /// Until then a progress call only polls. Anything off the fast paths sets it to 0.
    void set_quiet_until(Nanos time) noexcept { quiet_until_ = time; }
    [[nodiscard]] Nanos quiet_until() const noexcept { return quiet_until_; }

    // Turns at the send queue and the pool.

    void queue_for_turn(Task& task) noexcept { senders_.push_back(task); }
    /// The task keeps its place but lets others pass, who may need no buffer or hold fewer.
    void pass_turn(Task& task) noexcept { short_of_buffers_.push_back(task); }
    void keep_turn(Task& task) noexcept { senders_.push_front(task); }
    static void cancel_turn(Task& task) noexcept { unlink<TurnTag>(task); }
    void begin_turns() noexcept { senders_.splice(senders_.begin(), short_of_buffers_); }
    [[nodiscard]] Task* next_turn() noexcept {
        return senders_.empty() ? nullptr : &take_front(senders_);
    }
    [[nodiscard]] bool has_senders() const noexcept { return !senders_.empty(); }
    [[nodiscard]] bool has_senders_beside(const Task& task) const noexcept {
        return has_senders() && (&senders_.front() != &task || &senders_.back() != &task);
    }
    [[nodiscard]] bool has_turns() const noexcept {
        return has_senders() || !short_of_buffers_.empty();
    }

    // Callbacks.

    /// The task has callbacks for the user's next progress call.
    void post_notice(Task& task) noexcept {
        if (!task.has_notice()) notices_.push_back(task);
    }
    [[nodiscard]] Task* next_notice() noexcept {
        return notices_.empty() ? nullptr : &take_front(notices_);
    }
    [[nodiscard]] bool has_notices() const noexcept { return !notices_.empty(); }

    /// False on the background thread.
    [[nodiscard]] bool callbacks_allowed() const noexcept { return callbacks_allowed_; }
    void allow_callbacks(bool allowed) noexcept { callbacks_allowed_ = allowed; }
    /// Every callback but those for packing and logging runs through this.
    template <class Callback>
    void run_callback(Callback callback) noexcept {
        assert(callbacks_allowed_);
        gate_.call_out(callback);
    }
    /// For library code that runs in place of a callback.
    template <class Work>
    void reenter(Work work) noexcept {
        if (const auto state = gate_.enter()) {
            work();
            gate_.leave(*state, false);
        }
    }

  private:
    CallGate& gate_;
    bool callbacks_allowed_ = true;
    bool urgent_ = false;
    Nanos quiet_until_ = 0;
    List<Task, ServiceTag> awake_;
    List<Task, ServiceTag> blocked_;
    List<Task, TurnTag> senders_;
    List<Task, TurnTag> short_of_buffers_;
    List<Task, NoticeTag> notices_;
    TimerWheel timers_;
};

}  // namespace uct_ud
