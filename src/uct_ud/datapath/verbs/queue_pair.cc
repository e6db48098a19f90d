#include "uct_ud/datapath/verbs/queue_pair.h"

#include <algorithm>
#include <array>

#include "uct_ud/datapath/verbs/errors.h"

namespace uct_ud::verbs {
namespace {

/// Known limits are 0, 32, 48, 80, 96, 101 and several hundred.
std::uint32_t next_inline_to_try(std::uint32_t refused) noexcept {
    return refused > 256 ? refused / 2 : (refused - 1) / 16 * 16;
}

int discard_completions(ibv_cq* cq) noexcept {
    std::array<ibv_wc, 32> completions{};
    for (;;) {
        const int count = ibv_poll_cq(cq, completions.size(), completions.data());
        if (count <= 0) return count == 0 ? 0 : EIO;
    }
}

}  // namespace

bool refuses_datagrams(const DevicePort& port) noexcept {
    const CqHandle cq{ibv_create_cq(port.context(), 2, nullptr, nullptr, 0)};
    if (!cq) return false;
    ibv_qp_init_attr request{
        .send_cq = cq.get(), .recv_cq = cq.get(), .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_UD};
    QpHandle qp;
    return is_unsupported(create(qp, [&] { return ibv_create_qp(port.pd(), &request); }));
}

Error QueuePair::open(const DevicePort& port, const Sizes& sizes, std::uint32_t wanted_inline,
                      bool signal_all) noexcept {
    const char* name = port.name.c_str();
    ibv_context* context = port.context();
    int error = create(channel_, [&] { return ibv_create_comp_channel(context); });
    if (error == 0) error = make_non_blocking(channel_->fd);
    if (error != 0 && !is_unsupported(error)) {
        return call_failed(name, "create a completion channel", error);
    }
    error = create_cqs(context, sizes);
    if (is_unsupported(error) && channel_) {  // as on EFA without interrupts
        send_cq_.reset();
        channel_.reset();
        error = create_cqs(context, sizes);
    }
    if (error != 0) {
        return pinning_failed(name, "create a completion queue", error, sizes.locked_bytes());
    }
    const std::uint32_t mtu = port.address.mtu;
    error = create_qp(lock_free_domain(port), sizes, std::min(wanted_inline, mtu), signal_all);
    // A provider rounds the room up. The surplus is free, but a size that was set is also a limit.
    max_inline_ = std::min(
        max_inline_, wanted_inline == Config{}.max_inline ? mtu : std::min(wanted_inline, mtu));
    if (error != 0) {
        return pinning_failed(name, "create a UD queue pair", error, sizes.locked_bytes());
    }
    return {};
}

// Few providers have thread domains, and those have a limited number.
ibv_pd* QueuePair::lock_free_domain(const DevicePort& port) noexcept {
    ibv_td_init_attr no_options{};
    thread_domain_.reset(ibv_alloc_td(port.context(), &no_options));
    if (!thread_domain_) return port.pd();
    ibv_parent_domain_init_attr parts{.pd = port.pd(), .td = thread_domain_.get()};
    parent_domain_.reset(ibv_alloc_parent_domain(port.context(), &parts));
    return parent_domain_ ? parent_domain_.get() : port.pd();
}

// A flush completes every work request, signaled or not, so each has room.
int QueuePair::create_cqs(ibv_context* context, const Sizes& sizes) noexcept {
    const auto create_cq = [&](CqHandle& cq, std::uint32_t entries) {
        ibv_cq_init_attr_ex lock_free{.cqe = entries,
                                      .channel = channel_.get(),
                                      .wc_flags = IBV_WC_EX_WITH_BYTE_LEN,
                                      .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
                                      .flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED};
        return create(cq, [&] {
            if (ibv_cq_ex* made = ibv_create_cq_ex(context, &lock_free))
                return ibv_cq_ex_to_cq(made);
            return ibv_create_cq(context, static_cast<int>(entries), nullptr, channel_.get(), 0);
        });
    };
    const int error = create_cq(send_cq_, sizes.send_slots);
    return error != 0 ? error : create_cq(receive_cq_, sizes.receive_slots);
}

// No device tells its inline limit, so we search for it.
int QueuePair::create_qp(ibv_pd* pd, const Sizes& sizes, std::uint32_t wanted_inline,
                         bool signal_all) noexcept {
    for (std::uint32_t bytes = wanted_inline;; bytes = next_inline_to_try(bytes)) {
        ibv_qp_init_attr request{.send_cq = send_cq_.get(),
                                 .recv_cq = receive_cq_.get(),
                                 .cap = {.max_send_wr = sizes.send_slots,
                                         .max_recv_wr = sizes.receive_slots,
                                         .max_send_sge = sizes.pieces,
                                         .max_recv_sge = 1,
                                         .max_inline_data = bytes},
                                 .qp_type = IBV_QPT_UD,
                                 .sq_sig_all = signal_all ? 1 : 0};
        const int error = create(qp_, [&] { return ibv_create_qp(pd, &request); });
        max_inline_ = request.cap.max_inline_data;
        if (error == 0 || bytes == 0) return error;
    }
}

ibv_qp_state QueuePair::state() const noexcept {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr initial{};
    const bool known = ibv_query_qp(qp_.get(), &attributes, IBV_QP_STATE, &initial) == 0;
    return known ? attributes.qp_state : IBV_QPS_UNKNOWN;
}

int QueuePair::move_to(ibv_qp_state state, int mask, ibv_qp_attr attributes) noexcept {
    attributes.qp_state = state;
    return ibv_modify_qp(qp_.get(), &attributes, IBV_QP_STATE | mask);
}

// Some providers purge the completions of a reset queue pair, and some leave them.
int QueuePair::reset() noexcept {
    if (const int error = move_to(IBV_QPS_RESET)) return error;
    if (const int error = discard_completions(send_cq_.get())) return error;
    return discard_completions(receive_cq_.get());
}

int QueuePair::initialize(const DevicePort& port) noexcept {
    return move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
                   {.qkey = kQkey, .pkey_index = port.slots.pkey, .port_num = port.number});
}

int QueuePair::start() noexcept {
    const int error = move_to(IBV_QPS_RTR);
    return error != 0 ? error : move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN);
}

int QueuePair::resume_sending() noexcept { return move_to(IBV_QPS_RTS); }

bool QueuePair::arm(bool want_sends) noexcept {
    if (!channel_) return false;
    ibv_cq* cq = nullptr;
    void* unused = nullptr;
    // Destroying a completion queue waits for ever for an event that was not acknowledged.
    while (ibv_get_cq_event(channel_.get(), &cq, &unused) == 0) ibv_ack_cq_events(cq, 1);
    return qp_ && ibv_req_notify_cq(receive_cq_.get(), 0) == 0 &&
           (!want_sends || ibv_req_notify_cq(send_cq_.get(), 0) == 0);
}

}  // namespace uct_ud::verbs
