// The settings of an interface. The defaults need no tuning.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "uct_ud/status.h"

namespace uct_ud {

enum class DatapathKind : std::uint8_t {
    kAuto,  ///< Verbs if an RDMA port is active, otherwise UDP.
    kVerbs,
    kUdp,
};

/// "auto", "verbs" or "udp".
[[nodiscard]] UCTUD_EXPORT const char* to_string(DatapathKind kind) noexcept;

enum class ThreadMode : std::uint8_t {
    kSingle,  ///< One thread at a time calls the interface and its objects.
    kSafe,    ///< Any thread may call at any time.
};

/// For a time that may be "auto".
inline constexpr std::chrono::nanoseconds kAutoTime{-1};

inline constexpr std::uint32_t kAutoTrafficClass = UINT32_MAX;

/// Each field is also a setting of the same name, and a variable: UCTUD_ and the name in capitals.
struct Config {
    DatapathKind datapath = DatapathKind::kAuto;
    /// Verbs: "mlx5_0" or "mlx5_0:1". UDP: "eth0", "192.0.2.1", "[::1]" or "10.2.0.0/16", each with
    /// an optional ":PORT" or ":FIRST-LAST". Commas part several. Empty lets the library choose.
    std::string device;
    /// Upper limit on a datagram, our header included, from 256. 0 takes the device's.
    std::uint32_t mtu = 0;

    /// An endpoint fails when its peer owes an answer for this long.
    std::chrono::nanoseconds peer_timeout = std::chrono::seconds{30};
    /// Check the peer of any endpoint that has been idle for this long. Auto is peer_timeout,
    /// and 0 is off.
    std::chrono::nanoseconds keepalive = kAutoTime;
    /// The same for endpoints that the library owns, if sooner, so that vanished clients are freed.
    std::chrono::nanoseconds idle_timeout = std::chrono::seconds{60};
    /// The longest that Iface::close() waits for its peers to take data, and then to confirm the
    /// close. Auto waits while they take data, and gives each up after peer_timeout without any.
    std::chrono::nanoseconds linger = kAutoTime;

    ThreadMode thread_mode = ThreadMode::kSingle;
    /// A thread answers peers, receives and resends while the application does not call progress().
    bool background_progress = true;

    /// Pinned send buffers of one MTU each, shared by all endpoints.
    std::uint32_t tx_buffers = 2048;
    /// Packets that are kept, or that arrived early. Each endpoint may add 1/128 of this.
    std::uint32_t rx_spare_buffers = 2048;
    /// Queue lengths, lowered to what the device allows.
    std::uint32_t tx_queue_depth = 512;
    std::uint32_t rx_queue_depth = 1024;
    /// Packets in flight to one peer, up to 1024.
    std::uint32_t max_window = 1024;
    /// Endpoints of all kinds, up to 2^20.
    std::uint32_t max_endpoints = 1U << 20U;
    /// Incoming connections whose handshake is unfinished.
    std::uint32_t max_half_open = 1024;
    /// Offers that await a decision. Each endpoint may add 1/4096 of this, and its queued packets.
    std::uint32_t max_offers = 65536;

    /// Verbs: the source GID; -1 picks the most routable.
    std::int32_t gid_index = -1;
    /// Verbs: the InfiniBand partition; 0 picks one, preferring full membership.
    std::uint32_t pkey = 0;
    std::uint32_t service_level = 0;
    /// The traffic class of verbs, or the IP TOS byte of UDP. Auto is the port's on RoCE v2,
    /// otherwise 0. On RoCE and UDP its two ECN bits are cleared.
    std::uint32_t traffic_class = kAutoTrafficClass;
    /// Verbs: inline bytes to ask for; the device may grant fewer, or more than the default.
    std::uint32_t max_inline = 64;
    /// Verbs: signal every send and assume no completion order. Always so on EFA.
    bool signal_all = false;
    /// UDP: use segmentation and receive offload where the kernel has them.
    bool udp_offload = true;

    /// Write every packet to this capture file. "%p" becomes the process id. Empty is off.
    std::string pcap;

    /// Bytes before the data of each kept message that its keeper may write, up to 1024.
    std::uint32_t rx_headroom = 0;
    /// Heap, in bytes, for unacknowledged packets beyond tx_buffers. Each endpoint may add 16 MTUs.
    std::uint32_t tx_overflow = 64U << 20U;
    /// How many equally fast cards carry one large message, up to 6. 0 is two, or as many as
    /// `device` names.
    std::uint32_t rails = 0;
    /// At its close, the interface writes what ud_stat shows to a new file in this directory, which
    /// is made if need be. Empty is off.
    std::string stats_dir;

    /// Sets one field from text, such as set("peer_timeout", "2s"). Letter case and spaces are
    /// forgiven. On an error nothing changes.
    UCTUD_EXPORT Error set(std::string_view name, std::string_view value) noexcept;
    /// Applies the UCTUD_* variables. They have no effect unless this is called.
    UCTUD_EXPORT Error read_environment() noexcept;
    /// Checks ranges. Iface::open() does so too.
    UCTUD_EXPORT Error validate() const noexcept;
};

struct SettingInfo {
    std::string name;      ///< "peer_timeout"
    std::string variable;  ///< "UCTUD_PEER_TIMEOUT"
    std::string value;     ///< In a form that Config::set() accepts.
    std::string default_value;
    std::string meaning;
};

UCTUD_EXPORT Result<std::vector<SettingInfo>> describe_settings(const Config& config) noexcept;

/// One sentence for each UCTUD_* variable that is no setting, with the nearest that is.
UCTUD_EXPORT Result<std::vector<std::string>> find_unknown_variables() noexcept;

}  // namespace uct_ud
