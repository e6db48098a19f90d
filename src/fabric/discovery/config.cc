#include "fabric/discovery/config.h"

#include <algorithm>

#include "uct_ud/device.h"
#include "uct_ud/domain.h"

namespace uct_ud::fabric {
namespace {

/// A rank at a breakpoint may send on its old connection before it learns that its peer has ended
/// it, and that message would be lost. So silence ends an idle one only to free a vanished peer.
constexpr std::chrono::hours kKeepalive{24};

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
        if (domain->name != nullptr && domain->name != kAnyDevice) config.device = domain->name;
        if (domain->data_progress == FI_PROGRESS_AUTO) config.background_progress = true;
    }
    return config;
}

Result<Config> find_config(const fi_info* hints) {
    Result<Config> config = make_config(hints);
    if (!config) return config;
    // Only opening tells a machine without RDMA, which gets UDP, from one with a faulty port.
    if (const auto trial = uct_ud::Domain::open(*config); !trial) return trial.error();
    if (config->datapath != DatapathKind::kAuto) return config;
    const auto devices = list_devices(*config);
    if (!devices) return devices.error();
    const auto first = std::ranges::find_if(*devices, &DeviceInfo::chosen);
    config->datapath = first != devices->end() ? first->datapath : DatapathKind::kUdp;
    return config;
}

}  // namespace uct_ud::fabric
