// Finding an endpoint's address from a host and port. The library's address names one opening of an
// interface, on any datapath, so only the endpoint itself can tell it.
#pragma once

#include <array>
#include <chrono>

#include "fabric/base/descriptor.h"
#include "fabric/naming/name.h"

namespace uct_ud::fabric {

/// One UDP datagram. A query has no name, and comes back with it, so that no answer is longer than
/// its query or draws another.
struct DirectoryEntry {
    std::array<char, 8> magic{'u', 'c', 't', 'u', 'd', '-', 'f', 'i'};
    /// The asker's own, to recognise the answer by.
    std::uint64_t index = 0;
    std::uint64_t token = 0;
    Name name{};
};

/// Tells one endpoint's address to whoever asks.
class Directory {
  public:
    /// 0 or a negative errno.
    [[nodiscard]] int open(const Location& location, const Address& address) noexcept;
    /// Negative unless it is open.
    [[nodiscard]] int fd() const noexcept { return socket_.get(); }
    /// The host and port that it has.
    [[nodiscard]] Name location() const noexcept;
    /// Answers one query, if one waits. Needs no lock.
    void serve() const noexcept;

  private:
    OwnedFd socket_;
    Name name_{};
};

/// Asks directories.
class DirectoryClient {
  public:
    /// 0, also if the query may have been lost, or a negative errno.
    [[nodiscard]] int ask(const Location& location, const DirectoryEntry& query) noexcept;
    /// The next answer, if one comes in time.
    [[nodiscard]] std::optional<DirectoryEntry> answer(std::chrono::milliseconds wait) noexcept;

  private:
    OwnedFd ipv4_;
    OwnedFd ipv6_;
};

}  // namespace uct_ud::fabric
