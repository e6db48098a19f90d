// Address handles, and which peers can have one.
#pragma once

#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <vector>

#include "common/clock.h"
#include "uct_ud/datapath/datapath.h"
#include "uct_ud/datapath/verbs/device_port.h"
#include "uct_ud/datapath/verbs/handle_maker.h"

namespace uct_ud::verbs {

struct AhRoute : Route, boost::intrusive::list_base_hook<> {
    /// Null after our GID has moved, until the next post needs it.
    AhHandle ah;
    DeviceAddress peer;
    std::uint64_t next_refresh = 0;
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
    void remove(AhRoute& route) noexcept;

    /// A RoCE handle holds the peer's MAC address, which may have changed. Asks for another.
    void refresh(AhRoute& route) noexcept;
    [[nodiscard]] bool is_refreshing() const noexcept { return !refreshing_.empty(); }
    /// Makes the handles that were asked for, puts those that are ready to use, and keeps the old
    /// until `last_post` has finished. Returns whether there were any.
    [[nodiscard]] bool adopt_refreshed(std::uint64_t last_post) noexcept;
    /// Puts every handle out of use, and keeps it until `last_post` has finished. Returns false,
    /// having done nothing, if there is no memory.
    [[nodiscard]] bool retire_handles(std::uint64_t last_post) noexcept;
    /// Frees what is no longer needed, now that `finished_post` has finished.
    void collect(std::uint64_t finished_post) noexcept;
    /// Destroys every handle and keeps the routes. Requires that no post is unfinished.
    void forget_handles() noexcept;
    /// Whether the route has a handle now. If not, one is being made.
    [[nodiscard]] bool restore(AhRoute& route) noexcept;

  private:
    struct Retired {
        AhHandle ah;
        std::uint64_t last_post = 0;
    };

    [[nodiscard]] bool reserve_retired(std::size_t more) noexcept;

    const DevicePort& port_;
    HandleMaker maker_{port_};
    boost::intrusive::list<AhRoute> routes_;
    boost::intrusive::list<
        AhRoute, boost::intrusive::constant_time_size<false>,
        boost::intrusive::member_hook<AhRoute, decltype(AhRoute::refreshing), &AhRoute::refreshing>>
        refreshing_;
    std::vector<Retired> retired_;
    SystemClock clock_;
};

}  // namespace uct_ud::verbs
