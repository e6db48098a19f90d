#include "uct_ud/datapath/verbs/discovery.h"

#include <algorithm>
#include <functional>
#include <span>
#include <string_view>

#include "uct_ud/config/text.h"
#include "uct_ud/datapath/card.h"
#include "uct_ud/datapath/verbs/errors.h"
#include "uct_ud/datapath/verbs/port_set.h"
#include "uct_ud/datapath/verbs/queue_pair.h"
#include "uct_ud/datapath/verbs/sizes.h"

namespace uct_ud {
namespace verbs {
namespace {

class DeviceList {
  public:
    DeviceList() noexcept {
        error_ = create(list_, [&] { return ibv_get_device_list(&count_); });
    }

    /// Other errors, such as ENOSYS, only say that this machine has no RDMA.
    [[nodiscard]] Error failure() const noexcept {
        const bool real = error_ == ENOMEM || error_ == EMFILE || error_ == ENFILE || error_ == EIO;
        return real ? call_failed("verbs", "list the RDMA devices", error_) : Error{};
    }
    [[nodiscard]] std::span<ibv_device*> devices() const noexcept {
        return {list_.get(), list_ ? static_cast<std::size_t>(count_) : 0};
    }

  private:
    struct Free {
        void operator()(ibv_device** list) const noexcept { ibv_free_device_list(list); }
    };

