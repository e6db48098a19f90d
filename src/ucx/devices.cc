#include "ucx/devices.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "ucx/libuct.h"
#include "ucx/selection.h"

namespace uct_ud::ucx {
namespace {

using Cards = std::vector<DeviceInfo>;

// UCX 1.22 takes 16 memory domains of a component, and UCP's wire-up message lists every device.
constexpr std::size_t kMostPorts = 14;
constexpr std::size_t kMostCardsWithRdma = 24;
constexpr std::size_t kMostCards = 48;

bool is_named(const DeviceInfo& info) { return ucx_setting_names("NET_DEVICES", info.card); }
bool is_loopback(const DeviceInfo& info) { return info.card == "lo"; }

// One entry for each, with those first that must survive a limit on their number.
Cards list_cards(const Cards& all, const Config& config) {
    Cards cards;
    for (const DeviceInfo& info : all) {
        if (!info.usable || info.datapath != config.datapath) continue;
        const bool is_link_local =
            info.name.starts_with("169.254.") || info.name.starts_with("[fe80:");
        if ((config.device.empty() ? !is_link_local || is_named(info) : info.chosen) &&
            std::ranges::count(cards, info.card, &DeviceInfo::card) == 0) {
            cards.insert(is_named(info) ? std::ranges::find_if_not(cards, is_named) : cards.end(),
                         info);
        }
    }
    return cards;
}

// The last PCI address on the card's path in sysfs is its own.
ucs_sys_device_t place_of(const Cards& cards) {
    ucs_sys_device_t place = UCS_SYS_DEVICE_ID_UNKNOWN;
    if (cards.size() != 1) return place;
    const DeviceInfo& info = cards.front();
    const std::string folder = info.datapath == DatapathKind::kUdp ? "net/" : "infiniband/";
    std::error_code missing;
    auto path = std::filesystem::canonical(
        "/sys/class/" + folder + info.card.substr(0, info.card.find(':')) + "/device", missing);
    while (path.has_relative_path() &&
           libuct().find_pci(path.filename().c_str(), &place) != UCS_OK) {
        path = path.parent_path();
    }
    return place;
}

// Only equally fast cards carry a message together.
std::uint64_t speed_of(const Cards& cards, const Config& config) {
    std::uint64_t fastest = 0;
    for (const DeviceInfo& info : cards) fastest = std::max(fastest, info.bits_per_second);
    const std::uint32_t usual = config.device.empty() ? 2 : UINT32_MAX;
    const auto equals = std::ranges::count(cards, fastest, &DeviceInfo::bits_per_second);
    return fastest *
           std::min(static_cast<std::uint32_t>(equals), config.rails != 0 ? config.rails : usual);
}

Device make_device(const std::string& name, const Config& config, const Cards& cards, bool spans) {
    struct stat name_space{};
    stat("/proc/thread-self/ns/net", &name_space);
    const DeviceAddress address{libuct().system_id() ^ name_space.st_ino,
                                static_cast<std::uint32_t>(std::hash<std::string>{}(name)),
                                !config.device.empty() && std::ranges::all_of(cards, is_loopback)};
    return {name, config, speed_of(cards, config), address, place_of(cards), spans};
}

// UCP drops what UCX_NET_DEVICES does not list, so under that it takes the name of its first card.
std::vector<Device> span(Cards cards, Config config) {
    const std::string name = to_string(config.datapath);
    const bool is_lone =
        cards.size() == 1 && (config.datapath == DatapathKind::kVerbs || !config.device.empty());
    const bool is_listed = ucx_setting_names("NET_DEVICES", name);
    const auto is_barred = [](const DeviceInfo& info) { return !ucx_allows_device(info.card); };
    const bool is_limited =
        !is_listed && (std::erase_if(cards, is_barred) > 0 || !ucx_allows_device(name));
    if (cards.empty()) return {};
    std::erase_if(cards, [](const DeviceInfo& info) { return !info.chosen && !is_named(info); });
    if (is_listed || !(is_limited || is_lone)) return {make_device(name, config, cards, true)};
    if (cards.empty()) return {};
    if (config.device.empty()) {
        for (const DeviceInfo& info : cards) config.device += info.card + ',';
        config.device.pop_back();
    }
    return {make_device(cards.front().card, config, cards, true)};
}

}  // namespace

Result<DevicesByDomain> find_devices() {
    Config config;
    config.keepalive = config.idle_timeout = kIdleHorizon;
    if (const Error error = config.read_environment()) return error;
    config.max_offers = UINT32_MAX;  // A put may have to wait, and later messages must not.
    config.thread_mode = ThreadMode::kSingle;  // The async lock serialises the calls.
    const auto all = list_devices(config);
    if (!all) return all.error();

    DevicesByDomain domains;
    for (const DatapathKind datapath : {DatapathKind::kVerbs, DatapathKind::kUdp}) {
        if (config.datapath != DatapathKind::kAuto && config.datapath != datapath) continue;
        const bool is_udp = datapath == DatapathKind::kUdp;
        Config own = config;
        own.datapath = datapath;
        const Cards cards = list_cards(*all, own);
        const std::size_t room = !is_udp           ? kMostPorts
                                 : domains.empty() ? kMostCards
                                                   : kMostCardsWithRdma - domains.size();
        std::vector<Device> devices = span(cards, own);
        const std::string taken = devices.empty() ? "" : devices.front().name;
        for (std::size_t i = 0; i < cards.size(); ++i) {
            if (cards[i].card == taken || (i >= room && !is_loopback(cards[i]))) continue;
            // On UDP, UCTUD_DEVICE may name an address and ports too.
            if (!is_udp || config.device.empty()) own.device = cards[i].card;
            devices.push_back(make_device(cards[i].card, own, {cards[i]}, false));
        }
        // Sockets need no registration, so they share one domain.
        if (is_udp && !devices.empty()) domains.push_back(std::exchange(devices, {}));
        for (const Device& device : devices) domains.push_back({device});
    }
    if (!domains.empty() || config.device.empty()) return domains;
    return Error{Status::kNoDevice,
                 "UCTUD_DEVICE is \"%s\", which is no usable device: ud_info lists them",
                 config.device.c_str()};
}

}  // namespace uct_ud::ucx
