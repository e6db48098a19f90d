// An event queue. Every control operation here ends within its call, so the queue holds only what
// the program writes to it.
#pragma once

#include <rdma/fi_eq.h>

#include <deque>
#include <vector>

#include "fabric/resources/fabric.h"
#include "fabric/resources/waitable.h"

namespace uct_ud::fabric {

class EventQueue final : public fid_eq, public Waitable {
  public:
    using Handle = fid_eq;

    static int open(fid_fabric* fabric, fi_eq_attr* attr, fid_eq** result, void* context) noexcept;
    EventQueue(fid_fabric* fabric, const fi_eq_attr& attr, void* context);
    int close() noexcept;
    ssize_t write(std::uint32_t event, const void* bytes, std::size_t size,
                  std::uint64_t flags) noexcept;
    ssize_t read(std::uint32_t* event, void* bytes, std::size_t room, int timeout_ms,
                 std::uint64_t flags) noexcept;
    void lock() noexcept override { mutex_.lock(); }
    void unlock() noexcept override { mutex_.unlock(); }

  private:
    struct Event {
        std::uint32_t type;
        std::vector<std::byte> bytes;
    };

    [[nodiscard]] bool has_news() const noexcept override { return !events_.empty(); }

    std::mutex mutex_;
    Use<Fabric> fabric_;
    std::deque<Event> events_;
};

}  // namespace uct_ud::fabric
