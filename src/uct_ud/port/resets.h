// Answers to packets that name no connection, or that ask for one in vain.
#pragma once

#include <vector>

#include "uct_ud/port/link_plan.h"
#include "uct_ud/port/route_table.h"
#include "uct_ud/port/transmitter.h"

namespace uct_ud {

/// A RESET waits while the send queue is full, since we may be gone when the peer asks again. A
/// peer that has asked in vain gets two: by the first path, and by one of the others. With several
/// cards it gets those by each pair in turn.
class Resets {
  public:
    Resets(Datapath& datapath, const wire::Identity& self, Transmitter& tx, RouteTable& routes,
           const Stopwatch& time, Nanos peer_timeout) noexcept
        : datapath_{datapath},
          self_{self},
          tx_{tx},
          routes_{routes},
          time_{time},
          keeping_time_{peer_timeout / 4} {}
    Resets(const Resets&) = delete;
    Resets& operator=(const Resets&) = delete;
    ~Resets() { release_hosts(); }

    /// Answers a packet that has a Hello, by `path` if its host has a route for that.
    void send(const wire::Control& to, wire::Reason reason, std::uint32_t path = 0) noexcept;
    [[nodiscard]] bool has_waiting() const noexcept { return !waiting_.empty(); }
    /// Sends those that wait, and gives up the routes that were kept for detours once that is due.
    void update(Nanos now) noexcept;
    [[nodiscard]] Nanos due() const noexcept { return kept_until_; }

  private:
    struct Reset {
        wire::Identity peer;
        Pair by;
        wire::ConnectionId peer_id;
        wire::ConnectionId named_id;
        wire::Reason reason;
        std::uint32_t path;
        bool takes_detour;  ///< In place of `path`. It is not sent if there is none.
    };

    /// Strangers get no more memory than this; the others ask again.
    static constexpr std::size_t kMostWaiting = 4096;
    static constexpr std::size_t kMostKept = 64;

    /// Empty if nothing leads back.
    [[nodiscard]] std::optional<Pair> way_back(const wire::Control& to,
                                               bool& takes_detour) noexcept;
    void post_or_queue(const Reset& reset) noexcept;
    void post(const Reset& reset) noexcept;
    void release_later(Host& host) noexcept;
    void release_hosts() noexcept;

    Datapath& datapath_;
    const wire::Identity& self_;
    Transmitter& tx_;
    RouteTable& routes_;
    const Stopwatch& time_;
    const Nanos keeping_time_;
    std::vector<Reset> waiting_;
    boost::container::static_vector<Host*, kMostKept> kept_;
    std::uint64_t turns_ = 0;
    Nanos kept_until_ = kNever;
};

}  // namespace uct_ud
