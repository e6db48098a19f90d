#include "uct_ud/datapath/udp/binding.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <span>
#include <tuple>

#include "uct_ud/config/text.h"
#include "uct_ud/datapath/device_address.h"

namespace uct_ud::udp {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
constexpr std::size_t kLongestShown = 64;

/// One name in Config::device. A part that is empty fits anything.
struct Wanted {
    std::optional<Subnet> subnet;  ///< An address is a subnet of 128 bits.
    std::string interface;
    std::uint16_t first_port = 0;
    std::uint16_t last_port = 0;
    std::string_view text;
};

std::optional<IpAddress> parse_ip(const std::string& text) noexcept {
    IpAddress ip = kIpv4Prefix;
    if (inet_pton(AF_INET, text.c_str(), &ip[kIpv4Offset]) == 1) return ip;
    if (inet_pton(AF_INET6, text.c_str(), ip.data()) == 1) return ip;
    return std::nullopt;
}

bool parse_number(std::string_view text, std::uint16_t& number) noexcept {
    const char* const end = text.data() + text.size();
    const auto [rest, error] = std::from_chars(text.data(), end, number);
    return error == std::errc{} && rest == end;
}

/// "7000" or "20000-20099".
bool parse_ports(std::string_view text, Wanted& wanted) noexcept {
    const std::size_t dash = text.find('-');
    if (!parse_number(text.substr(0, dash), wanted.first_port)) return false;
    wanted.last_port = wanted.first_port;
    return dash == kNowhere || (parse_number(text.substr(dash + 1), wanted.last_port) &&
                                wanted.first_port != 0 && wanted.first_port <= wanted.last_port);
}

/// An interface, an address with an optional "%interface", or a subnet.
bool parse_host(std::string host, Wanted& wanted) {
    const bool bracketed = host.starts_with('[');
    if (bracketed) {
        const std::size_t close = host.find(']');  // "[fd00::]/64" is "[fd00::/64]"
        if (close == kNowhere || (close + 1 < host.size() && host[close + 1] != '/')) return false;
        host.erase(close, 1).erase(0, 1);
    }
    const std::size_t end = host.find_first_of("%/");
    const std::optional<IpAddress> ip = parse_ip(host.substr(0, end));
    if (!ip) {
        wanted.interface = host;
        return !bracketed && host.find_first_of(":/") == kNowhere;
    }
    wanted.subnet = {*ip, 128};
    if (end == kNowhere) return true;
    if (host[end] == '%') {
        wanted.interface = host.substr(end + 1);
        return true;
    }
    std::uint16_t bits = 0;
    if (!parse_number(std::string_view{host}.substr(end + 1), bits)) return false;
    wanted.subnet->bits = is_ipv4(*ip) ? 96U + bits : bits;
    return wanted.subnet->bits <= 128;
}

std::optional<Wanted> parse_name(std::string_view device) {
    // The colons of an IPv6 address lie before any of these.
    const std::size_t address_end = device.find_first_of("]/");
    const bool bare_ipv6 = address_end == kNowhere && std::ranges::count(device, ':') > 1;
    const std::size_t colon =
        bare_ipv6 ? kNowhere : device.find(':', address_end == kNowhere ? 0 : address_end);
    Wanted wanted{.text = device};
    if (colon != kNowhere && !parse_ports(device.substr(colon + 1), wanted)) return std::nullopt;
    if (!parse_host(std::string{device.substr(0, colon)}, wanted)) return std::nullopt;
    return wanted;
}

/// Any of the names may have the ports.
std::optional<std::vector<Wanted>> parse_device(std::string_view device, Binding& binding) {
    std::vector<Wanted> all;
    for (const std::string_view name : text::split_list(device)) {
        const std::optional<Wanted> wanted = parse_name(name);
        if (!wanted) return std::nullopt;
        if (wanted->first_port != 0) {
            const std::pair ports{wanted->first_port, wanted->last_port};
            if (binding.first_port != 0 &&
                ports != std::pair{binding.first_port, binding.last_port})
                return std::nullopt;
            std::tie(binding.first_port, binding.last_port) = ports;
        }
        if (wanted->subnet || !wanted->interface.empty()) all.push_back(*wanted);
    }
    return all;
}

bool names_one_address(const Wanted& wanted) noexcept {
    return wanted.subnet && wanted.subnet->bits == 128;
}

bool fits(const Wanted& wanted, const LocalAddress& local) noexcept {
    if (!wanted.interface.empty() && wanted.interface != local.interface) return false;
    if (!wanted.subnet || wanted.subnet->contains(local.ip)) return true;
    // All of 127.0.0.0/8 is local, though only one address of it is listed.
    const auto in_loopback_net = [](const IpAddress& ip) { return is_ipv4(ip) && is_loopback(ip); };
    return names_one_address(wanted) && in_loopback_net(wanted.subnet->base) &&
           in_loopback_net(local.ip);
}

std::string list_names(std::span<const LocalAddress> addresses) {
    constexpr std::size_t kLongest = 200;
    std::string names;
    for (const LocalAddress& local : addresses) {
        if (names.size() > kLongest) return names + " and more";
        names.append(names.empty() ? "" : ", ").append(local.interface + " = " + local.name());
    }
    return names.empty() ? "none, so try `ip link set lo up`" : names;
}

/// The preferred address that fits.
Result<LocalAddress> find_address(const Wanted& wanted, const HostNetwork& host) {
    const LocalAddress* found = nullptr;
    for (const LocalAddress& local : host.addresses()) {
        if (!fits(wanted, local)) continue;
        if (found == nullptr || (!obstacle_of(*found).empty() && obstacle_of(local).empty())) {
            found = &local;
        }
    }
    if (found == nullptr) {
        return Error{Status::kNoDevice,
                     "no device \"%s\": set device (UCTUD_DEVICE) to one that ud_info lists. "
                     "Network interfaces with an address here: %s",
                     std::string{wanted.text.substr(0, kLongestShown)}.c_str(),
                     list_names(host.addresses()).c_str()};
    }
    LocalAddress local = *found;
    if (names_one_address(wanted)) local.ip = wanted.subnet->base;
    return local;
}

bool reaches_far(const IpAddress& ip) noexcept { return !is_loopback(ip) && !is_link_local(ip); }

void add_other_cards(Binding& binding, std::span<const Wanted> named, const HostNetwork& host) {
    for (const LocalAddress& local : host.addresses()) {
        const auto fits_it = [&](const Wanted& wanted) { return fits(wanted, local); };
        const bool is_wanted =
            named.empty() ? !is_private_bridge(local) : std::ranges::any_of(named, fits_it);
        if (is_wanted && reaches_far(local.ip) && !local.transient &&
            datagram_mtu(local, 0) >= kMinMtu &&
            std::ranges::count(binding.cards, local.ip, &LocalAddress::ip) == 0) {
            binding.cards.push_back(local);
        }
    }
}

/// As many as a DeviceAddress holds. The first of the other IP version goes first, then the first
/// of each further interface, then the rest.
void add_other_addresses(Binding& binding) {
    std::vector<const LocalAddress*> told{&binding.local};
    const auto add_those_unlike_all = [&](auto alike) {
        for (const LocalAddress& local : binding.cards) {
            if (!local.up || std::ranges::any_of(told, [&](const LocalAddress* other) {
                    return local.ip == other->ip || alike(local, *other);
                })) {
                continue;
            }
            binding.addresses.push_back(local.ip);
            if (DeviceAddress trial; set_host_addresses(trial, binding.addresses)) {
                told.push_back(&local);
            } else {
                binding.addresses.pop_back();
            }
        }
    };
    add_those_unlike_all(
        [](auto& one, auto& other) { return is_ipv4(one.ip) == is_ipv4(other.ip); });
    add_those_unlike_all([](auto& one, auto& other) {
        return is_ipv4(one.ip) == is_ipv4(other.ip) && one.interface == other.interface;
    });
    add_those_unlike_all([](auto&, auto&) { return false; });
}

// An idle interface learns of a new address only from a packet, which must therefore get in.
Admission admit(const Binding& binding, std::span<const Wanted> named, const HostNetwork& host) {
    constexpr std::size_t kMostRefused = 64;  // a socket's filter has little room
    constexpr std::uint32_t kLoopbackIndex = 1;
    Admission admission{.interfaces = {kLoopbackIndex}};
    for (const Wanted& wanted : named) {
        if (wanted.subnet) admission.subnets.push_back(*wanted.subnet);
    }
    for (const LocalAddress& local : host.addresses()) {
        const auto fits_it = [&](const Wanted& wanted) { return fits(wanted, local); };
        if (!is_loopback(local.ip) && std::ranges::none_of(named, fits_it) &&
            admission.refused.size() < kMostRefused) {
            admission.refused.push_back(local.ip);
        }
    }
    for (const LocalAddress& card : binding.cards) {
        const auto names_its_interface = [&](const Wanted& wanted) {
            return !wanted.subnet && fits(wanted, card);
        };
        if (std::ranges::none_of(named, names_its_interface)) continue;
        admission.subnets.push_back({card.ip, 128});
        admission.interfaces.push_back(card.interface_index);
    }
    return admission;
}

}  // namespace

