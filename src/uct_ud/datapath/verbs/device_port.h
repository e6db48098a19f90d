// One port of an RDMA device, and the source address that we use on it.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "uct_ud/config.h"
#include "uct_ud/datapath/device_address.h"
#include "uct_ud/datapath/ip_address.h"
#include "uct_ud/datapath/verbs/context.h"

namespace uct_ud::verbs {

using Gid = std::array<std::uint8_t, 16>;

[[nodiscard]] std::array<char, 46> gid_text(const Gid& gid) noexcept;

/// Where the port's tables hold our GID and P_Key. Entries move, so the values identify them.
struct TableSlots {
    std::uint8_t gid = 0;
    std::uint16_t pkey = 0;

    bool operator==(const TableSlots&) const = default;
};

struct DevicePort {
    std::string name;  ///< "mlx5_0:1"
    std::shared_ptr<Context> shared;
    std::uint8_t number = 1;
    ibv_device_attr device{};
    ibv_port_attr attributes{};

    /// Set by choose_address(), all but the QP number and the Q_Key.
    DeviceAddress address;
    TableSlots slots;
    const char* why_this_gid = "";
    std::uint8_t service_level = 0;
    std::uint8_t traffic_class = 0;
    std::size_t set_size = 1;  ///< How many ports serve its interface, and share the locked memory.

    [[nodiscard]] ibv_context* context() const noexcept { return shared->handle.get(); }
    [[nodiscard]] ibv_pd* pd() const noexcept { return shared->pd.get(); }
    [[nodiscard]] bool is_efa() const noexcept;
    [[nodiscard]] bool is_roce() const noexcept;
    [[nodiscard]] bool is_soft_roce() const noexcept;
    /// Whether a queue pair works again after it has been reset with unfinished requests.
    [[nodiscard]] bool survives_reset() const noexcept;
    /// 0 if the port reports a width or a speed that is unknown here.
    [[nodiscard]] std::uint64_t bits_per_second() const noexcept;
    /// How many paths of the fabric an address handle can choose among: from 1 to kMaxPaths.
    [[nodiscard]] std::uint32_t count_paths(const DeviceAddress& peer) const noexcept;
    /// Requires index < count_paths(peer).
    [[nodiscard]] ibv_ah_attr path_to(const DeviceAddress& peer,
                                      std::uint32_t index = 0) const noexcept;
};

/// Requires an active port with a PD. May throw std::bad_alloc.
Error choose_address(DevicePort& port, const Config& config);

struct AddressCheck {
    enum class Verdict : std::uint8_t {
        kPresent,
        kAbsent,  ///< For now: the GID or the P_Key is not in its table, or cannot be read.
        kNewLid,
    };
    Verdict verdict = Verdict::kAbsent;
    TableSlots slots;
};

/// Looks for DevicePort::address in the tables as they are now.
[[nodiscard]] AddressCheck check_address(const DevicePort& port) noexcept;

}  // namespace uct_ud::verbs
