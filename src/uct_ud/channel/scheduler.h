// Which flows want attention, of what kind, and when.
#pragma once

#include "common/call_gate.h"
#include "common/intrusive.h"
#include "common/timer_wheel.h"
#include "uct_ud/protocol/rounds.h"

namespace uct_ud {

struct ServiceTag;
struct TurnTag;
struct NoticeTag;

/// Who makes the current progress call.
enum class Runner : std::uint8_t { kApplication, kThread, kThreadUnderCallback };

/// A flow, as far as the scheduler knows it.
class Task : public ListLink<TurnTag>,
             public ListLink<NoticeTag>,
             public Timer,
             public ListLink<ServiceTag> {
  public:
    /// Whether its last service found only messages under way whose acks nothing waits for, and
    /// nothing has woken it since.
    [[nodiscard]] bool is_plain() const noexcept { return plain_; }
    void set_plain(bool plain) noexcept { plain_ = plain && queue_ != Queue::kAwake; }
    /// Whether it is awake, deferred or blocked.
    [[nodiscard]] bool awaits_service() const noexcept { return queue_ != Queue::kNone; }
    [[nodiscard]] bool awaits_turn() const noexcept { return uct_ud::is_linked<TurnTag>(*this); }
    [[nodiscard]] bool has_notice() const noexcept { return uct_ud::is_linked<NoticeTag>(*this); }

  private:
    friend class Scheduler;

    enum class Queue : std::uint8_t { kNone, kDeferred, kBlocked, kAwake };

    Queue queue_ = Queue::kNone;
    bool plain_ = false;
};

class Scheduler {
  public:
    Scheduler(CallGate& gate, Nanos ack_delay) noexcept : gate_{gate}, rounds_{ack_delay} {}

    // Service: timeouts, control packets and the end of a flow.

    /// Has the task serviced by a coming progress call.
    void wake(Task& task) noexcept {
        if (task.queue_ == Task::Queue::kAwake) return;
        task.plain_ = false;
        move(task, Task::Queue::kAwake);
        awake_.push_back(task);
        quiet_until_ = 0;
    }
    /// The same, and this call or the next does not put it off.
    void wake_now(Task& task) noexcept {
        wake(task);
        urgent_ = true;
    }
    /// For plain traffic, whose ACKs and timers can wait for the next round; see Rounds.
    void defer(Task& task) noexcept {
        if (!task.awaits_service()) [[unlikely]]
            add_deferred(task);
    }
    /// The same from a service, which must not lead straight to another.
    void defer_again(Task& task) noexcept {
        if (task.awaits_service()) return;
        deferred_.push_back(task);
        task.queue_ = Task::Queue::kDeferred;
        rounds_.on_deferred();
    }
    /// Wakes the deferred tasks whose turn in the round has come. While the interface is busy, one
    /// that `skips_service` waits for the next round instead.
    template <class SkipsService>
    void step_round(Nanos now, std::uint64_t traffic, SkipsService skips_service) noexcept {
        for (auto count = rounds_.step(now, traffic); count > 0; --count) {
            Task& task = deferred_.front();
            if (rounds_.is_busy() && skips_service(task)) {
                deferred_.push_back(take_front(deferred_));
            } else {
                wake(task);
            }
        }
    }
    [[nodiscard]] Rounds& rounds() noexcept { return rounds_; }
    /// An early timer only causes a service, which is cheaper than moving it each time.
    void wake_by(Task& task, Nanos due) noexcept {
        if (due < task.due()) timers_.schedule(task, due);
    }
    /// Has the task serviced after the next unblock().
    void block(Task& task) noexcept {
        if (task.queue_ == Task::Queue::kAwake) return;
        move(task, Task::Queue::kBlocked);
        blocked_.push_back(task);
    }
    /// The device has given something back, so the blocked tasks may try again.
    void unblock() noexcept { unblocked_.splice(unblocked_.end(), blocked_); }
    /// Wakes a few of those: more would only find the send queue full again.
    void wake_unblocked() noexcept {
        for (unsigned count = 0; has_unblocked() && count < Rounds::kMostAtOnce; ++count) {
            wake(unblocked_.front());
        }
    }
    [[nodiscard]] bool has_unblocked() const noexcept { return !unblocked_.empty(); }
    /// Wakes the tasks of some timers that have expired, and returns how many.
    unsigned expire_timers(Nanos now) noexcept {
        unsigned count = 0;
        if (now < timers_.next_check()) return count;
        for (; count < Rounds::kMostAtOnce; ++count) {
            Timer* timer = timers_.pop_expired(now);
            if (timer == nullptr) break;
            wake(*static_cast<Task*>(timer));
        }
        return count;
    }
    /// Visits the tasks that are awake now; those that wake again wait for the next call.
    template <class Visit>
    void for_each_awake(Visit visit) noexcept {
        List<Task, ServiceTag> tasks;
        tasks.swap(awake_);
        while (!tasks.empty()) {
            Task& task = take_front(tasks);
            task.queue_ = Task::Queue::kNone;
            visit(task);
        }
    }
    [[nodiscard]] bool has_awake() const noexcept { return !awake_.empty(); }
    [[nodiscard]] bool has_several_awake() const noexcept {
        return has_awake() && &awake_.front() != &awake_.back();
    }
    [[nodiscard]] bool has_blocked() const noexcept { return !blocked_.empty() || has_unblocked(); }
    [[nodiscard]] Nanos next_timer() const noexcept { return timers_.next_check(); }

