// Listing, opening and querying devices.
#include "objects.h"

#undef ibv_query_port

using namespace shmverbs;

namespace {

constexpr int kRoceGidTableLength = 16;

__be64 guid(const Device& device) { return htobe64(0x0273686d00000001 + device.host); }

// Fills a structure whose size depends on the header that the program was built with.
template <class T>
void copy_out(void* out, size_t size, const T& value) {
    memset(out, 0, size);
    memcpy(out, &value, std::min(size, sizeof value));
}

int gid_table_length(const Device& device) {
    return device.profile.link == Link::kRoce ? kRoceGidTableLength
                                              : int(device.port().gids.size());
}

uint8_t link_layer(Link link) {
    if (link == Link::kEfa) return IBV_LINK_LAYER_UNSPECIFIED;
    return link == Link::kInfiniBand ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
}

int query_port(ibv_context* context, uint8_t number, ibv_port_attr* attr, size_t size) {
    const Device& device = device_of(context);
    const Gate gate("ibv_query_port", &device);
    if (gate.error) return fail(gate.error);
    const Profile& profile = device.profile;
    if (number < 1 || number > profile.ports) return fail(EINVAL);
    const PortState port = device.port();
    const bool active = port.active && number == profile.ports;
    copy_out(attr, size,
             ibv_port_attr{.state = active ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
                           .max_mtu = IBV_MTU_4096,
                           .active_mtu = mtu_code(profile.mtu),
                           .gid_tbl_len = gid_table_length(device),
                           .max_msg_sz = 1u << 30,
                           .pkey_tbl_len = uint16_t(port.pkeys.size()),
                           .lid = port.lid,
                           .sm_lid = 1,
                           .lmc = profile.lmc,
                           .max_vl_num = 1,
                           .active_width = 2,  // 4X
                           .active_speed = profile.speed_code,
                           .phys_state = uint8_t(active ? 5 : 3),  // link up, or disabled
                           .link_layer = link_layer(profile.link),
                           .flags = uint8_t(profile.needs_grh ? IBV_QPF_GRH_REQUIRED : 0)});
    return 0;
}

// Returns an errno value.
int find_gid(const Device& device, uint32_t port, uint32_t index, PortGid& out) {
    if (port != device.profile.ports || index >= uint32_t(gid_table_length(device))) return EINVAL;
    out = device.port().gid_at(index);
    return 0;
}

// Nobody spreads packets over the paths to itself. So with an LMC, each context of shm0 looks like
// a host of its own, as virtual functions that share a port's LIDs do.
ibv_gid as_seen_by(ibv_context* context, ibv_gid gid) {
    const Device& device = device_of(context);
    if (device.host == 0 && device.profile.link == Link::kInfiniBand && device.profile.lmc > 0)
        gid.global.interface_id ^= htobe64(uint64_t(context_of(context).bell_file->number()) << 8);
    return gid;
}

std::atomic<bool> any_device_opened;
std::atomic<bool> fork_initialized;

int fail_negative(int error) {
    errno = error;
    return -1;
}

}  // namespace

ibv_device** ibv_get_device_list(int* num_devices) {
    const Gate gate("ibv_get_device_list", nullptr);
    if (gate.error) return fail_null(gate.error);
    const std::vector<Device*> all = devices();
    if (num_devices) *num_devices = int(all.size());
    auto** list = new ibv_device*[all.size() + 1]();
    for (size_t i = 0; i < all.size(); ++i) list[i] = &all[i]->handle;
    count_globally(&Objects::device_lists, 1);
    return list;
}

void ibv_free_device_list(ibv_device** list) {
    count_globally(&Objects::device_lists, -1);
    delete[] list;
}

const char* ibv_get_device_name(ibv_device* device) { return device->name; }
int ibv_get_device_index(ibv_device*) { return -1; }  // the kernel does not know this device
__be64 ibv_get_device_guid(ibv_device* device) { return guid(device_of(device)); }

int ibv_fork_init() {
    if (config.needs_fork_init && any_device_opened) return EINVAL;
    fork_initialized = true;
    return 0;
}

ibv_fork_status ibv_is_fork_initialized() {
    if (!config.needs_fork_init) return IBV_FORK_UNNEEDED;
    return fork_initialized ? IBV_FORK_ENABLED : IBV_FORK_DISABLED;
}

ibv_context* ibv_open_device(ibv_device* device) {
    any_device_opened = true;
    Device& owner = device_of(device);
    const Gate gate("ibv_open_device", &owner);
    if (gate.error) return fail_null(gate.error);
    SharedFile::remove_orphans();
    auto bell_file = SharedFile::create("bell", uint32_t(getpid()));
    if (!bell_file) return nullptr;
    auto* context = new Context();
    context->late_dma = owner.scripted || owner.profile.late_polls || owner.profile.late_ns;
    context->bell_file = std::move(bell_file);
    context->bell = context->bell_file->map<Bell>();
    context->bell->open = 1;
    context->sz = sizeof(verbs_context);
    context->query_port = query_port;
    context->context = {.device = device,
                        .ops = {.poll_cq = owner.scripted ? scripted_poll_cq : poll_cq,
                                .req_notify_cq = req_notify_cq,
                                .post_send = owner.scripted ? scripted_post_send : post_send,
                                .post_recv = owner.scripted ? scripted_post_recv : post_recv},
                        .cmd_fd = -1,
                        .async_fd = context->async_events.fd(),
                        .num_comp_vectors = 1,
                        .abi_compat = __VERBS_ABI_IS_EXTENDED};
    if (owner.profile.lock_free_queues) offer_lock_free_queues(*context);
    owner.attach(*context);
    return &context->context;
}

