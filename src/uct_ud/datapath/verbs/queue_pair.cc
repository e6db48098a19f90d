#include "uct_ud/datapath/verbs/queue_pair.h"

#include <algorithm>
#include <array>

#include "uct_ud/datapath/verbs/errors.h"

namespace uct_ud::verbs {
namespace {

bool is_unsupported(int error) noexcept { return error == EOPNOTSUPP || error == ENOSYS; }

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

Error QueuePair::open(const Port& port, const Sizes& sizes, std::uint32_t wanted_inline,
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
    error = create_qp(port.pd(), sizes, wanted_inline, signal_all);
    if (error != 0) {
        return pinning_failed(name, "create a UD queue pair", error, sizes.locked_bytes());
    }
    return {};
}

// A flush completes every work request, signaled or not, so each has room.
int QueuePair::create_cqs(ibv_context* context, const Sizes& sizes) noexcept {
    const auto create_cq = [&](CqHandle& cq, std::uint32_t entries) {
        return create(cq, [&] {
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
        max_inline_ = std::min(bytes, request.cap.max_inline_data);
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

int QueuePair::initialize(const Port& port) noexcept {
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
