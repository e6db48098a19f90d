// One background thread for several interfaces, and handlers that may run on it.
// docs/api.md has the rules, under "Workers and stand-ins".
#pragma once

#include <memory>

#include "uct_ud/iface.h"

namespace uct_ud {

/// The background thread of any number of interfaces, on any devices, and a lock for their caller.
/// Any thread may call a worker at any time.
class Worker {
  public:
    struct Closer {
        void operator()(Worker* worker) const noexcept { worker->close(); }
    };
    using Ptr = std::unique_ptr<Worker, Closer>;

    Worker(const Worker&) = delete;
    Worker& operator=(const Worker&) = delete;

    UCTUD_EXPORT static Result<Ptr> open() noexcept;
    /// Ends this handle. The thread stays until its last interface has closed too.
    UCTUD_EXPORT void close() noexcept;

    /// Like Iface::open(), but with no thread of its own. See also Domain::open_iface().
    UCTUD_EXPORT Result<Iface::Ptr> open_iface(const Config& config = {}) noexcept;

    /// A mutex for the caller's own state, which the library never takes. It is not recursive, and
    /// costs no atomic operation while one thread is its only user.
    UCTUD_EXPORT void lock() noexcept;
    [[nodiscard]] UCTUD_EXPORT bool try_lock() noexcept;
    UCTUD_EXPORT void unlock() noexcept;

  protected:
    Worker() = default;
    ~Worker() = default;
};

/// What the background thread calls in place of an absent application; see Iface::set_stand_in().
class StandIn {
  public:
    /// Takes the lock that the application holds around each of its calls of the interface, if that
    /// is free. Otherwise the thread only keeps the connections alive, and tries again soon.
    [[nodiscard]] virtual bool try_lock() noexcept = 0;
    virtual void unlock() noexcept = 0;
    /// Runs with that lock, and calls Iface::progress(). It is called again until it returns 0, so
    /// it must not leave out that call. It and its callbacks may open or close no interface of the
    /// same worker, and hold the others up while they run.
    virtual unsigned progress() noexcept = 0;

  protected:
    ~StandIn() = default;
};

}  // namespace uct_ud