int ibv_close_device(ibv_context* context) {
    const Inside inside;
    Context& closed = context_of(context);
    device_of(context).detach(closed);
    stop_notifier(closed);
    for (Qp* qp : closed.qps) delete qp;
    delete &closed;
    return 0;
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
    if (!context_of(context).async_events.pop(*event)) return -1;
    count_globally(&Objects::events, 1);
    return 0;
}

void ibv_ack_async_event(ibv_async_event*) { count_globally(&Objects::events, -1); }

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
    const Device& device = device_of(context);
    const Gate gate("ibv_query_device", &device);
    if (gate.error) return fail(gate.error);
    const Profile& profile = device.profile;
    *device_attr = {.fw_ver = "1.0",
                    .node_guid = guid(device),
                    .sys_image_guid = guid(device),
                    .max_mr_size = UINT64_MAX,
                    .page_size_cap = uint64_t(getpagesize()),
                    .vendor_id = device.is_efa() ? 0x1d0fu : profile.vendor_id,
                    .max_qp = 65536,
                    .max_qp_wr = int(profile.max_wr),
                    .max_sge = int(profile.max_sge),
                    .max_cq = 65536,
                    .max_cqe = int(profile.max_cqe),
                    .max_mr = kMaxMr,
                    .max_pd = 65536,
                    .max_ah = int(profile.max_ah),
                    .max_pkeys = uint16_t(profile.pkeys.size()),
                    .phys_port_cnt = profile.ports};
    return 0;
}

int ibv_query_port(ibv_context* context, uint8_t port_num, _compat_ibv_port_attr* port_attr) {
    return query_port(context, port_num, reinterpret_cast<ibv_port_attr*>(port_attr),
                      offsetof(ibv_port_attr, flags));
}

int ibv_query_gid(ibv_context* context, uint8_t port_num, int index, ibv_gid* gid) {
    PortGid entry;
    if (const int error = find_gid(device_of(context), port_num, uint32_t(index), entry)) {
        return fail_negative(error);
    }
    *gid = as_seen_by(context, entry.gid);
    return 0;
}

int _ibv_query_gid_ex(ibv_context* context, uint32_t port_num, uint32_t gid_index,
                      ibv_gid_entry* entry, uint32_t flags, size_t entry_size) {
    const Gate gate("ibv_query_gid_ex", &device_of(context));
    if (gate.error) return fail(gate.error);
    PortGid found;
    if (flags || find_gid(device_of(context), port_num, gid_index, found)) return fail(EINVAL);
    if (found.is_hole()) return fail(ENODATA);
    copy_out(entry, entry_size,
             ibv_gid_entry{as_seen_by(context, found.gid), gid_index, port_num, found.type, 0});
    return 0;
}

ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, size_t max_entries,
                             uint32_t flags, size_t entry_size) {
    const Device& device = device_of(context);
    size_t count = 0;
    for (uint32_t index = 0; index < uint32_t(gid_table_length(device)); ++index) {
        if (device.port().gid_at(index).is_hole()) continue;
        if (count == max_entries) return -EINVAL;
        auto* out = reinterpret_cast<ibv_gid_entry*>(reinterpret_cast<char*>(entries) +
                                                     count++ * entry_size);
        if (const int error =
                _ibv_query_gid_ex(context, device.profile.ports, index, out, flags, entry_size)) {
            return -error;
        }
    }
    return ssize_t(count);
}

// Private to rdma-core, whose ibv_devinfo calls it.
extern "C" int ibv_query_gid_type(ibv_context* context, uint8_t port, unsigned index, int* type) {
    PortGid entry;
    if (const int error = find_gid(device_of(context), port, index, entry))
        return fail_negative(error);
    *type = entry.type == IBV_GID_TYPE_ROCE_V2;
    return 0;
}

int ibv_query_pkey(ibv_context* context, uint8_t port_num, int index, __be16* pkey) {
    const Device& device = device_of(context);
    const Gate gate("ibv_query_pkey", &device);
    if (gate.error) return fail_negative(gate.error);
    const std::vector<uint16_t> pkeys = device.port().pkeys;
    if (port_num != device.profile.ports || size_t(index) >= pkeys.size())
        return fail_negative(EINVAL);
    *pkey = htobe16(pkeys[size_t(index)]);
    return 0;
}

int ibv_get_pkey_index(ibv_context* context, uint8_t port_num, __be16 pkey) {
    const Device& device = device_of(context);
    const std::vector<uint16_t> pkeys = device.port().pkeys;
    const auto found = std::ranges::find(pkeys, be16toh(pkey));
    if (port_num != device.profile.ports || found == pkeys.end()) return fail_negative(EINVAL);
    return int(found - pkeys.begin());
}
