// Every field of Config, as a setting.
#include <array>
#include <chrono>
#include <type_traits>

#include "common/clock.h"
#include "uct_ud/config/settings.h"

namespace uct_ud {
namespace {

using Kind = Setting::Kind;

constexpr std::int64_t kMebi = 1 << 20;
constexpr Nanos kDay = kSecond * 3600 * 24;
constexpr std::array<std::string_view, 3> kDatapaths{"auto", "verbs", "udp"};
constexpr std::array<std::string_view, 2> kThreadModes{"single", "safe"};

template <auto Field>
constexpr Setting number(std::string_view name, std::int64_t least, std::int64_t most,
                         std::string_view meaning) {
    using Type = std::remove_reference_t<decltype(std::declval<Config&>().*Field)>;
    Setting setting{.name = name, .meaning = meaning, .least = least, .most = most};
    setting.put = [](Config& config, std::int64_t value) {
        config.*Field = static_cast<Type>(value);
    };
    if constexpr (std::is_same_v<Type, std::chrono::nanoseconds>) {
        setting.kind = Kind::kDuration;
        setting.get = [](const Config& config) -> std::int64_t { return (config.*Field).count(); };
    } else {
        setting.get = [](const Config& config) { return static_cast<std::int64_t>(config.*Field); };
    }
    return setting;
}

constexpr Setting or_auto(Setting setting) {
    setting.has_auto = true;
    return setting;
}

template <auto Field>
constexpr Setting on_off(std::string_view name, std::string_view meaning) {
    Setting setting = number<Field>(name, 0, 1, meaning);
    setting.kind = Kind::kSwitch;
    return setting;
}

template <auto Field>
constexpr Setting choice(std::string_view name, std::span<const std::string_view> choices,
                         std::string_view meaning) {
    Setting setting = number<Field>(name, 0, std::ssize(choices) - 1, meaning);
    setting.kind = Kind::kChoice;
    setting.choices = choices;
    return setting;
}

constexpr Setting text(std::string Config::* field, std::string_view name,
                       std::string_view meaning) {
    return {.name = name, .meaning = meaning, .kind = Kind::kText, .text = field};
}

constexpr std::array kSettings{
    choice<&Config::datapath>(
        "datapath", kDatapaths,
        "How packets travel. Auto is verbs if an RDMA port is active, otherwise UDP."),
    text(&Config::device, "device",
         "Verbs: mlx5_0 or mlx5_0:1. UDP: eth0, 192.0.2.1, [::1] or 10.2.0.0/16, each with an "
         "optional :PORT or :FIRST-LAST. Commas part several. Empty lets the library choose."),
    or_auto(number<&Config::mtu>(
        "mtu", 256, 8192,
        "Upper limit on a datagram in bytes, our header included. Auto takes the device's.")),
    number<&Config::peer_timeout>("peer_timeout", kMillisecond, kDay,
                                  "An endpoint fails when its peer owes an answer for this long."),
    or_auto(number<&Config::keepalive>(
        "keepalive", 0, kDay,
        "Check the peer of any endpoint that has been idle for this long. Auto is the peer "
        "timeout, and 0 is off.")),
    number<&Config::idle_timeout>(
        "idle_timeout", 0, kDay,
        "Check the peer of an idle endpoint that the library owns, so that vanished clients are "
        "freed, if that is sooner than its keepalive. 0 leaves it to that."),
    or_auto(number<&Config::linger>(
        "linger", 0, kDay,
        "The longest that closing an interface waits for its peers to take data, and then to "
        "confirm the close. Auto waits while they take "
        "data, and gives each up after the peer timeout without progress.")),
    choice<&Config::thread_mode>(
        "thread_mode", kThreadModes,
        "Single: one thread at a time, which is faster. Safe: any thread may call at any time."),
    on_off<&Config::background_progress>("background_progress",
                                         "A thread answers peers, receives and resends while the "
                                         "application does not call progress."),
    number<&Config::tx_buffers>("tx_buffers", 8, kMebi,
                                "Pinned send buffers of one MTU each, shared by all endpoints."),
    number<&Config::rx_spare_buffers>(
        "rx_spare_buffers", 2, kMebi,
        "Packets that are kept, or that arrived early. Each endpoint may add 1/128 of this."),
    number<&Config::tx_queue_depth>("tx_queue_depth", 4, 65536,
                                    "Length of the send queue, lowered to what the device allows."),
    number<&Config::rx_queue_depth>(
        "rx_queue_depth", 4, 65536,
        "Length of the receive queue, lowered to what the device or the socket buffer allows."),
    number<&Config::max_window>("max_window", 1, 1024, "Packets in flight to one peer."),
    number<&Config::max_endpoints>("max_endpoints", 1, kMebi, "Endpoints of all kinds."),
    number<&Config::max_half_open>("max_half_open", 1, kMebi,
                                   "Incoming connections whose handshake is unfinished."),
    number<&Config::max_offers>("max_offers", 1, ~0U,
                                "Offers that await a decision. Each endpoint may add 1/4096 of "
                                "this, and its queued packets."),
    or_auto(number<&Config::gid_index>("gid_index", 0, 255,
                                       "Verbs: the source GID. Auto picks the most routable.")),
    or_auto(number<&Config::pkey>(
        "pkey", 1, 0xffff,
        "Verbs: the InfiniBand partition. Auto picks one, preferring full membership.")),
    number<&Config::service_level>("service_level", 0, 15, "Verbs: the service level."),
    or_auto(number<&Config::traffic_class>("traffic_class", 0, 255,
                                           "The traffic class of verbs, or the IP TOS byte of UDP. "
                                           "Auto is the port's on RoCE v2, otherwise 0. "
                                           "On RoCE and UDP its two ECN bits are cleared.")),
    number<&Config::max_inline>(
        "max_inline", 0, 8192,
        "Verbs: inline bytes to ask for; the device may grant fewer, or more than the default."),
    on_off<&Config::signal_all>(
        "signal_all", "Verbs: signal every send and assume no completion order. Always so on EFA."),
    on_off<&Config::udp_offload>(
        "udp_offload", "UDP: use segmentation and receive offload where the kernel has them."),
    text(&Config::pcap, "pcap",
         "Write every packet to this capture file. %p becomes the process id. Empty is off."),
    number<&Config::rx_headroom>(
        "rx_headroom", 0, 1024,
        "Bytes before the data of each kept message that its keeper may write."),
    number<&Config::tx_overflow>("tx_overflow", 0, 2048 * kMebi,
                                 "Heap, in bytes, for unacknowledged packets beyond tx_buffers. "
                                 "Each endpoint may add 16 MTUs."),
    or_auto(number<&Config::rails>("rails", 1, 6,
                                   "How many equally fast cards carry one large message. Auto is "
                                   "2, or as many as are named.")),
    text(&Config::stats_dir, "stats_dir",
         "At its close, each interface writes what ud_stat shows to a new JSON file in this "
         "directory. Empty is off."),
};

}  // namespace

std::span<const Setting> all_settings() noexcept { return kSettings; }

const char* to_string(DatapathKind kind) noexcept {
    const auto index = static_cast<std::size_t>(kind);
    return index < kDatapaths.size() ? kDatapaths[index].data() : "unknown";
}

}  // namespace uct_ud