    std::unique_ptr<ibv_device*, Free> list_;
    int count_ = 0;
    int error_ = 0;
};

const char* state_name(ibv_port_state state) noexcept {
    return state == IBV_PORT_INIT || state == IBV_PORT_ARMED ? "waiting for a subnet manager"
                                                             : "down";
}

Error open_device(ibv_device* device, DevicePort& port) {
    const char* name = port.name.c_str();
    // EFA's transport is "unspecified".
    if (device->transport_type != IBV_TRANSPORT_IB &&
        device->transport_type != IBV_TRANSPORT_UNSPECIFIED) {
        return Error{Status::kNoDevice, "%s is iWARP or the like, which has no datagrams", name};
    }
    protect_against_fork();  // with irdma it is too late once a device is open
    port.shared = std::make_shared<Context>();
    if (const int error = create(port.shared->handle, [&] { return ibv_open_device(device); })) {
        return call_failed(name, "open the device", error);
    }
    if (const int error = ibv_query_device(port.context(), &port.device)) {
        return call_failed(name, "query the device", error);
    }
    if (const int error = create(port.shared->pd, [&] { return ibv_alloc_pd(port.context()); })) {
        return call_failed(name, "allocate a protection domain", error);
    }
    return {};
}

Error read_state(DevicePort& port) noexcept {
    const char* name = port.name.c_str();
    if (const int error = ibv_query_port(port.context(), port.number, &port.attributes)) {
        return call_failed(name, "query the port", error);
    }
    if (port.attributes.state != IBV_PORT_ACTIVE) {
        return Error{Status::kNoDevice, "%s is %s", name, state_name(port.attributes.state)};
    }
    return {};
}

struct Candidate {
    DevicePort port;
    Error problem;
};

/// The ports that `wanted` names (empty: all): the fastest first, and of equals InfiniBand.
std::vector<Candidate> find_ports(const DeviceList& list, std::string_view wanted) {
    const auto merit = [](const Candidate& each) {
        if (each.problem) return std::pair{std::uint64_t{0}, false};
        return std::pair{each.port.bits_per_second(), !each.port.is_roce()};
    };
    std::vector<Candidate> found;
    const std::string_view wanted_device = wanted.substr(0, wanted.find(':'));
    for (ibv_device* device : list.devices()) {
        const std::string device_name = ibv_get_device_name(device);
        if (!wanted.empty() && wanted_device != device_name) continue;
        DevicePort opened{.name = device_name + ":1"};
        if (const Error problem = open_device(device, opened)) {
            found.push_back({std::move(opened), problem});
            continue;
        }
        for (unsigned number = 1; number <= opened.device.phys_port_cnt; ++number) {
            Candidate next{opened};
            next.port.name = device_name + ':' + std::to_string(number);
            next.port.number = static_cast<std::uint8_t>(number);
            if (wanted != wanted_device && wanted != next.port.name) continue;
            next.problem = read_state(next.port);
            const auto place = std::ranges::upper_bound(found, merit(next), std::greater{}, merit);
            found.insert(place, std::move(next));
        }
    }
    return found;
}

/// Every port, with the reason if it cannot serve.
std::vector<Candidate> examine_ports(const DeviceList& list, const Config& config) {
    std::vector<Candidate> all = find_ports(list, {});
    for (auto& [port, problem] : all) {
        if (!problem) problem = prepare_port(port, config);
    }
    return all;
}

Error no_active_port(const DeviceList& list, const Config& config) {
    if (list.devices().empty()) {
        return Error{Status::kNoDevice,
                     "this machine has no RDMA device%s%.64s: load its driver and install "
                     "ibverbs-providers, or set datapath to udp",
                     config.device.empty() ? "" : ", so none matches ", config.device.c_str()};
    }
    std::string found;
    for (const auto& [port, problem] : examine_ports(list, config)) {
        if (!found.empty()) found += ", ";
        found += problem.status() == Status::kNoDevice ? problem.message() : port.name;
    }
    return Error{Status::kNoDevice,
                 "no active RDMA port%s%.64s (there is: %.300s): set device to an active port, "
                 "bring one up, or set datapath to udp",
                 config.device.empty() ? "" : " matches ", config.device.c_str(), found.c_str()};
}

DeviceInfo summarize(const DevicePort& port, const Error& problem, const Config& config) {
    DeviceInfo info{
        .datapath = DatapathKind::kVerbs, .name = port.name, .usable = !problem, .card = port.name};
    if (port.attributes.state != IBV_PORT_NOP) {
        info.link_layer = port.is_roce() ? "RoCE" : "InfiniBand";
        if (port.is_efa()) info.link_layer = "EFA";
    }
    info.note = problem ? problem.message() : port.why_this_gid;
    if (problem) return info;
    const Sizes sizes = fit_sizes(port, config);
    info.address = gid_text(port.address.host).data();
    info.gid_index = port.slots.gid;
    info.mtu = port.address.mtu;
    info.max_queue_depth = sizes.max_depth;
    info.max_sge = static_cast<std::uint32_t>(port.device.max_sge);
    info.bits_per_second = port.bits_per_second();
    info.locked_bytes = sizes.locked_bytes();
    return info;
}

}  // namespace

bool protect_against_fork() noexcept {
    // Asking is not thread-safe, hence the static.
    static const bool kProtected =
        ibv_is_fork_initialized() != IBV_FORK_DISABLED || ibv_fork_init() == 0;
    return kProtected;
}

Error prepare_port(DevicePort& port, const Config& config) {
    const char* name = port.name.c_str();
    if (const Error error = read_state(port)) return error;
    if (const Sizes sizes{port, config}; sizes.send_slots < Sizes::kMinSendSlots) {
        return Error{Status::kDeviceError,
                     "%s has queues of at most %u entries, and %u are needed: use another device",
                     name, sizes.max_depth, Sizes::kMinSendSlots};
    }
    if (port.is_roce() && refuses_datagrams(port)) return no_datagrams(name);
    return choose_address(port, config);
}

Result<PortSet> open_ports(const Config& config) {
    const DeviceList list;
    const std::vector<std::string_view> names = text::split_list(config.device);
    Error first_failure = list.failure();
    std::vector<DevicePort> usable;
    for (const std::string_view name : names.empty() ? std::vector<std::string_view>(1) : names) {
        std::vector<Candidate> matches = find_ports(list, name);
        if (matches.empty()) return list.failure() ? list.failure() : no_active_port(list, config);
        for (auto& [port, problem] : matches) {
            if (std::ranges::count(usable, port.name, &DevicePort::name) > 0) continue;
            if (!problem) problem = prepare_port(port, config);
            if (!first_failure && problem.status() != Status::kNoDevice) first_failure = problem;
            if (problem) continue;
            if (!name.empty() && !usable.empty() && !can_join(usable.front(), port)) {
                return Error{Status::kInvalidArgument,
                             "%s and %s differ in their kind of network, IP version or partition: "
                             "name only alike ports in device (UCTUD_DEVICE)",
                             usable.front().name.c_str(), port.name.c_str()};
            }
            usable.push_back(std::move(port));
            if (!name.empty()) break;
        }
    }
    if (usable.empty()) return first_failure ? first_failure : no_active_port(list, config);
    PortSet set{.rails = count_rails(config.rails, names.size())};
    for (const auto [index, tier] : choose_ports(usable, set.rails, !names.empty())) {
        set.ports.push_back(std::move(usable[index]));
        set.tiers.push_back(tier);
    }
    return set;
}

}  // namespace verbs

std::vector<DeviceInfo> list_verbs_devices(const Config& config) {
    std::vector<DeviceInfo> infos;
    std::vector<verbs::DevicePort> usable;
    for (const auto& [port, problem] : verbs::examine_ports(verbs::DeviceList{}, config)) {
        infos.insert(problem ? infos.end() : infos.begin() + std::ssize(usable),
                     verbs::summarize(port, problem, config));
        if (!problem) usable.push_back(port);
    }
    for (const std::string_view name : text::split_list(config.device)) {
        const auto named = std::ranges::find_if(infos, [name](const DeviceInfo& info) {
            return info.usable && (info.name + ':').starts_with(std::string{name} + ':');
        });
        if (named != infos.end()) named->chosen = true;
    }
    if (usable.empty() || !config.device.empty()) return infos;
    infos.front().note += "; chosen for verbs as the fastest port that works";
    const auto chosen = verbs::choose_ports(usable, count_rails(config.rails, 0), false);
    for (const verbs::ChosenPort& port : chosen) infos[port.index].chosen = true;
    const std::uint8_t best = std::ranges::min(chosen, {}, &verbs::ChosenPort::tier).tier;
    for (std::size_t i = 0; i < usable.size() && usable.size() > 1; ++i) {
        const auto found = std::ranges::find(chosen, i, &verbs::ChosenPort::index);
        infos[i].note += found != chosen.end() ? describe_tier(found->tier, best)
                         : verbs::can_join(usable.front(), usable[i])
                             ? "; not used, as there are enough: raise rails (UCTUD_RAILS)"
                             : "; not used, as its network, IP version or partition differs";
    }
    return infos;
}

}  // namespace uct_ud