std::uint32_t datagram_mtu(const LocalAddress& local, std::uint32_t limit) noexcept {
    const std::uint32_t headers = is_ipv4(local.ip) ? 28 : 48;
    // Full datagrams that the kernel has merged then lie aligned, and need not be moved.
    const std::uint32_t room = (std::max(local.interface_mtu, headers) - headers) & ~7U;
    return std::min(room, limit == 0 ? kMaxMtu : limit);
}

std::string obstacle_of(const LocalAddress& local) {
    const std::string& interface = local.interface;
    if (!local.up) return interface + " is down: try `ip link set " + interface + " up`";
    if (datagram_mtu(local, 0) >= kMinMtu) return {};
    return "the MTU of " + interface + " leaves under 256 bytes for a datagram: raise it";
}

Result<Binding> choose_binding(std::string_view device, const HostNetwork& host, bool needs_all) {
    const std::string shown{device.substr(0, kLongestShown)};
    Binding binding;
    const auto named = parse_device(device, binding);
    if (!named) {
        return Error{Status::kInvalidArgument,
                     "device (UCTUD_DEVICE) cannot be \"%s\": for UDP use a form such as eth0, "
                     "192.0.2.1, [::1], 10.2.0.0/16 or eth0,eth1, with an optional :PORT or "
                     ":FIRST-LAST up to 65535",
                     shown.c_str()};
    }
    std::optional<LocalAddress> chosen;
    Error missing;
    for (const Wanted& wanted : named->empty() ? std::vector<Wanted>(1) : *named) {
        const Result<LocalAddress> found = find_address(wanted, host);
        if (!found && needs_all) return found.error();
        if (!found) missing = found.error();
        if (found && (!chosen || (!chosen->has_carrier && found->has_carrier))) chosen = *found;
    }
    if (!chosen) return missing;
    if (const std::string obstacle = obstacle_of(*chosen); !obstacle.empty()) {
        return Error{Status::kNoDevice, "cannot use %s, because %s", chosen->name().c_str(),
                     obstacle.c_str()};
    }
    binding.local = *chosen;
    binding.cards = {*chosen};
    binding.addresses = {chosen->ip};
    binding.names = static_cast<std::uint32_t>(named->size());
    if (named->empty() || reaches_far(chosen->ip)) add_other_cards(binding, *named, host);
    if (!is_loopback(chosen->ip)) add_other_addresses(binding);
    // Another interface may want the same port on another address.
    const bool is_fixed = named->size() == 1 && binding.cards.size() == 1 &&
                          (names_one_address(named->front()) || binding.first_port != 0);
    binding.is_wildcard = named->empty() || (reaches_far(chosen->ip) && !is_fixed);
    if (binding.is_wildcard && !named->empty()) binding.admission = admit(binding, *named, host);
    return binding;
}

}  // namespace uct_ud::udp
