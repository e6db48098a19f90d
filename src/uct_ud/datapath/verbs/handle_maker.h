// Makes RoCE address handles without blocking.
#pragma once

#include <pthread.h>

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "common/clock.h"
#include "uct_ud/datapath/verbs/device_port.h"

namespace uct_ud::verbs {

/// On RoCE, ibv_create_ah() waits for the neighbour's MAC address: a second or more if the host is
/// silent. So each attempt gets a short-lived thread, and no host waits behind another.
class HandleMaker {
  public:
    /// A host that has just failed, or that has a handle already, can wait for the others.
    enum class Urgency : std::uint8_t { kNeeded, kOptional };

    /// Retries and refreshes stop here, so that dead hosts leave threads for new ones.
    static constexpr std::size_t kMostOptionalThreads = 128;

    explicit HandleMaker(const DevicePort& port) noexcept : port_{port} {}
    HandleMaker(const HandleMaker&) = delete;
    HandleMaker& operator=(const HandleMaker&) = delete;
    /// Waits for the attempts that are running.
    ~HandleMaker();

    /// Returns 0, an errno value, or EINPROGRESS: a later call for this host and path gets the
    /// outcome. Only kNeeded ever waits, and briefly.
    [[nodiscard]] int make(const DeviceAddress& peer, std::uint32_t path, Urgency urgency,
                           AhHandle& out) noexcept;
    /// Nobody will come for this outcome, so its handle is freed as soon as can be.
    void abandon(const DeviceAddress& peer, std::uint32_t path) noexcept;
    /// Our own GID has moved, so the attempts so far are of no use.
    void disown_attempts() noexcept { ++generation_; }
    /// Frees the threads that have ended, and outcomes that nobody has come for.
    void collect() noexcept;

  private:
    struct Attempt {
        enum class State : std::uint8_t { kIdle, kRunning, kEnded };

        // While it is running, only its thread touches these four.
        ibv_pd* pd = nullptr;
        ibv_ah_attr path{};
        AhHandle ah;
        int error = 0;

        State state = State::kIdle;
        bool has_failed = false;
        bool is_abandoned = false;
        pthread_t thread{};
        std::uint64_t generation = 0;
        std::uint64_t asked_at = 0;
    };

    static void* run(void* attempt) noexcept;
    void start(Attempt& attempt, const DeviceAddress& peer, std::uint32_t path,
               bool urgent) noexcept;

    const DevicePort& port_;
    std::map<std::pair<Gid, std::uint32_t>, Attempt> attempts_;  ///< By host and path.
    std::vector<Attempt*> running_;
    std::uint64_t generation_ = 0;
    std::uint64_t next_sweep_ = 0;
    SystemClock clock_;
    pid_t creator_ = getpid();
};

}  // namespace uct_ud::verbs
