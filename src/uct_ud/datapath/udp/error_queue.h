// What ICMP has reported of the datagrams that we sent.
#pragma once

#include <boost/container/static_vector.hpp>

#include "uct_ud/datapath/datapath.h"

namespace uct_ud::udp {

/// A report also fails the socket's next call, whatever that was for.
class ErrorQueue {
  public:
    /// Reads what waits at this socket. Returns whether that held a report from the network.
    bool read(int fd, bool is_first_path) noexcept;
    /// The recent ones, by coarse_time(). The stamp in an old one would seem new once it wraps.
    [[nodiscard]] std::span<const Refusal> refusals(Nanos now) noexcept;

  private:
    static constexpr std::size_t kMostKept = 64;

    void drop_oldest() noexcept;

    boost::container::static_vector<Refusal, kMostKept> refusals_;
    boost::container::static_vector<Nanos, kMostKept> read_at_;
};

}  // namespace uct_ud::udp
