// Completion queues and completion channels.
#include "objects.h"

namespace shmverbs {

Completion& Cq::overflow() {
    if (!overrun) {
        overrun = true;
        violation("CQ of %d entries overran", cqe);
        context_of(context).async_events.push({{.cq = this}, IBV_EVENT_CQ_ERR});
    }
    return entries.front();  // nothing is polled from this CQ again
}

void Cq::raise_event() {
    armed = kNoPacket;
    for (Qp* qp : receivers) qp->inbox.arm(kNoPacket);
    ++events_raised;
    static_cast<Channel*>(channel)->events.push(this);
}

void Cq::remove_entries_of(const Qp& qp) {
    for (uint32_t left = entries.size(); left > 0; --left) {
        const Completion entry = entries.front();
        entries.pop();
        if (entry.wc.qp_num != qp.qp_num) entries.push() = entry;
    }
}

[[gnu::flatten]] int poll_cq(ibv_cq* handle, int wanted, ibv_wc* wc) {
    Cq& cq = *static_cast<Cq*>(handle);
    Context& context = context_of(cq.context);
    Guard guard(context.lock);
    if (context.late_dma) [[unlikely]] {
        ++context.polls;
        for (Qp* qp : context.qps) run_late_sends(*qp);
    }
    for (Qp* qp : cq.receivers) deliver_for_poll(*qp, uint32_t(std::max(wanted, 0)));
    if (cq.overrun) [[unlikely]]
        return -fail(EOVERFLOW);
    int count = 0;
    for (; count < wanted && cq.entries.size(); cq.entries.pop()) {
        const Completion& entry = cq.entries.front();
        wc[count++] = entry.wc;
        *entry.free_slots += entry.slots;
    }
    return count;
}

int scripted_poll_cq(ibv_cq* handle, int wanted, ibv_wc* wc) {
    const Gate gate("ibv_poll_cq", &device_of(handle->context));
    if (gate.error) return -fail(gate.error);
    const int count = poll_cq(handle, wanted, wc);
    for (int i = 0; i < count; ++i) {
        wc[i].byte_len |= device_of(handle->context).profile.length_metadata;
        if (wc[i].status == IBV_WC_SUCCESS) continue;
        wc[i].opcode = IBV_WC_RDMA_READ;  // undefined on hardware
        wc[i].byte_len = 1000;
    }
    return count;
}

int req_notify_cq(ibv_cq* handle, int solicited_only) {
    const Gate gate("ibv_req_notify_cq", &device_of(handle->context));
    if (gate.error) return fail(gate.error);
    Cq& cq = *static_cast<Cq*>(handle);
    if (!cq.channel) return 0;
    Context& context = context_of(cq.context);
    Guard guard(context.lock);
    start_notifier(context);
    // Packets that arrived before this call raise no event, as on hardware.
    for (Qp* qp : cq.receivers) deliver_all(*qp);
    cq.armed = std::max(cq.armed, solicited_only ? kSolicitedPackets : kAllPackets);
    for (Qp* qp : cq.receivers) {
        if (qp->inbox.arm(cq.armed) || next_arrival_ns(*qp, cq.armed) != UINT64_MAX)
            context.bell->ring();
    }
    return 0;
}

}  // namespace shmverbs

using namespace shmverbs;

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
    const Gate gate("ibv_create_comp_channel", &device_of(context));
    if (gate.error) return fail_null(gate.error);
    auto channel = std::make_unique<Channel>();
    channel->context = context;
    channel->fd = channel->events.fd();
    if (channel->fd < 0) return fail_null(EMFILE);
    device_of(context).count(&Objects::channels, 1);
    return channel.release();
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
    const Inside inside;
    Guard guard(context_of(channel->context).lock);
    if (channel->refcnt) return fail(EBUSY);
    device_of(channel->context).count(&Objects::channels, -1);
    delete static_cast<Channel*>(channel);
    return 0;
}

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                      int comp_vector) {
    Device& device = device_of(context);
    const Gate gate("ibv_create_cq", &device);
    if (gate.error) return fail_null(gate.error);
    if (cqe < 1 || uint32_t(cqe) > device.profile.max_cqe || comp_vector != 0)
        return fail_null(EINVAL);
    if (channel && !device.profile.completion_events) return fail_null(EOPNOTSUPP);
    device.count(&Objects::cqs, 1);
    auto* cq = new Cq(cqe);
    cq->context = context;
    cq->cq_context = cq_context;
    cq->channel = channel;
    Guard guard(context_of(context).lock);
    if (channel) ++channel->refcnt;
    return cq;
}

int ibv_destroy_cq(ibv_cq* handle) {
    const Inside inside;
    auto* cq = static_cast<Cq*>(handle);
    Context& context = context_of(cq->context);
    {
        Guard guard(context.lock);
        if (cq->users) return fail(EBUSY);
        context.async_events.remove_if([&](auto& event) { return event.element.cq == cq; });
        if (auto* channel = static_cast<Channel*>(cq->channel)) {
            cq->events_raised -=
                uint32_t(channel->events.remove_if([&](ibv_cq* c) { return c == cq; }));
            --channel->refcnt;
        }
    }
    // libibverbs waits for ever here.
    const std::atomic_ref acknowledged(cq->comp_events_completed);
    for (int waited_ms = 0; acknowledged != cq->events_raised; usleep(1000)) {
        if (++waited_ms == 1000) {
            violation("CQ destroyed with %u events taken and %u acknowledged", cq->events_raised,
                      acknowledged.load());
            break;
        }
    }
    device_of(cq->context).count(&Objects::cqs, -1);
    if (cq->lock_free) device_of(cq->context).count(&Objects::lock_free_cqs, -1);
    delete cq;
    return 0;
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
    if (!static_cast<Channel*>(channel)->events.pop(*cq)) return -1;
    *cq_context = (*cq)->cq_context;
    return 0;
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned count) {
    std::atomic_ref(cq->comp_events_completed) += count;
}
