// The thread that stands in for an application which is busy computing.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "uct_ud/status.h"

namespace uct_ud {

struct Engine;

class Background {
  public:
    Error start(Engine& engine) noexcept;
    /// May be called with the engine's lock held, and when it was never started.
    void stop() noexcept;

  private:
    void run(Engine& engine) noexcept;

    std::thread thread_;
    std::mutex mutex_;
    std::condition_variable stop_requested_;
    bool stopping_ = false;
};

}  // namespace uct_ud
