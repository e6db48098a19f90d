// The one thread of a worker, or of an interface that has no worker.
#pragma once

#include <poll.h>

#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "common/bell.h"
#include "common/file_descriptor.h"
#include "uct_ud/iface/rest.h"
#include "uct_ud/status.h"

namespace uct_ud {

/// Visits each client when its rest is over, and sleeps in between.
class BackgroundThread {
  public:
    class Client {
      public:
        [[nodiscard]] virtual Rest visit(bool device_has_event) noexcept = 0;

      protected:
        ~Client() = default;
    };

    /// Without `runs`, the clients are left for a simulation to visit.
    static Result<std::shared_ptr<BackgroundThread>> open(bool runs) noexcept;
    ~BackgroundThread();

    [[nodiscard]] bool runs() const noexcept { return thread_.joinable(); }

    /// `bell` ends the client's rest. It and `device_fds` stay valid until remove().
    Error add(Client& client, Bell& bell, std::span<const int> device_fds) noexcept;
    /// Afterwards the thread touches neither the client nor its descriptors.
    void remove(Client& client) noexcept;
    /// No client is being visited while the result is held.
    [[nodiscard]] std::unique_lock<std::mutex> pause() noexcept;
    /// Those three would wait for themselves if this is true.
    [[nodiscard]] bool is_current() const noexcept {
        return std::this_thread::get_id() == thread_.get_id();
    }

  private:
    struct Member {
        Client* client;
        Bell* bell;
        std::span<const int> device_fds;
        Nanos due = 0;
        bool watches_device = false;
        bool has_event = false;
    };

    void run() noexcept;
    /// Returns when the next visit is due.
    Nanos visit_members() noexcept;
    void sleep_until(Nanos due) noexcept;
    [[nodiscard]] Nanos now() noexcept { return static_cast<Nanos>(clock_.read() - origin_); }

    /// The thread holds `members_mutex_` even while it sleeps. Whoever wants that holds
    /// `turnstile_` meanwhile, so that the thread cannot take it straight back.
    std::mutex turnstile_;
    std::mutex members_mutex_;
    std::vector<Member> members_;
    std::vector<pollfd>
        watched_;  ///< It has room for every descriptor, so the thread needs no heap.
    std::size_t fd_count_ = 1;
    bool stopping_ = false;
    SystemClock clock_;
    std::uint64_t origin_ = clock_.read();
    FileDescriptor wake_;
    std::thread thread_;
};

}  // namespace uct_ud
