#include "uct_ud/datapath/verbs/sizes.h"

#include <sys/resource.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "common/mapping.h"
#include "uct_ud/datapath/host/text_file.h"

namespace uct_ud::verbs {
namespace {

constexpr std::uint32_t kLine = 64;
/// The caller copies what it keeps beyond these.
constexpr std::uint32_t kUsualSpares = 256;
/// Fitting lowers no size below this.
constexpr std::uint32_t kSmallestFit = 8;
constexpr std::uint32_t kWholeShare = 64;

/// An odd number of cache lines, so that successive buffers use different cache sets.
std::uint32_t lead_for(std::uint32_t headroom) noexcept {
    std::uint32_t lead = kLine;
    while (lead + kPacketHeaderSize < headroom) lead += 2 * kLine;
    return lead;
}

/// `sizes`, with `share` of kWholeShare parts of each that `config` leaves at its default.
Sizes scaled(Sizes sizes, const Config& config, std::uint32_t share) noexcept {
    const Config defaults;
    const auto scale = [&](std::uint32_t Config::* setting, std::uint32_t& size,
                           std::uint32_t whole) {
        if (config.*setting != defaults.*setting) return;
        size = std::min(size, std::max(kSmallestFit, whole * share / kWholeShare));
    };
    // Receives get most: the caller copes without pinned buffers, but a full queue drops packets.
    const std::uint32_t receives = defaults.rx_queue_depth;
    scale(&Config::rx_queue_depth, sizes.receive_slots, receives);
    scale(&Config::tx_queue_depth, sizes.send_slots, receives / 2);
    scale(&Config::tx_buffers, sizes.send_buffers, receives / 2);
    scale(&Config::rx_spare_buffers, sizes.spare_buffers, kUsualSpares);
    return sizes;
}

std::uint64_t pinned_by_process() noexcept {
    std::uint64_t kibibytes = 0;
    for_each_line("/proc/self/status",
                  [&](const char* line) { std::sscanf(line, "VmPin: %" SCNu64, &kibibytes); });
    return kibibytes * 1024;
}

/// Privilege lifts the limit, but not inside a user namespace, so only the device can tell.
bool pins_beyond(const DevicePort& port, std::uint64_t limit) noexcept {
    const Result<Mapping> memory = Mapping::create(limit + 1, "a trial");
    MrHandle mr;
    return memory && register_region(mr, port.pd(), {memory->data(), memory->size()}, 0) == 0;
}

}  // namespace

Sizes::Sizes(const DevicePort& port, const Config& config) noexcept
    : max_depth{static_cast<std::uint32_t>(
          std::max(0, std::min(port.device.max_qp_wr, port.device.max_cqe)))},
      send_slots{std::min(std::max(config.tx_queue_depth, kMinSendSlots), max_depth)},
      receive_slots{std::min(std::max(config.rx_queue_depth, kMinReceiveSlots), max_depth)},
      send_buffers{config.tx_buffers},
      spare_buffers{config.rx_spare_buffers == Config{}.rx_spare_buffers ? kUsualSpares
                                                                         : config.rx_spare_buffers},
      pieces{static_cast<std::uint32_t>(std::clamp(port.device.max_sge, 1, int{kMaxPieces}))},
      send_stride{port.address.mtu + kLine},
      receive_lead{lead_for(config.rx_headroom)} {}

Sizes fit_sizes(const DevicePort& port, const Config& config) noexcept {
    const Sizes wanted{port, config};
    const std::uint64_t least = scaled(wanted, config, 0).locked_bytes();
    rlimit limit{};
    if (least == wanted.locked_bytes() || getrlimit(RLIMIT_MEMLOCK, &limit) != 0) return wanted;
    const std::uint64_t taken = pinned_by_process() + least;
    const std::uint64_t budget =
        least + (limit.rlim_cur - std::min(taken, limit.rlim_cur)) / (3 * port.set_size);
    if (wanted.locked_bytes() <= budget || taken - least > limit.rlim_cur ||
        pins_beyond(port, limit.rlim_cur - (taken - least))) {
        return wanted;
    }
    std::uint32_t share = kWholeShare;
    while (scaled(wanted, config, share).locked_bytes() > budget) --share;
    return scaled(wanted, config, share);
}

}  // namespace uct_ud::verbs
