// The routes (address handles) from each card to each host, shared by its endpoints: one for each
// path in use.
#pragma once

#include <boost/container/static_vector.hpp>
#include <memory>

#include "common/hash_index.h"
#include "common/stopwatch.h"
#include "uct_ud/memory/send_ledger.h"
#include "uct_ud/wire/format.h"

namespace uct_ud {

class Host;

struct HostKeyOf {
    struct type {  // NOLINT(readability-identifier-naming): Boost.Intrusive's name
        DeviceAddress address;
        CardId card;
        bool operator==(const type&) const = default;
        [[nodiscard]] std::size_t hash() const noexcept {
            return wire::fingerprint(address) + card;
        }
    };
    type operator()(const Host& host) const noexcept;
};

class Host : public HashLink<HostKeyOf>, public ListLink<Host> {
  public:
    /// Null until RouteTable::resolve() has succeeded.
    [[nodiscard]] Route* route() const noexcept { return route_; }
    /// Requires path < made_paths().
    [[nodiscard]] Route* route(std::uint32_t path) const noexcept {
        return path == 0 ? route_ : more_->routes[path - 1];
    }
    /// How many paths the device offers, and how many of those have a route.
    [[nodiscard]] std::uint32_t paths() const noexcept { return paths_; }
    [[nodiscard]] std::uint32_t made_paths() const noexcept {
        return more_ ? 1 + static_cast<std::uint32_t>(more_->routes.size()) : 1;
    }
    /// Whether bulk may take any path.
    [[nodiscard]] bool is_open_to_spray() const noexcept { return is_open_to_spray_; }
    void on_path_proven() noexcept { is_open_to_spray_ = true; }
    /// Why there is no route.
    [[nodiscard]] const char* failure() const noexcept {
        return failure_ ? failure_->message() : "check its address and the network";
    }

  private:
    friend class RouteTable;
    friend struct HostKeyOf;

    /// Only for a host that has needed them.
    struct MorePaths {
        boost::container::static_vector<Route*, kMaxPaths - 1> routes;
        Nanos trial_at = 0;
        std::uint32_t trials = 0;
        std::uint32_t detours = 0;
        bool is_making = false;  ///< The next route, in the background.
    };

    DeviceAddress address_;  ///< Of the first peer there.
    Route* route_ = nullptr;
    std::unique_ptr<MorePaths> more_;
    std::uint32_t users_ = 0;
    CardId card_ = kAnyCard;
    std::uint8_t paths_ = 1;
    bool is_open_to_spray_ = false;
    PostNumber last_post_;  ///< Once it has no users.
    Nanos retry_at_ = 0;
    Nanos retry_interval_ = 0;
    std::unique_ptr<Error> failure_;
};

class RouteTable {
  public:
    RouteTable(Datapath& datapath, const SendLedger& ledger, Stopwatch& time) noexcept
        : datapath_{datapath}, ledger_{ledger}, time_{time} {}
    RouteTable(const RouteTable&) = delete;
    RouteTable& operator=(const RouteTable&) = delete;
    /// Requires that every host has been released. Leaves the routes to the datapath.
    ~RouteTable();

    /// Makes no route yet. Null if there is no memory.
    [[nodiscard]] Host* acquire(const DeviceAddress& peer, CardId card = kAnyCard) noexcept;
    static void acquire_again(Host& host) noexcept { ++host.users_; }
    /// The route is destroyed by a later collect(), once the device is done with it.
    void release(Host& host) noexcept;

    /// Whether the host has a route now. If not, ask again later: one may be in the making, and
    /// failed attempts are spaced out.
    [[nodiscard]] bool resolve(Host& host) noexcept;
    /// Tries to make one more route. Requires a host that is resolved.
    void add_path(Host& host) noexcept;
    /// The path after `path` among those that have a route, going round. After the last of them it
    /// tries to make one more. Requires a host that is resolved.
    [[nodiscard]] std::uint32_t next_path(Host& host, std::uint32_t path) noexcept;
    /// For a host that is not open to spray: a path to try now, or 0. Trials become ever rarer.
    [[nodiscard]] std::uint32_t take_trial(Host& host) noexcept;
    /// Any path but the first, or 0 if there is none. A new one if it can be made, or else one at
    /// random: in a rotation, connections that search in step would each get the same few.
    [[nodiscard]] std::uint32_t take_detour(Host& host) noexcept;
    /// What is sent by this path seems not to arrive, as when the host's MAC address has changed.
    void suspect(Host& host, std::uint32_t path) noexcept {
        if (host.route_ != nullptr) datapath_.refresh_route(host.route(path));
    }
    /// Later connections get a new route, in case this one is out of date.
    void distrust(Host& host) noexcept { index_.erase(host); }

    [[nodiscard]] bool has_retired() const noexcept { return !retired_.empty(); }
    void collect() noexcept;
    [[nodiscard]] std::size_t route_count() const noexcept { return route_count_; }

  private:
    /// Whether the host has one more route now.
    bool ask_for_path(Host& host) noexcept;
    static void put_off(Host& host, Nanos now) noexcept;
    void forget(Host& host) noexcept;

    Datapath& datapath_;
    const SendLedger& ledger_;
    Stopwatch& time_;
    HashIndex<Host, HostKeyOf> index_;
    List<Host, Host> retired_;
    std::size_t route_count_ = 0;
};

}  // namespace uct_ud
