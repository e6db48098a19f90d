// The state of a device, and the controls that tests have over it.
#include <arpa/inet.h>
#include <sys/resource.h>

#include <cstdio>
#include <utility>

#include "objects.h"

namespace shmverbs {
namespace {

struct World {
    std::mutex mutex;
    std::unique_ptr<Device> shared;
    bool rigged = false;
    std::vector<std::unique_ptr<Device>> rig;
    Objects objects;
    std::function<int(const Call&)> call_hook;
};

World& world() {
    static World& instance = *new World;  // outlives the program's own destructors
    return instance;
}

thread_local int depth_inside;

std::vector<GidSlot> default_gids(Link link, uint32_t host) {
    const std::string number = std::to_string(host + 1);
    const std::string local = "fe80::273:686d:0:" + number, routed = "::ffff:10.0.0." + number;
    if (link != Link::kRoce) return {{local}};
    return {{local, 1}, {local, 2}, {routed, 1}, {routed, 2}};
}

// Blocks of the largest size, above the single LIDs.
uint16_t default_lid(uint8_t lmc, uint32_t host) {
    return uint16_t(lmc == 0 ? host + 1 : (host + 3) << 7);
}

std::vector<PortGid> parse_gids(Link link, const std::vector<GidSlot>& slots) {
    std::vector<PortGid> gids;
    for (const GidSlot& slot : slots) {
        PortGid& entry = gids.emplace_back();
        if (!slot.address.empty() && inet_pton(AF_INET6, slot.address.c_str(), &entry.gid) != 1) {
            fatal("a GID of the profile is no IPv6 address");
        }
        if (link == Link::kRoce) {
            entry.type = slot.roce_version == 2 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1;
        }
    }
    return gids;
}

}  // namespace

bool PortGid::operator==(const PortGid& other) const {
    return memcmp(gid.raw, other.gid.raw, sizeof gid.raw) == 0 && type == other.type;
}

Device::Device(Profile wanted, uint32_t host, bool scripted)
    : profile(std::move(wanted)), host(host), scripted(scripted) {
    const std::string title = "shm" + std::to_string(host);
    handle.owner = this;
    handle.node_type = IBV_NODE_CA;
    handle.transport_type = is_efa() ? IBV_TRANSPORT_UNSPECIFIED : IBV_TRANSPORT_IB;
    if (profile.link == Link::kIwarp) handle.transport_type = IBV_TRANSPORT_IWARP;
    snprintf(handle.name, sizeof handle.name, "%s", title.c_str());
    snprintf(handle.dev_name, sizeof handle.dev_name, "shmverbs%u", host);
    snprintf(handle.dev_path, sizeof handle.dev_path, "/sys/class/infiniband_verbs/shmverbs%u",
             host);
    snprintf(handle.ibdev_path, sizeof handle.ibdev_path, "/sys/class/infiniband/%s",
             title.c_str());
    if (!profile.sysfs_folder.empty()) {
        snprintf(handle.ibdev_path, sizeof handle.ibdev_path, "%s", profile.sysfs_folder.c_str());
    }
    if (profile.link == Link::kInfiniBand)
        port_.lid = profile.lid ? profile.lid : default_lid(profile.lmc, host);
    port_.gids = parse_gids(profile.link,
                            profile.gids.empty() ? default_gids(profile.link, host) : profile.gids);
    port_.pkeys = profile.pkeys;
}

PortState Device::port() const {
    const std::lock_guard guard(mutex_);
    return port_;
}

Objects Device::objects() const {
    const std::lock_guard guard(mutex_);
    return objects_;
}

void Device::count(int Objects::* kind, int change) {
    count_globally(kind, change);
    const std::lock_guard guard(mutex_);
    objects_.*kind += change;
}

bool Device::take_handle() {
    {
        const std::lock_guard guard(mutex_);
        if (uint32_t(objects_.ahs) >= profile.max_ah) return false;
        ++objects_.ahs;
    }
    count_globally(&Objects::ahs, 1);
    return true;
}

bool Device::pin(int64_t bytes) {
    static std::atomic<int64_t> pinned;  // the kernel counts for the whole process
    rlimit limit{};
    if (profile.enforces_memlock && bytes > 0 && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
        rlim_t(pinned + bytes) > limit.rlim_cur) {
        return false;
    }
    pinned += bytes;
    return true;
}

void Device::attach(Context& context) {
    count(&Objects::contexts, 1);
    const std::lock_guard guard(mutex_);
    contexts_.push_back(&context);
}

void Device::detach(Context& context) {
    count(&Objects::contexts, -1);
    const std::lock_guard guard(mutex_);
    std::erase(contexts_, &context);
}

template <class Visit>
void Device::for_each_context(Visit visit) {
    std::unique_lock listing(mutex_);
    const std::vector<Context*> contexts = contexts_;
    listing.unlock();
    for (Context* context : contexts) {
        const Guard guard(context->lock);
        visit(*context);
    }
}

void Device::on_send(std::function<Fate(const Datagram&)> hook) {
    const std::lock_guard guard(mutex_);
    send_hook_ = std::move(hook);
}

Fate Device::decide(const Datagram& datagram) {
    const std::lock_guard guard(mutex_);
    return send_hook_ ? send_hook_(datagram) : Fate::kDeliver;
}

size_t Device::stalled_sends() {
    size_t total = 0;
    for_each_context([&](Context& context) {
        for (Qp* qp : context.qps) {
            for (uint32_t i = 0; i < qp->late_sends.size(); ++i)
                total += qp->late_sends.peek(i).stalled;
        }
    });
    return total;
}

void Device::release(size_t position) {
    size_t seen = 0;
    for_each_context([&](Context& context) {
        for (Qp* qp : context.qps) {
            for (uint32_t i = 0; i < qp->late_sends.size(); ++i) {
                LateSend& late = qp->late_sends.peek(i);
                if (late.stalled && seen++ == position) late.release();
            }
            run_late_sends(*qp);
        }
    });
}

void Device::resume() {
    stalling = false;
    for (size_t left = stalled_sends(); left > 0; --left) release(0);
}

void Device::inject(uint32_t qpn, std::span<const std::byte> bytes) {
    for_each_context([&](Context& context) {
        for (Qp* qp : context.qps) {
            if (qp->qp_num == qpn) receive_injected(*qp, bytes);
        }
    });
}

void Device::break_queue_pairs() {
    for_each_context([](Context& context) {
        for (Qp* qp : context.qps) {
            deliver_all(*qp);
            enter_error_state(*qp);
        }
    });
}

void Device::raise(ibv_event_type type, uint32_t qpn) {
    for_each_context([&](Context& context) {
        if (type != IBV_EVENT_QP_FATAL && type != IBV_EVENT_CQ_ERR) {
            context.async_events.push({{.port_num = profile.ports}, type});
            return;
        }
        for (Qp* qp : context.qps) {
            if (qpn != 0 && qp->qp_num != qpn) continue;
            ibv_async_event event{{.qp = qp}, type};
            if (type == IBV_EVENT_CQ_ERR) event.element.cq = qp->recv_cq;
            context.async_events.push(event);
        }
    });
}

template <class Change>
void Device::change_port(ibv_event_type event, Change change) {
    {
        const std::lock_guard guard(mutex_);
        change();
    }
    raise(event, 0);
}

void Device::set_port_active(bool active) {
    change_port(active ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR,
                [&] { port_.active = active; });
}

void Device::set_gids(const std::vector<GidSlot>& gids) {
    change_port(IBV_EVENT_GID_CHANGE, [&] { port_.gids = parse_gids(profile.link, gids); });
}

void Device::set_pkeys(const std::vector<uint16_t>& pkeys) {
    change_port(IBV_EVENT_PKEY_CHANGE, [&] { port_.pkeys = pkeys; });
}

void Device::set_lid(uint16_t lid) {
    change_port(IBV_EVENT_LID_CHANGE, [&] { port_.lid = lid; });
}

void Device::change_mac() {
    const std::lock_guard guard(mutex_);
    ++port_.mac;
}

std::vector<Device*> devices() {
    const std::lock_guard guard(world().mutex);
    if (!world().rigged) {
        if (!world().shared)
            world().shared = std::make_unique<Device>(config.profile, 0, config.named_profile);
        return {world().shared.get()};
    }
    std::vector<Device*> all;
    all.reserve(world().rig.size());
    for (const auto& device : world().rig) all.push_back(device.get());
    return all;
}

void count_globally(int Objects::* kind, int change) {
    const std::lock_guard guard(world().mutex);
    world().objects.*kind += change;
}

Inside::Inside() { ++depth_inside; }
Inside::~Inside() { --depth_inside; }
bool inside_device() { return depth_inside > 0; }

Gate::Gate(const char* function, const Device* device) {
    if (world().call_hook) error = world().call_hook({function, device ? device->handle.name : ""});
}

Rig::Rig() {
    const std::lock_guard guard(world().mutex);
    if (std::exchange(world().rigged, true)) fatal("two rigs at once");
}

Rig::~Rig() {
    const std::lock_guard guard(world().mutex);
    world().rigged = false;
    world().rig.clear();
    world().call_hook = nullptr;
}

Adapter& Rig::add(const Profile& profile) {
    const std::lock_guard guard(world().mutex);
    auto& rig = world().rig;
    if (rig.size() == kMaxHost) fatal("too many adapters");
    return *rig.emplace_back(std::make_unique<Device>(profile, uint32_t(rig.size() + 1), true));
}

void Rig::on_call(std::function<int(const Call&)> hook) { world().call_hook = std::move(hook); }

Objects Rig::objects() const {
    const std::lock_guard guard(world().mutex);
    return world().objects;
}

std::vector<std::string> Rig::take_violations() { return take_violation_messages(); }

}  // namespace shmverbs
