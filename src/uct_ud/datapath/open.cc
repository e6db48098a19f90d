// Choosing between the datapaths.
#include <algorithm>
#include <new>
#include <string>
#include <vector>

#include "uct_ud/datapath/capture/capture.h"
#include "uct_ud/datapath/datapath.h"
#include "uct_ud/datapath/udp/udp_datapath.h"
#include "uct_ud/datapath/verbs/discovery.h"
#include "uct_ud/datapath/verbs/verbs_datapath.h"
#include "uct_ud/device.h"

namespace uct_ud {
namespace {

using Opened = Result<std::unique_ptr<Datapath>>;

std::vector<DeviceInfo> all_verbs_devices(Config config) {
    config.device.clear();
    return list_verbs_devices(config);
}

std::string_view without_port(std::string_view name) { return name.substr(0, name.find(':')); }

Opened open_first_device(const Config& config, const Log& log) {
    Opened verbs = open_verbs_datapath(config, log);
    if (verbs.status() != Status::kNoDevice) return verbs;
    return open_udp_datapath(config, log);
}

Opened open_named_device(const Config& config, const Log& log) {
    std::string rdma_names;
    for (const DeviceInfo& device : all_verbs_devices(config)) {
        if (without_port(device.name) == without_port(config.device)) {
            return open_verbs_datapath(config, log);
        }
        rdma_names.append(rdma_names.empty() ? "" : ", ").append(device.name);
    }
    Opened udp = open_udp_datapath(config, log);
    if (udp.status() != Status::kNoDevice) return udp;
    return Error{Status::kNoDevice, "%s; RDMA ports here: %s", udp.error().message(),
                 rdma_names.empty() ? "none" : rdma_names.c_str()};
}

Opened open_device(const Config& config, const Log& log) {
    if (config.datapath == DatapathKind::kVerbs) return open_verbs_datapath(config, log);
    if (config.datapath == DatapathKind::kUdp) return open_udp_datapath(config, log);
    return config.device.empty() ? open_first_device(config, log) : open_named_device(config, log);
}

}  // namespace

Result<std::unique_ptr<Datapath>> open_datapath(const Config& config, const Log& log) {
    Opened device = open_device(config, log);
    if (!device || config.pcap.empty()) return device;
    return capture_packets(*std::move(device), config.pcap, log);
}

Result<std::vector<DeviceInfo>> list_devices(const Config& config) noexcept try {
    if (const Error error = config.validate()) return error;
    std::vector<DeviceInfo> devices = all_verbs_devices(config);
    const auto udp = list_udp_devices(config);
    if (!udp) return udp.error();
    // Both lists have their usable devices first.
    devices.insert(std::ranges::partition_point(devices, &DeviceInfo::usable), udp->begin(),
                   udp->end());
    return devices;
} catch (const std::bad_alloc&) {
    return Error{Status::kNoMemory, "out of memory while listing devices"};
}

}  // namespace uct_ud
