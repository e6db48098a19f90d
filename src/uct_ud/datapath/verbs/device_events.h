// A context has one queue of asynchronous events, and each datapath on it needs its own.
#pragma once

#include <infiniband/verbs.h>
#include <unistd.h>

#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <mutex>

#include "common/file_descriptor.h"

namespace uct_ud::verbs {

/// What has happened to one queue pair and its port since it last looked.
struct DeviceEvents {
    bool port_went_down = false;
    bool port_came_up = false;  ///< And has not gone down since.
    bool address_in_doubt = false;
    bool queue_pair_failed = false;
    bool completion_queue_failed = false;
    bool device_failed = false;
};

class EventDispatcher {
  public:
    /// One datapath's share. Whichever thread reads an event leaves it with those that it concerns.
    class Subscription : public boost::intrusive::list_base_hook<
                             boost::intrusive::link_mode<boost::intrusive::normal_link>> {
      public:
        Subscription() = default;
        Subscription(const Subscription&) = delete;
        Subscription& operator=(const Subscription&) = delete;
        ~Subscription();

        /// `dispatcher` outlives this. Returns 0 or an errno value.
        [[nodiscard]] int open(EventDispatcher& dispatcher, const ibv_qp& qp,
                               std::uint8_t port) noexcept;
        /// Readable while another thread has left events here.
        [[nodiscard]] int fd() const noexcept { return wake_.get(); }
        [[nodiscard]] DeviceEvents take() noexcept;

      private:
        friend EventDispatcher;

        void offer(const ibv_async_event& event) noexcept;

        EventDispatcher* dispatcher_ = nullptr;
        ibv_context* context_ = nullptr;
        // These three are only compared: the objects may have been destroyed.
        const ibv_qp* qp_ = nullptr;
        const ibv_cq* send_cq_ = nullptr;
        const ibv_cq* receive_cq_ = nullptr;
        std::uint8_t port_ = 0;
        FileDescriptor wake_;
        // The dispatcher's mutex guards these two.
        bool has_events_ = false;
        DeviceEvents events_;
    };

  private:
    std::mutex mutex_;
    // A forked child leaves its copy of the list alone, so nothing may walk it on destruction.
    boost::intrusive::list<Subscription> subscriptions_;
    pid_t creator_ = getpid();
};

}  // namespace uct_ud::verbs
