// Which flows want attention, of what kind, and when.
#pragma once

#include "common/call_gate.h"
#include "common/intrusive.h"
#include "common/timer_wheel.h"

namespace uct_ud {

struct ServiceTag;
struct BlockedTag;
struct TurnTag;
struct NoticeTag;
struct AckTag;
class Scheduler;

/// A flow, as far as the scheduler knows it. Its parts ask for attention through this.
class Task : public ListLink<BlockedTag>,
             public ListLink<TurnTag>,
             public ListLink<NoticeTag>,
             public ListLink<ServiceTag>,
             public ListLink<AckTag>,
             public Timer {
  public:
    explicit Task(Scheduler& scheduler) noexcept : scheduler_{scheduler} {}
    Task(const Task&) = delete;
    Task& operator=(const Task&) = delete;

    /// Has it serviced by a coming progress call.
    void wake() noexcept {
        routine_ = false;
        join_awake();
    }
    /// wake(), for a service that no progress call may put off.
    void wake_now() noexcept;
    /// For a packet that was just sent: has it visited, unless a visit is due in time.
    void watch() noexcept {
        if (!is_watched()) join_awake();
    }
    /// Has it serviced when the device gives something back. It keeps its place in line if woken.
    void block() noexcept;
    /// It has callbacks for the application's next progress call.
    void post_notice() noexcept;

    /// Whether its last service found only messages in flight whose acks nothing waits for, and
    /// nothing has woken it since. A visit then needs no service until an ack is overdue.
    [[nodiscard]] bool is_routine() const noexcept { return routine_; }
    void set_routine(bool routine) noexcept { routine_ = routine && !is_awake(); }
    /// Whether a visit is due within an ACK delay, or as soon as the device has room.
    [[nodiscard]] bool is_watched() const noexcept { return watched_; }
    [[nodiscard]] bool awaits_turn() const noexcept { return uct_ud::is_linked<TurnTag>(*this); }
    [[nodiscard]] bool has_notice() const noexcept { return uct_ud::is_linked<NoticeTag>(*this); }
    [[nodiscard]] Scheduler& scheduler() const noexcept { return scheduler_; }

  private:
    friend class Scheduler;

    [[nodiscard]] bool is_awake() const noexcept { return uct_ud::is_linked<ServiceTag>(*this); }
    void join_awake() noexcept;

    bool watched_ = false;
    bool routine_ = false;
    Scheduler& scheduler_;
};

/// Who makes the current progress call.
enum class Runner : std::uint8_t { kApplication, kThread, kThreadUnderCallback };

class Scheduler {
  public:
    Scheduler(CallGate& gate, unsigned most_at_once) noexcept
        : gate_{gate}, most_at_once_{most_at_once} {}

    // When.

    /// Before this time a progress call only polls.
    [[nodiscard]] Nanos next_due() const noexcept { return std::min(due_, timers_.next_check()); }
    /// For the work that has no task.
    void set_due(Nanos due) noexcept { due_ = due; }
    /// Makes the next progress call do more than poll. For anything that is off the fast paths.
    void look_again() noexcept { due_ = 0; }
    /// Urgent work is not put off to let the caller reply first.
    void set_urgent(bool urgent) noexcept { urgent_ = urgent; }
    [[nodiscard]] bool is_urgent() const noexcept { return urgent_; }

    // Visits: timeouts, control packets and the end of a flow.

