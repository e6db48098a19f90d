// Thread domains and single-threaded CQs. They are only counted: the context's lock stays.
#include "objects.h"

namespace shmverbs {
namespace {

ibv_td* alloc_td(ibv_context* context, ibv_td_init_attr*) {
    const Gate gate("ibv_alloc_td", &device_of(context));
    if (gate.error) return fail_null(gate.error);
    device_of(context).count(&Objects::thread_domains, 1);
    return new ibv_td{context};
}

int dealloc_td(ibv_td* td) {
    device_of(td->context).count(&Objects::thread_domains, -1);
    delete td;
    return 0;
}

ibv_pd* alloc_parent_domain(ibv_context* context, ibv_parent_domain_init_attr* attr) {
    if (!attr->pd || !attr->td) return fail_null(EINVAL);
    auto* parent = static_cast<Pd*>(ibv_alloc_pd(context));
    if (!parent) return nullptr;
    Guard guard(context_of(context).lock);
    parent->base = static_cast<Pd*>(attr->pd);
    ++parent->base->users;
    return parent;
}

// It can be polled only by ibv_poll_cq().
ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attr) {
    if (attr->comp_mask != IBV_CQ_INIT_ATTR_MASK_FLAGS ||
        attr->flags != IBV_CREATE_CQ_ATTR_SINGLE_THREADED)
        return fail_null(EOPNOTSUPP);
    ibv_cq* cq = ibv_create_cq(context, int(attr->cqe), attr->cq_context, attr->channel,
                               int(attr->comp_vector));
    if (!cq) return nullptr;
    static_cast<Cq*>(cq)->lock_free = true;
    device_of(context).count(&Objects::lock_free_cqs, 1);
    return reinterpret_cast<ibv_cq_ex*>(cq);
}

}  // namespace

void offer_lock_free_queues(Context& context) {
    context.alloc_td = alloc_td;
    context.dealloc_td = dealloc_td;
    context.alloc_parent_domain = alloc_parent_domain;
    context.create_cq_ex = create_cq_ex;
}

}  // namespace shmverbs
