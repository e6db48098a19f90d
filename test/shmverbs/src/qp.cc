// Queue pairs: creation and the state machine.
#include "objects.h"

namespace shmverbs {
namespace {

std::atomic<uint32_t> qps_created;

bool is_valid(const ibv_qp_cap& cap, const Profile& profile) {
    return std::max(cap.max_send_wr, cap.max_recv_wr) <= profile.max_wr &&
           std::max(cap.max_send_sge, cap.max_recv_sge) <= std::min(profile.max_sge, kMaxSge) &&
           (cap.max_inline_data <= profile.max_inline || profile.ignores_inline_request);
}

// Whether a UD QP may make this transition with these attributes.
bool is_allowed(ibv_qp_state from, ibv_qp_state to, int mask) {
    constexpr int kInitAttributes = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
    const auto takes = [&](int required, int optional) {
        return (mask & required) == required && !(mask & ~(required | optional | IBV_QP_STATE));
    };
    switch (to) {
        case IBV_QPS_RESET:
        case IBV_QPS_ERR:
            return takes(0, 0);
        case IBV_QPS_INIT:
            return from == IBV_QPS_RESET ? takes(kInitAttributes, 0)
                                         : from == IBV_QPS_INIT && takes(0, kInitAttributes);
        case IBV_QPS_RTR:
            return from == IBV_QPS_INIT && takes(0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY);
        case IBV_QPS_RTS:
            return (from == IBV_QPS_RTR || from == IBV_QPS_RTS || from == IBV_QPS_SQE) &&
                   takes(from == IBV_QPS_RTR ? IBV_QP_SQ_PSN : 0, IBV_QP_CUR_STATE | IBV_QP_QKEY);
        default:
            return false;
    }
}

// They stay in the queue, and give no slot back.
void disown_entries(Cq& cq, const Qp& qp) {
    for (uint32_t i = 0; i < cq.entries.size(); ++i) {
        if (cq.entries.peek(i).wc.qp_num == qp.qp_num) cq.entries.peek(i).slots = 0;
    }
}

void reset(Qp& qp, bool keep_completions) {
    for (Cq* cq : {&qp.sent(), &qp.received()}) {
        if (keep_completions) {
            disown_entries(*cq, qp);
        } else {
            cq->remove_entries_of(qp);
        }
    }
    qp.late_sends.clear();
    qp.receives.clear();
    qp.receive_sges.clear();
    qp.unsignaled = 0;
    qp.flushes_sends = qp.flushes_receives = false;
    qp.free_sends = qp.cap.max_send_wr;
    qp.free_receives = qp.cap.max_recv_wr;
}

}  // namespace

Qp::Qp(Context& owner, const ibv_qp_cap& cap, std::unique_ptr<SharedFile> file)
    : ibv_qp{.context = &owner.context,
             .qp_num = file->number(),
             .state = IBV_QPS_RESET,
             .qp_type = IBV_QPT_UD},
      owner(owner),
      cap(cap),
      mtu(device_of(context).profile.mtu),
      lid(device_of(context).port().lid),
      free_sends(cap.max_send_wr),
      late_sends(owner.late_dma ? cap.max_send_wr : 0),
      free_receives(cap.max_recv_wr),
      receives(cap.max_recv_wr),
      receive_sges(cap.max_recv_wr * cap.max_recv_sge),
      inbox(std::move(file), owner.bell_file->number()),
      gid(device_of(context).port().gid_at(0).gid) {}

void enter_error_state(Qp& qp) {
    qp.state = IBV_QPS_ERR;
    run_late_sends(qp);
    flush_receives(qp);
}

}  // namespace shmverbs