    /// An early timer only causes a visit, which is cheaper than moving it each time.
    void visit_by(Task& task, Nanos due) noexcept {
        if (due < task.due()) timers_.schedule(task, due);
    }
    /// visit_by() with a deadline so near that it serves for the task's next packets too.
    void watch_until(Task& task, Nanos due) noexcept {
        task.watched_ = true;
        visit_by(task, due);
    }
    /// watch_until() for an ACK that waits, which take_acknowledger() can bring forward.
    void acknowledge_by(Task& task, Nanos due) noexcept {
        if (!is_linked<AckTag>(task)) acknowledgers_.push_back(task);
        watch_until(task, due);
    }
    /// A task that may owe an ACK, or null.
    [[nodiscard]] Task* take_acknowledger() noexcept { return take(acknowledgers_); }
    /// The device has given something back, so the blocked tasks may try again.
    void unblock() noexcept { unblocked_.splice(unblocked_.end(), blocked_); }
    /// Visits some of those, oldest first, while `has_room()`.
    template <class HasRoom, class Visit>
    void for_each_unblocked(HasRoom has_room, Visit visit) noexcept {
        for (unsigned count = 0; count < most_at_once_ && has_unblocked() && has_room(); ++count) {
            Task& task = take_front(unblocked_);
            task.watched_ = task.is_awake();
            task.routine_ = false;
            visit(task);
        }
    }
    /// Has the tasks of some expired timers visited, and returns how many. Each goes to `prepare`.
    template <class Prepare>
    unsigned expire_timers(Nanos now, Prepare prepare) noexcept {
        unsigned count = 0;
        for (; count < most_at_once_; ++count) {
            auto* task = static_cast<Task*>(timers_.pop_expired(now));
            if (task == nullptr) break;
            prepare(*task);
            task->is_watched() ? task->join_awake() : task->wake();
        }
        return count;
    }
    /// Visits the tasks that are awake now; those that wake again wait for the next call.
    template <class Visit>
    void for_each_awake(Visit visit) noexcept {
        List<Task, ServiceTag> tasks;
        tasks.swap(awake_);
        while (Task* task = take(tasks)) {
            task->watched_ = false;
            visit(*task);
        }
    }
    [[nodiscard]] bool has_awake() const noexcept { return !awake_.empty(); }
    [[nodiscard]] bool has_unblocked() const noexcept { return !unblocked_.empty(); }
    [[nodiscard]] bool has_blocked() const noexcept { return !blocked_.empty() || has_unblocked(); }
    [[nodiscard]] Nanos next_timer() const noexcept { return timers_.next_check(); }

    // Turns at the send queue and the pool.

    void queue_for_turn(Task& task) noexcept { senders_.push_back(task); }
    void keep_turn(Task& task) noexcept { senders_.push_front(task); }
    static void cancel_turn(Task& task) noexcept { unlink<TurnTag>(task); }
    [[nodiscard]] Task* next_turn() noexcept { return take(senders_); }
    [[nodiscard]] bool has_turns() const noexcept { return !senders_.empty(); }

    // Callbacks.

    [[nodiscard]] Task* next_notice() noexcept { return take(notices_); }
    [[nodiscard]] bool has_notices() const noexcept { return !notices_.empty(); }
    void set_runner(Runner runner) noexcept { runner_ = runner; }
    [[nodiscard]] bool callbacks_allowed() const noexcept {
        return runner_ == Runner::kApplication;
    }
    /// The callback may be using any flow.
    [[nodiscard]] bool is_under_callback() const noexcept {
        return runner_ == Runner::kThreadUnderCallback;
    }
    /// Every callback but those for packing and logging runs through this.
    [[nodiscard]] CallGate::Exit exit() const noexcept {
        assert(callbacks_allowed());
        return gate_.exit();
    }

  private:
    friend class Task;

    template <class Tag>
    static Task* take(List<Task, Tag>& list) noexcept {
        return list.empty() ? nullptr : &take_front(list);
    }

    CallGate& gate_;
    unsigned most_at_once_;
    Runner runner_ = Runner::kApplication;
    bool urgent_ = false;
    Nanos due_ = 0;
    List<Task, ServiceTag> awake_;
    List<Task, BlockedTag> blocked_;
    List<Task, BlockedTag> unblocked_;
    List<Task, AckTag> acknowledgers_;
    List<Task, TurnTag> senders_;
    List<Task, NoticeTag> notices_;
    TimerWheel timers_;
};

inline void Task::join_awake() noexcept {
    watched_ = true;
    if (!is_awake()) scheduler_.awake_.push_back(*this);
    scheduler_.look_again();
}

inline void Task::wake_now() noexcept {
    wake();
    scheduler_.set_urgent(true);
}

inline void Task::block() noexcept {
    watched_ = true;
    if (!uct_ud::is_linked<BlockedTag>(*this)) scheduler_.blocked_.push_back(*this);
}

inline void Task::post_notice() noexcept {
    if (!has_notice()) scheduler_.notices_.push_back(*this);
}

}  // namespace uct_ud
