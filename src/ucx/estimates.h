// The figures by which UCP chooses among transports and protocols.
#pragma once

#include <uct/api/uct.h>

#include <algorithm>

#include "uct_ud/iface.h"
#include "ucx/libuct.h"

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

/// The same for one kind of send. A packed one also calls back. Without that, UCP finds copying no
/// slower than zero-copy in a stream, as the receiver copies too, and it breaks the tie by copying.
inline ucs_status_t estimate_operation(uct_iface_h iface, abi::PerformanceQuery* query) noexcept {
    using Query = abi::PerformanceQuery;
    constexpr double kSecondsPerCallback = 3e-9;
    const auto asks = [query](std::uint64_t field, int operation) {
        const std::uint64_t fields = Query::kOperation | field;
        return (query->field_mask & fields) == fields && query->operation == operation;
    };
    const ucs_status_t status = libuct().estimate(iface, query);
    if (asks(Query::kSendOverhead, Query::kPackedSend)) query->send_overhead += kSecondsPerCallback;
    // Other releases of UCP favour a rendezvous by this much themselves. Without it, eager
    // fragments win at every size, and they use only one card.
    if (libuct().release->minor == 18 && asks(Query::kBandwidth, Query::kGet)) {
        constexpr double kRendezvousBias = 1.01;
        query->bandwidth.dedicated *= kRendezvousBias;
        query->bandwidth.shared *= kRendezvousBias;
    }
    return status;
}

}  // namespace uct_ud::ucx
