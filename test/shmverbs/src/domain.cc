// Protection domains, memory regions and address handles.
#include <sys/mman.h>

#include "objects.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

using namespace shmverbs;

namespace {

bool is_mapped(void* address, size_t length) {
    const size_t offset = reinterpret_cast<uintptr_t>(address) % size_t(getpagesize());
    return msync(static_cast<char*>(address) - offset, offset + length, MS_ASYNC) == 0;
}

}  // namespace

ibv_pd* ibv_alloc_pd(ibv_context* context) {
    const Gate gate("ibv_alloc_pd", &device_of(context));
    if (gate.error) return fail_null(gate.error);
    device_of(context).count(&Objects::pds, 1);
    return new Pd{{.context = context}, 0};
}

int ibv_dealloc_pd(ibv_pd* handle) {
    const Inside inside;
    auto* pd = static_cast<Pd*>(handle);
    Guard guard(context_of(pd->context).lock);
    if (pd->users) return fail(EBUSY);
    device_of(pd->context).count(&Objects::pds, -1);
    if (pd->base) --pd->base->users;
    delete pd;
    return 0;
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* address, size_t length, uint64_t iova, unsigned access) {
    Device& device = device_of(pd->context);
    const Gate gate("ibv_reg_mr", &device);
    if (gate.error) return fail_null(gate.error);
    constexpr unsigned kRemoteWrites = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
    if (access & IBV_ACCESS_ON_DEMAND) return fail_null(EOPNOTSUPP);
    if (device.profile.needs_relaxed_ordering && !(access & IBV_ACCESS_RELAXED_ORDERING))
        return fail_null(EOPNOTSUPP);
    if (length == 0 || (access & kRemoteWrites && !(access & IBV_ACCESS_LOCAL_WRITE)))
        return fail_null(EINVAL);
    if (!is_mapped(address, length)) return fail_null(EFAULT);

    Context& context = context_of(pd->context);
    Guard guard(context.lock);
    if (context.free_regions.empty()) {
        if (context.regions.size() > kMaxMr) return fail_null(ENOMEM);
        context.free_regions.push_back(uint32_t(context.regions.size()));
        context.regions.emplace_back();
    }
    if (!device.pin(int64_t(length))) return fail_null(ENOMEM);
    device.count(&Objects::mrs, 1);
    const uint32_t index = context.free_regions.back();
    context.free_regions.pop_back();
    Region& region = context.regions[index];
    const uint32_t key = index << kKeyTagBits | (region.key + 1) % (1 << kKeyTagBits);
    region = {key, access, pd, iova, length, static_cast<char*>(address)};
    ++static_cast<Pd*>(pd)->users;
    return new ibv_mr{pd->context, pd, address, length, index, key, key};
}

ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* address, size_t length, uint64_t iova, int access) {
    return ibv_reg_mr_iova2(pd, address, length, iova, unsigned(access));
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* address, size_t length, int access) {
    return ibv_reg_mr_iova2(pd, address, length, reinterpret_cast<uintptr_t>(address),
                            unsigned(access));
}

int ibv_dereg_mr(ibv_mr* mr) {
    const Inside inside;
    device_of(mr->context).pin(-int64_t(mr->length));
    device_of(mr->context).count(&Objects::mrs, -1);
    Context& context = context_of(mr->context);
    Guard guard(context.lock);
    for (Qp* qp : context.qps) deliver_all(*qp);
    context.regions[mr->handle].pd = nullptr;
    context.free_regions.push_back(mr->handle);
    --static_cast<Pd*>(mr->pd)->users;
    delete mr;
    return 0;
}

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
    Device& device = device_of(pd->context);
    const Gate gate("ibv_create_ah", &device);
    if (gate.error) return fail_null(gate.error);
    const Profile& profile = device.profile;
    if (profile.no_datagrams == NoDatagrams::kRefusesHandles) return fail_null(EOPNOTSUPP);
    if (profile.no_datagrams == NoDatagrams::kFailsHandlesSilently) return nullptr;
    const bool global = attr->is_global;
    const PortGid source = device.port().gid_at(global ? attr->grh.sgid_index : 0);
    if (attr->port_num != profile.ports || source.is_hole() ||
        (!global && (profile.link != Link::kInfiniBand || profile.needs_grh))) {
        return fail_null(EINVAL);
    }
    if (global && attr->grh.flow_label >> 20 != 0) return fail_null(EINVAL);
    if (!device.take_handle()) return fail_null(ENOMEM);
    auto* ah = new Ah{{.context = pd->context, .pd = pd}, global, false, *attr, source};
    if (profile.link == Link::kRoce) ah->mac = find_mac(*ah);
    ah->reachable = leads_to_own_port(*ah);
    Guard guard(context_of(pd->context).lock);
    ++static_cast<Pd*>(pd)->users;
    return ah;
}

int ibv_destroy_ah(ibv_ah* ah) {
    const Inside inside;
    Context& context = context_of(ah->context);
    Guard guard(context.lock);
    for (Qp* qp : context.qps) {
        if (context.late_dma && has_send_with(*qp, *static_cast<Ah*>(ah))) {
            violation("qp %#x: address handle destroyed while a send with it was posted",
                      qp->qp_num);
        }
    }
    --static_cast<Pd*>(ah->pd)->users;
    device_of(ah->context).count(&Objects::ahs, -1);
    delete static_cast<Ah*>(ah);
    return 0;
}

int ibv_init_ah_from_wc(ibv_context*, uint8_t port, ibv_wc* wc, ibv_grh* grh, ibv_ah_attr* attr) {
    *attr = {.dlid = wc->slid, .sl = wc->sl, .port_num = port};
    if (wc->wc_flags & IBV_WC_GRH) {
        attr->is_global = 1;
        attr->grh.hop_limit = 0xff;
        memcpy(&attr->grh.dgid, &grh->sgid, sizeof(ibv_gid));
    }
    return 0;
}

ibv_ah* ibv_create_ah_from_wc(ibv_pd* pd, ibv_wc* wc, ibv_grh* grh, uint8_t port) {
    ibv_ah_attr attr;
    ibv_init_ah_from_wc(pd->context, port, wc, grh, &attr);
    return ibv_create_ah(pd, &attr);
}
