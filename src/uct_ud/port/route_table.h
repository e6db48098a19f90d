// One route (address handle) for each host, shared by its endpoints.
#pragma once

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
        bool operator==(const type&) const = default;
        [[nodiscard]] std::size_t hash() const noexcept { return wire::fingerprint(address); }
    };
    type operator()(const Host& host) const noexcept;
};

class Host : public HashLink<HostKeyOf>, public ListLink<Host> {
  public:
    /// Null until RouteTable::resolve() has succeeded.
    [[nodiscard]] Route* route() const noexcept { return route_; }
    /// Why there is no route.
    [[nodiscard]] const char* failure() const noexcept {
        return failure_ ? failure_->message() : "check its address and the network";
    }

  private:
    friend class RouteTable;
    friend struct HostKeyOf;

    DeviceAddress address_;  ///< Of the first peer there.
    Route* route_ = nullptr;
    std::size_t users_ = 0;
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
    [[nodiscard]] Host* acquire(const DeviceAddress& peer) noexcept;
    /// The route is destroyed by a later collect(), once the device is done with it.
    void release(Host& host) noexcept;

    /// Whether the host has a route now. If not, ask again later: one may be in the making, and
    /// failed attempts are spaced out.
    [[nodiscard]] bool resolve(Host& host) noexcept;
    /// What is sent to the host seems not to arrive, as when its MAC address has changed.
    void suspect(Host& host) noexcept {
        if (host.route_ != nullptr) datapath_.refresh_route(host.route_);
    }
    /// Later connections get a new route, in case this one is out of date.
    void distrust(Host& host) noexcept { index_.erase(host); }

    [[nodiscard]] bool has_retired() const noexcept { return !retired_.empty(); }
    void collect() noexcept;
    [[nodiscard]] std::size_t route_count() const noexcept { return route_count_; }

  private:
    void forget(Host& host) noexcept;

    Datapath& datapath_;
    const SendLedger& ledger_;
    Stopwatch& time_;
    HashIndex<Host, HostKeyOf> index_;
    List<Host, Host> retired_;
    std::size_t route_count_ = 0;
};

}  // namespace uct_ud
