#include "fabric/discovery/info.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <memory>

#include "fabric/base/attributes.h"
#include "fabric/base/log.h"
#include "fabric/base/object.h"
#include "fabric/discovery/config.h"
#include "fabric/discovery/selection.h"
#include "fabric/naming/name.h"
#include "uct_ud/device.h"

namespace uct_ud::fabric {
namespace {

constexpr std::uint64_t kMessages = FI_MSG | FI_TAGGED;
constexpr std::uint64_t kMessageDirections = FI_SEND | FI_RECV;
constexpr std::uint64_t kAccesses = FI_RMA | FI_ATOMIC;
constexpr std::uint64_t kAccessDirections = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
constexpr std::uint64_t kReach = FI_LOCAL_COMM | FI_REMOTE_COMM;
constexpr std::uint64_t kTxCaps = kMessages | kAccesses | FI_SEND | FI_READ | FI_WRITE;
constexpr std::uint64_t kRxCaps = kMessages | kAccesses | FI_RECV | FI_REMOTE_READ |
                                  FI_REMOTE_WRITE | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE |
                                  FI_RMA_EVENT;
constexpr std::uint64_t kAllCaps = kTxCaps | kRxCaps | kReach;
// FI_REMOTE_CQ_DATA is no capability, but programs ask for it as one.
constexpr std::uint64_t kCaps = kAllCaps | FI_REMOTE_CQ_DATA;
/// A peer takes up all operations in the order of their calls.
constexpr std::uint64_t kOrder = FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_RAS | FI_ORDER_WAR |
                                 FI_ORDER_WAW | FI_ORDER_WAS | FI_ORDER_SAR | FI_ORDER_SAW |
                                 FI_ORDER_SAS | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW |
                                 FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_RAR |
                                 FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW;

/// The top bit marks a protocol that libfabric does not list.
constexpr std::uint32_t kProtocol = 1U << 31U | 'U' << 8U | 'D';
constexpr std::uint32_t kProtocolVersion = 3;
constexpr std::uint64_t kUnstructuredTag = 0xaaaa'aaaa'aaaa'aaaa;
/// For what only memory or file descriptors limit.
constexpr std::size_t kPlenty = std::numeric_limits<int>::max();

// Each of these names the first field that asks for too much, or returns null.

const char* excess(const fi_tx_attr& tx) noexcept {
    if (!within(tx.caps, kCaps)) return "tx_attr->caps";
    if (!within(tx.op_flags, kSendDefaults)) return "tx_attr->op_flags";
    if (!within(tx.msg_order, kOrder)) return "tx_attr->msg_order";
    if (tx.comp_order != 0) return "tx_attr->comp_order";
    if (tx.inject_size > kInjectSize) return "tx_attr->inject_size";
    if (tx.size > kSendQueueSize) return "tx_attr->size";
    if (tx.iov_limit > kMaxPieces) return "tx_attr->iov_limit";
    if (tx.rma_iov_limit > 1) return "tx_attr->rma_iov_limit";
    return nullptr;
}

const char* excess(const fi_rx_attr& rx) noexcept {
    if (!within(rx.caps, kCaps)) return "rx_attr->caps";
    if (!within(rx.op_flags, kReceiveDefaults)) return "rx_attr->op_flags";
    if (!within(rx.msg_order, kOrder)) return "rx_attr->msg_order";
    if (rx.comp_order != 0) return "rx_attr->comp_order";
    if (rx.iov_limit > kMaxPieces) return "rx_attr->iov_limit";
    return nullptr;
}

const char* excess(const fi_ep_attr& ep) noexcept {
    if (ep.type != FI_EP_UNSPEC && ep.type != FI_EP_RDM) return "ep_attr->type";
    if (ep.protocol != FI_PROTO_UNSPEC && ep.protocol != kProtocol) return "ep_attr->protocol";
    if (ep.protocol_version > kProtocolVersion) return "ep_attr->protocol_version";
    if (ep.max_msg_size > kMaxMessageSize) return "ep_attr->max_msg_size";
    if (ep.max_order_raw_size > kMaxMessageSize) return "ep_attr->max_order_raw_size";
    if (ep.max_order_war_size > kMaxAtomicSize) return "ep_attr->max_order_war_size";
    if (ep.max_order_waw_size > kMaxMessageSize) return "ep_attr->max_order_waw_size";
    if (ep.tx_ctx_cnt > 1) return "ep_attr->tx_ctx_cnt";
    if (ep.rx_ctx_cnt > 1) return "ep_attr->rx_ctx_cnt";
    if (ep.auth_key_size > 0) return "ep_attr->auth_key_size";
    return nullptr;
}

const char* excess(const fi_domain_attr& domain) noexcept {
    if (!within(domain.caps, kReach)) return "domain_attr->caps";
    if (domain.cq_data_size > sizeof(std::uint64_t)) return "domain_attr->cq_data_size";
    if (domain.max_ep_tx_ctx > 1) return "domain_attr->max_ep_tx_ctx";
    if (domain.max_ep_rx_ctx > 1) return "domain_attr->max_ep_rx_ctx";
    if (domain.max_ep_stx_ctx > 0) return "domain_attr->max_ep_stx_ctx";
    if (domain.max_ep_srx_ctx > 0) return "domain_attr->max_ep_srx_ctx";
    if (domain.mr_iov_limit > 1) return "domain_attr->mr_iov_limit";
    if (domain.mr_key_size > sizeof(std::uint64_t)) return "domain_attr->mr_key_size";
    if (domain.auth_key_size > 0) return "domain_attr->auth_key_size";
    return nullptr;
}

const char* excess(const fi_info& info) noexcept {
    if (!within(info.caps, kCaps)) return "caps";
    const bool uses_sockets = is_socket_format(info.addr_format);
    if (info.addr_format != FI_FORMAT_UNSPEC && !uses_sockets) return "addr_format";
    // A sender's host and port are known only once we have used them ourselves.
    if (uses_sockets && has_any(info.caps, FI_SOURCE)) return "FI_SOURCE with this addr_format";
    const Name source = make_name(info.src_addr, info.src_addrlen);
    if (source != Name{} && !Location::parse(source)) return "src_addr";
    const auto part = [](const auto* attr) { return attr != nullptr ? excess(*attr) : nullptr; };
    for (const char* field :
         {part(info.ep_attr), part(info.tx_attr), part(info.rx_attr), part(info.domain_attr)}) {
        if (field != nullptr) return field;
    }
    return nullptr;
}

/// libfabric releases these with free().
void* duplicate(const void* bytes, std::size_t size) {
    void* copy = std::malloc(size);
    if (copy == nullptr) throw std::bad_alloc{};
    return std::memcpy(copy, bytes, size);
}

char* duplicate(const char* text) {
    return static_cast<char*>(duplicate(text, std::strlen(text) + 1));
}

/// Where peers can most likely reach this host. Nothing if it has no address of that format.
Name own_host(const Config& config, std::uint32_t format, std::uint16_t port) {
    const auto devices = list_devices(config);
    if (!devices) return {};
    for (const bool chosen : {true, false}) {
        for (const DeviceInfo& device : *devices) {
            if (device.chosen != chosen || !device.usable || device.datapath != DatapathKind::kUdp)
                continue;
            const auto location = Location::look_up(
                device.address.c_str(), std::to_string(port).c_str(), FI_NUMERICHOST, format);
            if (location) return location->name();
        }
    }
    return {};
}

/// Sets the two addresses, from the arguments of fi_getinfo.
Error set_names(fi_info& info, const Config& config, const char* node, const char* service,
                std::uint64_t flags, const fi_info& hints) {
    Name source = make_name(hints.src_addr, hints.src_addrlen);
    Name destination = make_name(hints.dest_addr, hints.dest_addrlen);
    if (node != nullptr || service != nullptr) {
        const auto location = Location::look_up(node, service, flags, info.addr_format);
        if (!location) return location.error();
        (has_any(flags, FI_SOURCE) ? source : destination) = location->name();
    }
    // The name goes to peers, to whom the wildcard would mean nothing.
    if (const Location own = Location::parse(source).value_or(Location{});
        is_socket_format(info.addr_format) && own.is_wildcard()) {
        source = own_host(config, info.addr_format, own.port());
    }
    info.src_addrlen = name_size(info.addr_format);
    info.src_addr = duplicate(source.data(), info.src_addrlen);
    if (destination == Name{}) return {};
    info.dest_addrlen = info.src_addrlen;
    info.dest_addr = duplicate(destination.data(), info.dest_addrlen);
    return {};
}

/// Primary capabilities are granted only on request, as they change behaviour.
std::uint64_t granted_caps(std::uint64_t wanted) noexcept {
    if (wanted == 0) return kAllCaps;
    std::uint64_t caps = wanted | kReach;
    if (!has_any(caps, kMessages | kAccesses)) {
        caps |= has_any(caps, kAccessDirections) ? kAccesses : kMessages;
    }
    if (has_any(caps, kMessages) && !has_any(caps, kMessageDirections)) caps |= kMessageDirections;
    if (has_any(caps, kAccesses) && !has_any(caps, kAccessDirections)) caps |= kAccessDirections;
    return caps;
}

/// From this release on, libfabric allocates these fields, whether or not our headers have them.
constexpr std::uint32_t kCounterLimitsVersion = FI_VERSION(2, 5);

void set_counter_limits(fi_domain_attr& domain) noexcept {
    struct Tail {
        std::size_t mr_cnt;
        std::uint32_t tclass;
        std::size_t max_ep_auth_key;
        std::uint32_t max_group_id;
        std::array<std::uint64_t, 2> limits;  ///< max_cntr_value and max_err_cntr_value
    };
    constexpr std::size_t kOffset = offsetof(fi_domain_attr, mr_cnt) + offsetof(Tail, limits);
    constexpr decltype(Tail::limits) kLimits{UINT64_MAX, UINT64_MAX};
    std::memcpy(reinterpret_cast<std::byte*>(&domain) + kOffset, &kLimits, sizeof kLimits);
}

void describe(fi_info& info, std::uint64_t caps) noexcept {
    info.caps = caps;

    fi_tx_attr& tx = *info.tx_attr;
    tx.caps = caps & kTxCaps;
    tx.msg_order = kOrder & ~kOrderAfterSends;
    tx.inject_size = kInjectSize;
    tx.size = kSendQueueSize;
    tx.iov_limit = kMaxPieces;
    tx.rma_iov_limit = 1;

    fi_rx_attr& rx = *info.rx_attr;
    rx.caps = caps & kRxCaps;
    rx.msg_order = tx.msg_order;
    rx.size = kSendQueueSize;
    rx.iov_limit = kMaxPieces;

    fi_ep_attr& ep = *info.ep_attr;
    ep.type = FI_EP_RDM;
    ep.protocol = kProtocol;
    ep.protocol_version = kProtocolVersion;
    ep.max_msg_size = ep.max_order_raw_size = ep.max_order_waw_size = kMaxMessageSize;
    ep.max_order_war_size = kMaxAtomicSize;
    ep.mem_tag_format = kUnstructuredTag;
    ep.tx_ctx_cnt = ep.rx_ctx_cnt = 1;

    fi_domain_attr& domain = *info.domain_attr;
    domain.threading = FI_THREAD_SAFE;
    domain.control_progress = FI_PROGRESS_AUTO;
    domain.data_progress = FI_PROGRESS_MANUAL;
    domain.resource_mgmt = FI_RM_ENABLED;
    domain.cq_data_size = sizeof(std::uint64_t);
    domain.cq_cnt = domain.ep_cnt = domain.tx_ctx_cnt = domain.rx_ctx_cnt = kPlenty;
    domain.cntr_cnt = domain.mr_cnt = kPlenty;
    domain.mr_key_size = sizeof(std::uint64_t);
    domain.mr_iov_limit = 1;
    domain.max_ep_tx_ctx = domain.max_ep_rx_ctx = 1;
    domain.caps = kReach;
    domain.max_err_data = sizeof(Error);
    if (fi_version() >= kCounterLimitsVersion) set_counter_limits(domain);
}

/// Takes over the choices that are the caller's to make.
void follow(fi_info& info, const fi_info& hints) {
    if (hints.tx_attr != nullptr) {
        info.tx_attr->op_flags = hints.tx_attr->op_flags;
        info.tx_attr->msg_order |= hints.tx_attr->msg_order;
    }
    if (hints.rx_attr != nullptr) {
        info.tx_attr->msg_order |= hints.rx_attr->msg_order;
        info.rx_attr->op_flags = hints.rx_attr->op_flags;
        info.rx_attr->size = std::max(info.rx_attr->size, hints.rx_attr->size);
    }
    info.rx_attr->msg_order = info.tx_attr->msg_order;
    if (hints.ep_attr != nullptr && hints.ep_attr->mem_tag_format != 0) {
        info.ep_attr->mem_tag_format = hints.ep_attr->mem_tag_format;
    }
    if (const fi_domain_attr* domain = hints.domain_attr) {
        if (domain->threading != FI_THREAD_UNSPEC) info.domain_attr->threading = domain->threading;
        info.domain_attr->av_type = domain->av_type;
        if (domain->control_progress != FI_PROGRESS_UNSPEC) {
            info.domain_attr->control_progress = domain->control_progress;
        }
        if (domain->data_progress == FI_PROGRESS_AUTO) {
            info.domain_attr->data_progress = FI_PROGRESS_AUTO;
        }
        if (domain->mr_mode == kBasicRegions || domain->mr_mode == kScalableRegions) {
            info.domain_attr->mr_mode = domain->mr_mode;
        }
    }
    if (is_socket_format(hints.addr_format)) {
        info.addr_format = hints.addr_format == FI_SOCKADDR_IN6 ? FI_SOCKADDR_IN6 : FI_SOCKADDR_IN;
        info.caps &= ~FI_SOURCE;
        info.rx_attr->caps &= ~FI_SOURCE;
    }
}

}  // namespace

bool can_provide(const fi_info& wanted) noexcept {
    const char* field = excess(wanted);
    if (field == nullptr) return true;
    const Error reason{Status::kInvalidArgument, "%s asks for more than uctud provides", field};
    log(LogLevel::kInfo, reason.message());
    return false;
}

int get_info(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
             const fi_info* hints, fi_info** result) noexcept {
    return guarded([&] {
        if (!is_selected(hints)) {
            log(LogLevel::kInfo, "uctud answers only when asked for: set FI_PROVIDER=uctud");
            return -FI_ENODATA;
        }
        if (hints != nullptr && !can_provide(*hints)) return -FI_ENODATA;
        const Result<Config> config = find_config(hints);
        if (!config) {
            log(LogLevel::kWarning, config.error().message());
            return -FI_ENODATA;
        }
        std::unique_ptr<fi_info, void (*)(fi_info*)> info{fi_allocinfo(), fi_freeinfo};
        if (!info) return -FI_ENOMEM;
        describe(*info, granted_caps(hints != nullptr ? hints->caps : 0));
        if (version < FI_VERSION(1, 5)) info->domain_attr->mr_mode = kScalableRegions;
        if (hints != nullptr) follow(*info, *hints);
        if (const Error error = set_names(*info, *config, node, service, flags,
                                          hints != nullptr ? *hints : fi_info{})) {
            log(LogLevel::kWarning, error.message());
            return -FI_ENODATA;
        }
        info->fabric_attr->name = duplicate(to_string(config->datapath));
        info->domain_attr->name =
            duplicate(config->device.empty() ? kAnyDevice.data() : config->device.c_str());
        *result = info.release();
        return 0;
    });
}

}  // namespace uct_ud::fabric
