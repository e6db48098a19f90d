// The one UDP socket on which an interface asks listeners. No call blocks.
#pragma once

#include <optional>

#include "common/file_descriptor.h"
#include "uct_ud/rendezvous/host_port.h"
#include "uct_ud/wire/query.h"

namespace uct_ud {

class QuerySocket {
  public:
    /// A referral, or the network's word that a query cannot arrive.
    struct News {
        std::uint64_t token = 0;
        int refusal = 0;  ///< An errno, or 0 for a referral.
        IpAddress host;   ///< Where the query went.
        wire::ListenerPacket packet;
    };

    static Result<QuerySocket> open() noexcept;

    /// Returns an errno if this host has no way to `host`, and else 0, also if the query is lost.
    [[nodiscard]] int ask(const ScopedIp& host, std::uint16_t port, std::uint64_t token) noexcept;
    /// Empty if nothing waits. Anything but a referral or a refusal has token 0.
    [[nodiscard]] std::optional<News> receive() noexcept;

  private:
    FileDescriptor fd_;
    int family_ = 0;
};

}  // namespace uct_ud
