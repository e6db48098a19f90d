// Address handles, and which peers can have one.
#pragma once

#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <vector>

#include "common/clock.h"
#include "uct_ud/datapath/datapath.h"
#include "uct_ud/datapath/verbs/device_port.h"
#include "uct_ud/datapath/verbs/handle_budget.h"
#include "uct_ud/datapath/verbs/handle_maker.h"

namespace uct_ud::verbs {

struct AhRoute : Route, boost::intrusive::list_base_hook<> {
    /// Null after our GID has moved, until the next post needs it. That of a further path also
    /// while the device is short of handles.
    AhHandle ah;
    DeviceAddress peer;
    std::uint64_t next_refresh = 0;
    AhRoute* first = this;    ///< Path 0 to the same host.
    AhRoute* sibling = this;  ///< The paths to a host form a ring.
    std::uint32_t path = 0;
    bool is_pending = false;  ///< A further path that Routes::add_path() has yet to return.
    bool has_share = false;   ///< Of the HandleBudget: it has a handle, or one is being made.
    bool is_stale = false;    ///< It waits for its turn to be refreshed.
    /// Linked while a new handle is being made for it.
    boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>
        refreshing;
};

class Routes {
  public:
    explicit Routes(const DevicePort& port) noexcept : port_{port} {}
    Routes(const Routes&) = delete;
    Routes& operator=(const Routes&) = delete;
    ~Routes();

    Error check_reachable(const DeviceAddress& peer) const noexcept;
    /// As Datapath::create_route().
    Result<AhRoute*> add(const DeviceAddress& peer) noexcept;
    /// As Datapath::count_paths() and Datapath::create_path().
    [[nodiscard]] std::uint32_t count_paths(const AhRoute& route) const noexcept;
    Result<AhRoute*> add_path(AhRoute& first, std::uint32_t path) noexcept;
    void remove(AhRoute& route) noexcept;

    /// A RoCE handle holds the peer's MAC address, which may have changed. Asks for another, and
    /// if it comes, for those of the host's other paths, one at a time.
    void refresh(AhRoute& route) noexcept;
    [[nodiscard]] bool is_refreshing() const noexcept { return !refreshing_.empty(); }
    /// Makes the handles that were asked for, puts those that are ready to use, and keeps the old
    /// until `last_post` has finished. Returns whether there were any.
    [[nodiscard]] bool adopt_refreshed(std::uint64_t last_post) noexcept;
    /// Whether the device has run out of handles while further paths hold some.
    [[nodiscard]] bool must_shed() const noexcept { return budget_.is_overdrawn(); }
    /// If so, puts some of those out of use, and keeps them until `last_post` has finished. Returns
    /// whether there were any.
    [[nodiscard]] bool shed(std::uint64_t last_post) noexcept;
    /// Puts every handle out of use, and keeps it until `last_post` has finished. Returns false,
    /// having done nothing, if there is no memory.
    [[nodiscard]] bool retire_handles(std::uint64_t last_post) noexcept;
    /// Frees what is no longer needed, now that `finished_post` has finished.
    void collect(std::uint64_t finished_post) noexcept;
    /// Destroys every handle and keeps the routes. Requires that no post is unfinished.
    void forget_handles() noexcept;
    /// The route to post with: this one if it has a handle now, or else the host's first if that
    /// has, or else null. Missing handles are being made.
    [[nodiscard]] AhRoute* restore(AhRoute& route) noexcept;

  private:
    struct Retired {
        AhHandle ah;
        std::uint64_t last_post = 0;
    };

    [[nodiscard]] int make(const AhRoute& route, HandleMaker::Urgency urgency,
                           AhHandle& out) noexcept;
    [[nodiscard]] int make_further(AhRoute& route) noexcept;
    void give_up_share(AhRoute& route) noexcept;
    void refresh_next(AhRoute& done) noexcept;
    [[nodiscard]] bool reserve_retired(std::size_t more) noexcept;

    const DevicePort& port_;
    HandleMaker maker_{port_};
    HandleBudget budget_{port_.device.max_ah};
    boost::intrusive::list<AhRoute> routes_;
    boost::intrusive::list<
        AhRoute, boost::intrusive::constant_time_size<false>,
        boost::intrusive::member_hook<AhRoute, decltype(AhRoute::refreshing), &AhRoute::refreshing>>
        refreshing_;
    std::vector<Retired> retired_;
    SystemClock clock_;
};

}  // namespace uct_ud::verbs
