#include "survey.h"

#include <sys/resource.h>

#include <algorithm>

namespace ud_info {
namespace {

using uct_ud::DatapathKind;
using uct_ud::DeviceInfo;

std::optional<std::uint64_t> locked_limit() {
    rlimit limit{};
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return {};
    return limit.rlim_cur;
}

void try_to_open(uct_ud::Config config, Survey& survey) {
    config.pcap.clear();
    config.stats_dir.clear();
    const auto iface = uct_ud::Iface::open(config);
    if (!iface) {
        survey.open_error = iface.error().message();
        return;
    }
    const uct_ud::Capabilities& limits = (*iface)->capabilities();
    survey.opened = {.limits = limits, .device = limits.device};
}

void advise(const uct_ud::Config& config, Survey& survey) {
    const auto is_verbs = [](const DeviceInfo& device) {
        return device.datapath == DatapathKind::kVerbs;
    };
    const auto best_port = std::ranges::find_if(survey.devices, is_verbs);
    if (best_port == survey.devices.end()) {
        survey.advice.emplace_back(
            "There is no RDMA device, so only UDP works here. If this host has an adapter, install "
            "its provider (Debian: ibverbs-providers), load its driver and ib_uverbs, and give a "
            "container /dev/infiniband. Without one, `rdma link add rxe0 type rxe netdev eth0` "
            "makes a Soft-RoCE device.");
    } else if (!best_port->usable) {
        survey.advice.emplace_back(
            "No RDMA port is usable, so only UDP works here. Check the cable and `rdma link`; "
            "InfiniBand needs a subnet manager, and RoCE an IP address.");
    }
    if (survey.locked_limit && survey.locked_need > *survey.locked_limit) {
        survey.advice.emplace_back(
            "The locked-memory limit is below what one verbs interface needs. Unless the program "
            "has CAP_IPC_LOCK, raise `ulimit -l`, or unset UCTUD_TX_BUFFERS, "
            "UCTUD_RX_SPARE_BUFFERS and UCTUD_RX_QUEUE_DEPTH: their defaults shrink to fit.");
    }
    if (survey.opened && survey.opened->limits.datapath == DatapathKind::kUdp &&
        survey.opened->limits.rx_queue_depth < config.rx_queue_depth) {
        survey.advice.emplace_back(
            "The socket buffer holds fewer datagrams than UCTUD_RX_QUEUE_DEPTH asks for, which can "
            "limit UDP throughput. Raise the sysctl net.core.rmem_max.");
    }
}

}  // namespace

uct_ud::Result<Survey> take_survey(const uct_ud::Config& config) {
    const auto devices = uct_ud::list_devices(config);
    if (!devices) return devices.error();
    const auto settings = uct_ud::describe_settings(config);
    if (!settings) return settings.error();
    const auto warnings = uct_ud::find_unknown_variables();
    if (!warnings) return warnings.error();

    Survey survey{.devices = *devices,
                  .locked_limit = locked_limit(),
                  .settings = *settings,
                  .warnings = *warnings};
    for (const DeviceInfo& device : survey.devices) {
        survey.locked_need = std::max(survey.locked_need, device.locked_bytes);
    }
    try_to_open(config, survey);
    advise(config, survey);
    return survey;
}

}  // namespace ud_info
