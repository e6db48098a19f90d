#include "ucx/device_address.h"

#include <sys/stat.h>
#include <ucs/sys/uid.h>

#include <algorithm>
#include <bit>

namespace uct_ud::ucx {

bool share_prefix(const Ip& a, const Ip& b, unsigned bits) noexcept {
    const auto [ours, theirs] = std::ranges::mismatch(a, b);
    if (ours == a.end()) return true;
    const auto difference = static_cast<std::uint8_t>(*ours ^ *theirs);
    return 8 * (ours - a.begin()) + std::countl_zero(difference) >= bits;
}

std::array<std::uint8_t, 8> this_host() {
    struct stat name_space{};
    stat("/proc/thread-self/ns/net", &name_space);
    return std::bit_cast<std::array<std::uint8_t, 8>>(ucs_get_system_id() ^
                                                      std::uint64_t{name_space.st_ino});
}

const char* obstacle_between(const DeviceAddress& from, const DeviceAddress& to) noexcept {
    const auto either_is = [&](DeviceAddress::Scope scope) {
        return from.scope == scope || to.scope == scope;
    };
    if (either_is(DeviceAddress::kFabric)) return nullptr;
    if (from.host == to.host) {
        return from.ip == to.ip || !either_is(DeviceAddress::kHost) ? nullptr
                                                                    : "only one is on loopback";
    }
    if (either_is(DeviceAddress::kHost)) return "loopback does not reach another host";
    if (from.ip == to.ip) return "both hosts have this IP address, so it is private to each";
    if (either_is(DeviceAddress::kSubnet) &&
        !share_prefix(from.ip, to.ip, std::max(from.prefix_bits, to.prefix_bits))) {
        return "they are on different subnets: if there is a route, name both in UCX_NET_DEVICES";
    }
    return nullptr;
}

}  // namespace uct_ud::ucx