    /// Urgent work is not put off to let the caller reply first.
    void set_urgent(bool urgent) noexcept { urgent_ = urgent; }
    [[nodiscard]] bool is_urgent() const noexcept { return urgent_; }
    /// Until then a progress call only polls. Anything off the fast paths sets it to 0.
    void set_quiet_until(Nanos time) noexcept { quiet_until_ = time; }
    [[nodiscard]] Nanos quiet_until() const noexcept { return quiet_until_; }

    // Turns at the send queue and the pool.

    void queue_for_turn(Task& task) noexcept { senders_.push_back(task); }
    void keep_turn(Task& task) noexcept { senders_.push_front(task); }
    static void cancel_turn(Task& task) noexcept { unlink<TurnTag>(task); }
    [[nodiscard]] Task* next_turn() noexcept {
        return senders_.empty() ? nullptr : &take_front(senders_);
    }
    [[nodiscard]] bool has_turns() const noexcept { return !senders_.empty(); }

    // Callbacks.

    /// The task has callbacks for the user's next progress call.
    void post_notice(Task& task) noexcept {
        if (!task.has_notice()) notices_.push_back(task);
    }
    [[nodiscard]] Task* next_notice() noexcept {
        return notices_.empty() ? nullptr : &take_front(notices_);
    }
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
    template <class Callback>
    void run_callback(Callback callback) noexcept {
        exit().call(callback);
    }
    [[nodiscard]] CallGate::Exit exit() const noexcept {
        assert(callbacks_allowed());
        return gate_.exit();
    }

  private:
    void move(Task& task, Task::Queue to) noexcept {
        unlink<ServiceTag>(task);
        if (std::exchange(task.queue_, to) == Task::Queue::kDeferred) rounds_.on_woken();
    }
    [[gnu::noinline]] void add_deferred(Task& task) noexcept {
        if (rounds_.is_eager()) return wake(task);
        defer_again(task);
    }

    CallGate& gate_;
    Rounds rounds_;
    Runner runner_ = Runner::kApplication;
    bool urgent_ = false;
    Nanos quiet_until_ = 0;
    List<Task, ServiceTag> awake_;
    List<Task, ServiceTag> deferred_;
    List<Task, ServiceTag> blocked_;
    List<Task, ServiceTag> unblocked_;
    List<Task, TurnTag> senders_;
    List<Task, NoticeTag> notices_;
    TimerWheel timers_;
};

}  // namespace uct_ud
