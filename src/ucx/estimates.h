// The figures by which UCP chooses among transports and protocols.
#pragma once

#include <uct/api/uct.h>

#include <algorithm>

#include "uct_ud/iface.h"

namespace uct_ud::ucx {

/// The constants are explained, with the commands that measured them, in docs/ucx.md.
inline void estimate_performance(const Capabilities& iface, std::uint64_t link_bits_per_second,
                                 uct_iface_attr_t& attributes) noexcept {
    constexpr double kVerbsSecondsPerSend = 100e-9;
    constexpr double kUdpSecondsPerSend = 2e-6;
    constexpr double kAdapterLatency = 1e-6;
    constexpr double kKernelLatency = 4e-6;
    constexpr double kLinkHeaderBytes = 66;

    const bool udp = iface.datapath == DatapathKind::kUdp;
    const auto payload = static_cast<double>(iface.max_message);
    attributes.overhead = udp ? kUdpSecondsPerSend : kVerbsSecondsPerSend;
    attributes.latency = {.c = udp ? kKernelLatency : kAdapterLatency, .m = 0};

    const double cpu_rate = payload / attributes.overhead;
    const double link_rate = static_cast<double>(link_bits_per_second) / 8 * payload /
                             (static_cast<double>(iface.mtu) + kLinkHeaderBytes);
    // The processes of a host share its link, and each has its own CPU.
    if (link_rate > 0 && link_rate < cpu_rate) {
        attributes.bandwidth = {.dedicated = 0, .shared = link_rate};
    } else {
        attributes.bandwidth = {.dedicated = cpu_rate, .shared = 0};
    }
}

}  // namespace uct_ud::ucx
