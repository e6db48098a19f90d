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
    [[nodiscard]] std::span<const Refusal> refusals() const noexcept {
        return {refusals_.data(), refusals_.size()};
    }

  private:
    boost::container::static_vector<Refusal, 64> refusals_;
    std::size_t count_ = 0;
};

}  // namespace uct_ud::udp
