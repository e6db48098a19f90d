// A packed address has 24 bytes: `host`, then `qkey`, `lid` and `pkey`, each low byte first. They
// hold one entry after another, up to a zero byte or their end:
//   IPv4           its 4 bytes, of which the first is neither 0 nor 255
//   sparse IPv6    255, a mask of its 16-bit groups that are not zero, and those groups
//   whole IPv6     its 16 bytes; only one fits, and `flags` has its position
#include <algorithm>

#include "uct_ud/datapath/device_address.h"

namespace uct_ud {
namespace {

constexpr std::size_t kRoom = 24;
constexpr std::uint8_t kSparse = 0xff;
constexpr std::uint8_t kPacked = 2;
/// The bits of `flags` from here count the entries up to the whole IPv6 address; 0 is none.
constexpr unsigned kWholeShift = 2;

/// Room for one more entry after the end spares each step a check.
using Bytes = std::array<std::uint8_t, kRoom + 18>;

/// Returns the end of what it wrote.
std::uint8_t* write_sparse(const IpAddress& ip, std::uint8_t* out) noexcept {
    *out++ = kSparse;
    std::uint8_t& mask = *out++ = 0;
    for (std::size_t group = 0; group < 8; ++group) {
        if ((ip[2 * group] | ip[2 * group + 1]) == 0) continue;
        mask |= static_cast<std::uint8_t>(1U << group);
        out = std::copy_n(&ip[2 * group], 2, out);
    }
    return out;
}

const std::uint8_t* read_sparse(const std::uint8_t* in, IpAddress& ip) noexcept {
    const unsigned mask = in[1];
    in += 2;
    for (std::size_t group = 0; group < 8; ++group) {
        if ((mask >> group & 1U) == 0) continue;
        std::copy_n(in, 2, &ip[2 * group]);
        in += 2;
    }
    return in;
}

}  // namespace

AddressList host_addresses_of(const DeviceAddress& address) noexcept {
    if (address.link != LinkKind::kUdp || (address.flags & kPacked) == 0) return {address.host};
    Bytes bytes{};
    std::ranges::copy(address.host, bytes.begin());
    std::uint64_t tail =
        address.qkey | std::uint64_t{address.lid} << 32U | std::uint64_t{address.pkey} << 48U;
    for (std::size_t i = address.host.size(); i < kRoom; ++i, tail >>= 8U) {
        bytes[i] = static_cast<std::uint8_t>(tail);
    }
    AddressList hosts;
    const std::uint8_t* in = bytes.data();
    do {
        IpAddress& ip = hosts.emplace_back();
        if (hosts.size() == address.flags >> kWholeShift) {
            std::copy_n(in, ip.size(), ip.begin());
            in += ip.size();
        } else if (*in == kSparse) {
            in = read_sparse(in, ip);
        } else {
            ip = from_ipv4(in);
            in += 4;
        }
    } while (in < &bytes[kRoom] && *in != 0 && hosts.size() < AddressList::capacity());
    return hosts;
}

bool set_host_addresses(DeviceAddress& address, std::span<const IpAddress> hosts) noexcept {
    if (hosts.size() == 1) {
        address.host = hosts.front();
        return true;
    }
    Bytes bytes{};
    std::uint8_t* out = bytes.data();
    std::size_t whole = 0;
    for (std::size_t i = 0; i < hosts.size(); ++i) {
        const IpAddress& ip = hosts[i];
        if (!is_unicast(ip)) return false;
        if (is_ipv4(ip)) {
            out = std::copy_n(&ip[kIpv4Offset], 4, out);
        } else if (std::uint8_t* const end = write_sparse(ip, out); end - out <= 16 || ip[0] == 0) {
            out = end;
        } else {
            out = std::ranges::copy(ip, out).out;
            std::fill(out, end, 0);
            whole = i + 1;
        }
        if (out > &bytes[kRoom]) return false;
    }
    std::uint64_t tail = 0;
    for (std::size_t i = kRoom; i-- > address.host.size();) tail = tail << 8U | bytes[i];
    std::copy_n(bytes.begin(), address.host.size(), address.host.begin());
    address.qkey = static_cast<std::uint32_t>(tail);
    address.lid = static_cast<std::uint16_t>(tail >> 32U);
    address.pkey = static_cast<std::uint16_t>(tail >> 48U);
    address.flags = static_cast<std::uint8_t>(kPacked | whole << kWholeShift);
    return true;
}

}  // namespace uct_ud
