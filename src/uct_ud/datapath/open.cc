// Choosing between the datapaths.
#include <algorithm>
#include <new>
#include <string>
#include <vector>

#include "uct_ud/config/text.h"
#include "uct_ud/datapath/capture/capture.h"
#include "uct_ud/datapath/datapath.h"
#include "uct_ud/datapath/udp/listing.h"
#include "uct_ud/datapath/udp/udp_datapath.h"
#include "uct_ud/datapath/udp/udp_domain.h"
#include "uct_ud/datapath/verbs/discovery.h"
#include "uct_ud/datapath/verbs/verbs_domain.h"
#include "uct_ud/device.h"

namespace uct_ud {
namespace {

using Opened = Result<std::unique_ptr<Datapath>>;

std::string_view without_port(std::string_view name) { return name.substr(0, name.find(':')); }

/// Calls `verbs` or `udp`, whichever opens the device that `config` means.
template <class OpenVerbs, class OpenUdp>
std::invoke_result_t<OpenUdp> open_either(const Config& config, OpenVerbs verbs, OpenUdp udp) {
    if (config.datapath == DatapathKind::kVerbs) return verbs();
    if (config.datapath == DatapathKind::kUdp) return udp();
    if (text::split_list(config.device).empty()) {
        auto opened = verbs();
        if (opened.status() != Status::kNoDevice) return opened;
        return udp();
    }
    const std::vector<std::string_view> names = text::split_list(config.device);
    std::string rdma_names;
    for (const DeviceInfo& device : list_verbs_devices(config)) {
        if (without_port(device.name) == without_port(names.front())) return verbs();
        rdma_names.append(rdma_names.empty() ? "" : ", ").append(device.name);
    }
    auto opened = udp();
    if (opened.status() != Status::kNoDevice) return opened;
    return Error{Status::kNoDevice, "%s; RDMA ports here: %s", opened.error().message(),
                 rdma_names.empty() ? "none" : rdma_names.c_str()};
}

Opened with_capture(Opened device, const Config& config, const Log& log) {
    if (!device || config.pcap.empty()) return device;
    return capture_packets(*std::move(device), config.pcap, log);
}

}  // namespace

Result<std::unique_ptr<DeviceDomain>> open_domain(const Config& config) {
    return open_either(
        config, [&] { return open_verbs_domain(config); }, [&] { return open_udp_domain(config); });
}

Opened open_datapath(DeviceDomain& domain, const Config& config, const Log& log) {
    return with_capture(domain.open_datapath(config, log), config, log);
}

Opened open_datapath(const Config& config, const Log& log) {
    const auto verbs = [&] { return open_verbs_datapath(config, log); };
    const auto udp = [&] { return open_udp_datapath(config, log); };
    return with_capture(open_either(config, verbs, udp), config, log);
}

Result<std::vector<DeviceInfo>> list_devices(const Config& config) noexcept try {
    if (const Error error = config.validate()) return error;
    std::vector<DeviceInfo> devices = list_verbs_devices(config);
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
