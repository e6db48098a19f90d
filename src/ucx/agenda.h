// Work that waits for a progress call on the application's thread.
#pragma once

#include <memory>

#include "common/intrusive.h"
#include "uct_ud/iface.h"

namespace uct_ud::ucx {

class Task : public ListLink<> {
  public:
    Task() = default;
    Task(const Task&) = delete;
    Task& operator=(const Task&) = delete;
    virtual ~Task() = default;

    /// May call the user. Returns whether it did.
    virtual bool run() noexcept = 0;
};

/// UCT lets a callback destroy the object that called it, and forbids most callbacks in the
/// background. So both calling and freeing can be put off to here.
class Agenda {
  public:
    ~Agenda() { free_retired(); }

    /// From now on, new work wakes whoever sleeps on `iface`.
    void open(uct_ud::Iface& iface) noexcept { iface_ = &iface; }

    /// True while the library's thread makes progress for the application.
    [[nodiscard]] bool in_background() const noexcept { return in_background_; }
    void set_in_background(bool on) noexcept { in_background_ = on; }

    [[nodiscard]] bool has_due() const noexcept { return !due_.empty(); }
    [[nodiscard]] bool has_retired() const noexcept { return !retired_.empty(); }

    /// Does nothing if the task is due already, or retired.
    void schedule(Task& task) noexcept {
        if (task.is_linked()) return;
        due_.push_back(task);
        iface_->wake();
    }

    /// Takes the task, which will not run again.
    void retire(Task& task) noexcept {
        task.unlink();
        retired_.push_back(task);
    }

    /// A task that is scheduled meanwhile waits for the next call.
    unsigned run_due() noexcept {
        List<Task> round;
        round.swap(due_);
        unsigned count = 0;
        while (!round.empty()) count += take_front(round).run() ? 1U : 0U;
        return count;
    }

    /// Requires that no task is on the stack.
    void free_retired() noexcept { retired_.clear_and_dispose(std::default_delete<Task>{}); }

  private:
    List<Task> due_;
    List<Task> retired_;
    bool in_background_ = false;
    uct_ud::Iface* iface_ = nullptr;
};

}  // namespace uct_ud::ucx
