// "host:port" as people type it, and the IP addresses behind it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "uct_ud/datapath/ip_address.h"
#include "uct_ud/status.h"

namespace uct_ud {

struct ScopedIp {
    IpAddress ip{};
    std::uint32_t scope = 0;  ///< The interface of a link-local address.
    bool operator==(const ScopedIp&) const = default;
};

/// Its calls may throw std::bad_alloc.
class HostPort {
  public:
    static Result<HostPort> parse(std::string_view text);

    /// As it was typed.
    [[nodiscard]] const char* text() const noexcept { return text_.c_str(); }
    [[nodiscard]] std::uint16_t port() const noexcept { return port_; }

    /// Fails at once unless the host is an IP address.
    Result<std::vector<ScopedIp>> read_numeric() const;
    /// At least one address, the preferred first. Blocks while name servers are asked.
    Result<std::vector<ScopedIp>> resolve() const { return look_up(0); }

  private:
    Result<std::vector<ScopedIp>> look_up(int flags) const;

    std::string text_;
    std::string host_;
    std::uint16_t port_ = 0;
};

}  // namespace uct_ud
