// Address handles, and which peers can have one.
#pragma once

#include <boost/intrusive/list.hpp>
#include <optional>

#include "common/clock.h"
#include "uct_ud/datapath/datapath.h"
#include "uct_ud/datapath/verbs/port.h"

namespace uct_ud::verbs {

struct AhRoute : Route, boost::intrusive::list_base_hook<> {
    /// Null after our GID has moved, until the next post needs it.
    AhHandle ah;
    AhHandle retired;  ///< The one from before the move, while a post may still use it.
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

    /// Puts every handle out of use, and keeps it until `last_post` has finished. Returns false,
    /// having done nothing, if a route still keeps one from the time before.
    [[nodiscard]] bool retire_handles(std::uint64_t last_post) noexcept;
    void collect_retired(std::uint64_t finished_post) noexcept;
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
    std::uint64_t rest_until_ = 0;
    std::optional<std::uint64_t> retired_until_;
};

}  // namespace uct_ud::verbs
