#include "ucx/devices.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>

#include "ucx/selection.h"

namespace uct_ud::ucx {
namespace {

constexpr unsigned kMappedPrefixBits = 96;
constexpr Ip kMappedPrefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

std::optional<Ip> parse_ip(const std::string& text) {
    Ip ip = kMappedPrefix;
    if (inet_pton(AF_INET, text.c_str(), &ip[kMappedPrefixBits / 8]) == 1) return ip;
    if (inet_pton(AF_INET6, text.c_str(), ip.data()) == 1) return ip;
    return {};
}

// An IPv4 address ends `ip`, and leaves the rest.
Ip overlay(Ip ip, const sockaddr& address) {
    if (address.sa_family == AF_INET) {
        std::memcpy(&ip[kMappedPrefixBits / 8],
                    &reinterpret_cast<const sockaddr_in&>(address).sin_addr, sizeof(in_addr));
    } else if (address.sa_family == AF_INET6) {
        std::memcpy(ip.data(), &reinterpret_cast<const sockaddr_in6&>(address).sin6_addr,
                    sizeof ip);
    }
    return ip;
}

// Finds the network interface that has the device's address.
bool locate(Device& device, const ifaddrs* entry) {
    for (; entry != nullptr; entry = entry->ifa_next) {
        if (entry->ifa_addr == nullptr || entry->ifa_netmask == nullptr ||
            overlay(kMappedPrefix, *entry->ifa_addr) != device.address.ip) {
            continue;
        }
        Ip all_ones;
        all_ones.fill(0xff);
        for (const std::uint8_t byte : overlay(all_ones, *entry->ifa_netmask)) {
            device.address.prefix_bits += static_cast<std::uint8_t>(std::popcount(byte));
        }
        const std::string_view label = entry->ifa_name;
        device.name = label.substr(0, label.find(':'));
        const bool loopback = (entry->ifa_flags & IFF_LOOPBACK) != 0;
        device.address.scope = loopback ? DeviceAddress::kHost : DeviceAddress::kSubnet;
        return (entry->ifa_flags & IFF_RUNNING) != 0;
    }
    return false;
}

// `setting` is a name, an address or a subnet, with or without ports after it.
bool is_meant_by(const std::string& setting, const Device& device, const DeviceInfo& info) {
    if (const std::size_t slash = setting.find('/'); slash != std::string::npos) {
        std::string network = setting.substr(0, slash);
        std::erase_if(network, [](char letter) { return letter == '[' || letter == ']'; });
        const auto bits = static_cast<unsigned>(std::strtoul(&setting[slash + 1], nullptr, 10));
        const unsigned before = network.find(':') == std::string::npos ? kMappedPrefixBits : 0;
        const std::optional<Ip> ip = parse_ip(network);
        return ip && info.datapath == DatapathKind::kUdp &&
               share_prefix(*ip, device.address.ip, before + bits);
    }
    const std::string ended = setting + ':';
    return ended.starts_with(device.name + ':') || ended.starts_with(info.name + ':') ||
           device.name.starts_with(ended);
}

}  // namespace

Result<std::vector<Device>> find_devices() {
    Config config;
    config.keepalive = config.idle_timeout = kIdleHorizon;
    if (const Error error = config.read_environment()) return error;
    config.max_offers = UINT32_MAX;  // A put may have to wait, and later messages must not.
    config.thread_mode = ThreadMode::kSingle;  // The async lock serialises the calls.
    const auto infos = list_devices(config);
    if (!infos) return infos.error();
    ifaddrs* first = nullptr;
    static_cast<void>(getifaddrs(&first));
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> interfaces{first, freeifaddrs};

    std::vector<Device> devices;
    bool has_default = false;
    for (const DeviceInfo& info : *infos) {
        const bool excluded =
            config.datapath != DatapathKind::kAuto && config.datapath != info.datapath;
        if (!info.usable || excluded) continue;
        Device device{info.name,
                      config,
                      info.bits_per_second,
                      {.host = this_host(), .ip = parse_ip(info.address).value_or(Ip{})}};
        if (info.datapath == DatapathKind::kUdp && !locate(device, first)) continue;
        if (std::ranges::count(devices, device.name, &Device::name) > 0) continue;
        if (!config.device.empty() && !is_meant_by(config.device, device, info)) continue;
        if (device.address.scope == DeviceAddress::kSubnet &&
            (!std::exchange(has_default, true) || ucx_setting_names("NET_DEVICES", device.name))) {
            device.address.scope = DeviceAddress::kRouted;
        }
        device.config.datapath = info.datapath;
        if (config.device.empty()) device.config.device = info.name;
        devices.push_back(std::move(device));
        if (!config.device.empty()) return devices;
    }
    if (config.device.empty()) return devices;
    return Error{Status::kNoDevice,
                 "UCTUD_DEVICE is \"%s\", which is no usable device: ud_info lists them",
                 config.device.c_str()};
}

}  // namespace uct_ud::ucx