using namespace shmverbs;

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) {
    Device& device = device_of(pd->context);
    const Gate gate("ibv_create_qp", &device);
    if (gate.error) return fail_null(gate.error);
    const Profile& profile = device.profile;
    if (attr->qp_type != IBV_QPT_UD || attr->srq ||
        profile.no_datagrams == NoDatagrams::kRefusesQueuePairs)
        return fail_null(EOPNOTSUPP);
    if (!attr->send_cq || attr->send_cq->context != pd->context || !attr->recv_cq ||
        attr->recv_cq->context != pd->context || !is_valid(attr->cap, profile))
        return fail_null(EINVAL);
    const uint32_t ordinal = qps_created++;
    auto file = SharedFile::create(
        inbox_kind(device.host).c_str(),
        profile.first_qpn ? profile.first_qpn : (uint32_t(getpid()) * 256 + ordinal) & kQpnMask);
    if (!file) return nullptr;

    attr->cap.max_inline_data = std::max(attr->cap.max_inline_data, profile.least_inline);
    if (profile.ignores_inline_request) attr->cap.max_inline_data = 0;
    device.count(&Objects::qps, 1);
    Context& context = context_of(pd->context);
    auto* qp = new Qp(context, attr->cap, std::move(file));
    qp->qp_context = attr->qp_context;
    qp->pd = pd;
    qp->send_cq = attr->send_cq;
    qp->recv_cq = attr->recv_cq;
    qp->signal_all = attr->sq_sig_all;
    qp->random = (config.seed << 20) + ordinal;

    Guard guard(context.lock);
    context.qps.push_back(qp);
    qp->received().receivers.push_back(qp);
    qp->inbox.arm(qp->received().armed);
    ++qp->received().users;
    ++qp->sent().users;
    ++static_cast<Pd*>(pd)->users;
    if (Pd* base = static_cast<Pd*>(pd)->base) {
        qp->parent_domain = static_cast<Pd*>(pd);
        qp->pd = base;
        device.count(&Objects::lock_free_qps, 1);
    }
    if (profile.late_polls || profile.late_ns) start_notifier(context);
    return qp;
}

int ibv_destroy_qp(ibv_qp* handle) {
    auto* qp = static_cast<Qp*>(handle);
    const Inside inside;
    device_of(qp->context).count(&Objects::qps, -1);
    Guard guard(qp->owner.lock);
    reset(*qp, false);
    std::erase(qp->owner.qps, qp);
    std::erase(qp->received().receivers, qp);
    --qp->received().users;
    --qp->sent().users;
    --(qp->parent_domain ? qp->parent_domain : static_cast<Pd*>(qp->pd))->users;
    if (qp->parent_domain) device_of(qp->context).count(&Objects::lock_free_qps, -1);
    delete qp;
    return 0;
}

int ibv_modify_qp(ibv_qp* handle, ibv_qp_attr* attr, int mask) {
    Qp& qp = *static_cast<Qp*>(handle);
    const Device& device = device_of(qp.context);
    const Gate gate("ibv_modify_qp", &device);
    if (gate.error) return fail(gate.error);
    Guard guard(qp.owner.lock);
    deliver_all(qp);
    const ibv_qp_state next = mask & IBV_QP_STATE ? attr->qp_state : qp.state;
    if (!is_allowed(qp.state, next, mask) ||
        (mask & IBV_QP_PORT && attr->port_num != device.profile.ports) ||
        (mask & IBV_QP_PKEY_INDEX && attr->pkey_index >= device.port().pkeys.size()))
        return fail(EINVAL);
    if (mask & IBV_QP_PKEY_INDEX) qp.pkey_index = attr->pkey_index;
    if (mask & IBV_QP_QKEY) qp.qkey = attr->qkey;
    if (mask & IBV_QP_SQ_PSN) qp.sq_psn = attr->sq_psn & 0xffffff;
    if (next == IBV_QPS_RESET && device.profile.corrupted_by_reset)
        violation("qp %#x: after a reset, completions name the wrong buffers", qp.qp_num);
    if (next == IBV_QPS_RESET) reset(qp, device.profile.fails_like_soft_roce);
    if (next == IBV_QPS_ERR) enter_error_state(qp);
    qp.state = next;
    return 0;
}

int ibv_query_qp(ibv_qp* handle, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init_attr) {
    constexpr int kEfaMask =
        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY | IBV_QP_SQ_PSN | IBV_QP_CAP;
    Qp& qp = *static_cast<Qp*>(handle);
    const Device& device = device_of(qp.context);
    const Gate gate("ibv_query_qp", &device);
    if (gate.error) return fail(gate.error);
    if (device.is_efa() && mask & ~kEfaMask) return fail(EOPNOTSUPP);
    Guard guard(qp.owner.lock);
    *attr = {.qp_state = qp.state,
             .cur_qp_state = qp.state,
             .path_mtu = mtu_code(qp.mtu),
             .qkey = qp.qkey,
             .sq_psn = qp.sq_psn,
             .cap = qp.cap,
             .pkey_index = qp.pkey_index,
             .port_num = device.profile.ports};
    *init_attr = {.qp_context = qp.qp_context,
                  .send_cq = qp.send_cq,
                  .recv_cq = qp.recv_cq,
                  .cap = qp.cap,
                  .qp_type = IBV_QPT_UD,
                  .sq_sig_all = qp.signal_all};
    return 0;
}
