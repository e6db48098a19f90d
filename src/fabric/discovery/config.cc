#include "fabric/discovery/config.h"

#include <algorithm>

#include "uct_ud/device.h"
#include "uct_ud/iface.h"

namespace uct_ud::fabric {
namespace {

/// A rank at a breakpoint may send on its old connection before it learns that its peer has ended
/// it, and that message would be lost. So silence ends an idle one only to free a vanished peer.
constexpr std::chrono::hours kKeepalive{24};

/// Only opening tells a machine without RDMA, which gets UDP, from one with a faulty port.
Error choose_datapath_by_opening(Config& config) {
    Config trial = config;
    trial.background_progress = false;
    trial.pcap.clear();
    const Result<Iface::Ptr> iface = Iface::open(trial);
    if (!iface) return iface.error();
    config.datapath = (*iface)->capabilities().datapath;
    return {};
}

/// Opens nothing, as the name may include a UDP port that an endpoint of this process holds.
Error choose_datapath_by_name(Config& config) {
    const auto devices = list_devices(config);
    if (!devices) return devices.error();
    const auto stem = [](std::string_view name) { return name.substr(0, name.find(':')); };
    const bool is_rdma = std::ranges::any_of(*devices, [&](const DeviceInfo& device) {
        return device.datapath == DatapathKind::kVerbs && stem(device.name) == stem(config.device);
    });
    config.datapath = is_rdma ? DatapathKind::kVerbs : DatapathKind::kUdp;
    return {};
}

/// Names the device in `config`. Only one is ever offered: given several, Open MPI deals its
/// ranks out among them, whether or not they can reach each other.
Error choose_device(Config& config, bool named_by_hints) {
    if (config.datapath == DatapathKind::kAuto) {
        const Error error = config.device.empty() ? choose_datapath_by_opening(config)
                                                  : choose_datapath_by_name(config);
        if (error) return error;
    }
    // UCTUD_DEVICE may take forms that the list does not have; opening the endpoint checks it.
    if (!config.device.empty() && !named_by_hints) return {};
    const auto devices = list_devices(config);
    if (!devices) return devices.error();
    for (const DeviceInfo& device : *devices) {
        if (!device.usable || (named_by_hints && device.name != config.device)) continue;
        if (config.datapath != DatapathKind::kAuto && config.datapath != device.datapath) continue;
        config.datapath = device.datapath;
        config.device = device.name;
        return {};
    }
    return {Status::kNoDevice, "no usable device '%s' on datapath %s: ud_info lists the devices",
            config.device.c_str(), to_string(config.datapath)};
}

}  // namespace

Result<Config> make_config(const fi_info* info) {
    Config config;
    config.keepalive = kKeepalive;
    if (const Error error = config.read_environment()) return error;
    // A program may wait for a message behind any number of unmatched ones.
    config.max_offers = UINT32_MAX;
    if (info == nullptr) return config;
    if (info->fabric_attr != nullptr && info->fabric_attr->name != nullptr) {
        if (const Error error = config.set("datapath", info->fabric_attr->name)) return error;
    }
    if (const fi_domain_attr* domain = info->domain_attr) {
        if (domain->name != nullptr) config.device = domain->name;
        if (domain->data_progress == FI_PROGRESS_AUTO) config.background_progress = true;
    }
    return config;
}

Result<Config> find_config(const fi_info* hints) {
    const Result<Config> own = make_config(nullptr);
    if (!own) return own.error();
    Result<Config> config = make_config(hints);
    if (!config) return config;
    if (const Error error = choose_device(*config, config->device != own->device)) return error;
    return config;
}

}  // namespace uct_ud::fabric
