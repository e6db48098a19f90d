// The end of an interface, from when its endpoints have been closed.
#pragma once

#include "uct_ud/iface/progress_loop.h"

namespace uct_ud {

class Shutdown {
  public:
    Shutdown(const FlowServices& shared, Endpoints& endpoints, Flushes& flushes,
             ProgressLoop& loop) noexcept
        : port_{shared.port},
          scheduler_{shared.scheduler},
          operations_{shared.operations},
          endpoints_{endpoints},
          flushes_{flushes},
          loop_{loop} {}

    /// Lingers, cancels the rest and runs the last callbacks. Requires that none is running.
    void run() noexcept;

  private:
    template <class Done>
    void progress_until(Nanos deadline, Done done) noexcept;
    void linger() noexcept;
    [[nodiscard]] bool all_know() noexcept;
    [[nodiscard]] bool repeat_closes() noexcept;
    void say_farewell() noexcept;
    void run_last_callbacks() noexcept;

    Port& port_;
    Scheduler& scheduler_;
    Operations& operations_;
    Endpoints& endpoints_;
    Flushes& flushes_;
    ProgressLoop& loop_;
    Nanos linger_ = port_.config().linger == kAutoTime ? kNever : port_.config().linger.count();
};

}  // namespace uct_ud
