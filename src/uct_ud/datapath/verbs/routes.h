// Address handles, and which peers can have one.
#pragma once

#include <boost/intrusive/list.hpp>

#include "common/clock.h"
#include "uct_ud/datapath/datapath.h"
#include "uct_ud/datapath/verbs/port.h"

namespace uct_ud::verbs {

struct AhRoute : Route, boost::intrusive::list_base_hook<> {
    /// Null after our GID has moved, until the next post needs it.
    AhHandle ah;
    DeviceAddress peer;
    std::uint64_t retry_at = 0;
};

class Routes {
  public:
    explicit Routes(const Port& port) noexcept : port_{port} {}
    Routes(const Routes&) = delete;
    Routes& operator=(const Routes&) = delete;
    ~Routes();

    Error check_reachable(const DeviceAddress& peer) const noexcept;
    Result<AhRoute*> add(const DeviceAddress& peer) noexcept;
    void remove(AhRoute& route) noexcept;

    /// Destroys every handle and keeps the routes. Requires that no post is unfinished.
    void forget_handles() noexcept;
    /// Whether the route has a handle now. On RoCE a host that does not answer blocks this for
    /// seconds, and all other peers with it, so a slow failure is not tried again soon.
    [[nodiscard]] bool restore(AhRoute& route) noexcept;

  private:
    /// Returns 0 or an errno value.
    [[nodiscard]] int create_handle(AhRoute& route) noexcept;

    const Port& port_;
    boost::intrusive::list<AhRoute, boost::intrusive::constant_time_size<false>> routes_;
    SystemClock clock_;
};

}  // namespace uct_ud::verbs
