#include "uct_ud/datapath/verbs/receive_queue.h"

#include <algorithm>
#include <cstdlib>
#include <span>
#include <utility>

namespace uct_ud::verbs {
namespace {

std::uint64_t buffer_of(const std::byte* datagram) noexcept {
    return reinterpret_cast<std::uintptr_t>(datagram) - kGrhSize;
}

}  // namespace

void ReceiveQueue::open(ibv_qp* qp, const ibv_mr& memory, const Sizes& sizes) {
    qp_ = qp;
    cq_ = qp->recv_cq;
    slots_ = sizes.receive_slots;
    poll_batch_ = static_cast<int>(std::clamp(slots_ / 8, 1U, kMaxPollBatch));
    repost_batch_ = std::clamp(slots_ / 16, 1U, kMaxRepostBatch);
    for (std::uint32_t i = 0; i < batch_.size(); ++i) batch_[i].slot = i;
    for (std::size_t i = 0; i < chain_.size(); ++i) {
        Link& link = chain_[i];
        link.target = {.length = kGrhSize + kReceiveCapacity, .lkey = memory.lkey};
        link.request = {.sg_list = &link.target, .num_sge = 1};
        if (i > 0) chain_[i - 1].request.next = &link.request;
    }
    // Each datagram then starts a cache line.
    first_buffer_ = reinterpret_cast<std::uintptr_t>(memory.addr) + sizes.receive_lead - kGrhSize;
    stride_ = sizes.receive_stride();
    circulating_.resize(sizes.receive_buffers());
    std::fill_n(circulating_.begin(), slots_, 1);
    waiting_.reserve(slots_);
    spares_.reserve(sizes.spare_buffers);
    aside_ = first_buffer_ + (circulating_.size() - 1) * stride_;
    for (std::size_t index = circulating_.size() - 1; index-- > slots_;) {
        spares_.push_back(first_buffer_ + index * stride_);
    }
}

std::uint32_t ReceiveQueue::guaranteed_depth() const noexcept {
    return slots_ - static_cast<std::uint32_t>(poll_batch_) - (repost_batch_ - 1);
}

int ReceiveQueue::fill() noexcept {
    peeked_ = 0;
    waiting_.clear();
    const std::span used{chain_.data(), used_};
    for (std::size_t index = circulating_.size(); index-- > 0;) {
        const Buffer buffer = first_buffer_ + index * stride_;
        const auto holds_it = [&](const Link& link) { return link.target.addr == buffer; };
        if (circulating_[index] != 0 && std::ranges::none_of(used, holds_it))
            waiting_.push_back(buffer);
    }
    const int error = post_waiting();
    plan_detour();
    return error;
}

int ReceiveQueue::post_waiting() noexcept {
    for (; !waiting_.empty(); waiting_.pop_back()) {
        ibv_sge target = chain_[0].target;
        target.addr = waiting_.back();
        ibv_recv_wr request{.wr_id = target.addr, .sg_list = &target, .num_sge = 1};
        ibv_recv_wr* refused = nullptr;
        if (const int error = ibv_post_recv(qp_, &request, &refused)) {
            faults_.add();
            if (refused == nullptr) faults_.demand_reset();
            return std::abs(error);
        }
    }
    return 0;
}

void ReceiveQueue::repost_used() noexcept {
    const std::span used{chain_.data(), std::exchange(used_, 0)};
    if (used.empty()) return;
    ibv_recv_wr* const rest = std::exchange(used.back().request.next, nullptr);
    ibv_recv_wr* refused = nullptr;
    const int error = ibv_post_recv(qp_, &used.front().request, &refused);
    used.back().request.next = rest;
    if (error == 0) [[likely]] {
        return;
    }
    faults_.add();
    if (refused == nullptr) faults_.demand_reset();
    for (; refused != nullptr && refused != rest; refused = refused->next) {
        waiting_.push_back(refused->wr_id);
    }
}

void ReceiveQueue::repost() noexcept {
    repost_used();
    // After a refusal that named no request, the first of these may be posted already.
    if (!waiting_.empty() && !faults_.needs_reset) post_waiting();
}

void ReceiveQueue::plan_detour() noexcept {
    detour_at_ = qp_ == nullptr || peeked_ != 0 || !waiting_.empty() ? 0 : repost_batch_;
}

ReceivedBatch ReceiveQueue::poll_with_upkeep() noexcept {
    if (qp_ == nullptr) return {};
    repost();
    const int peeked = std::exchange(peeked_, 0);
    plan_detour();
    if (peeked == 0) return poll_device();
    ReceivedBatch batch = lend(peeked);
    batch.drained = 0;  // more may have come since
    return batch;
}

bool ReceiveQueue::peek() noexcept {
    if (qp_ == nullptr) return false;
    repost();
    if (peeked_ == 0) peeked_ = ibv_poll_cq(cq_, poll_batch_, completions_.data());
    plan_detour();
    return peeked_ != 0;
}

ReceivedBatch ReceiveQueue::lend(int count) noexcept {
    batch_start_ = used_;
    if (count < 0) [[unlikely]] {
        return lend_around_failures(count);
    }
    const ibv_wc* completion = completions_.data();
    Received* packet = batch_.data();
    const ibv_wc* const end = completion + count;
    Link* link = &chain_[used_];
#pragma GCC unroll 4
    for (; completion != end; ++completion, ++packet, ++link) {
        if (!lend_one(*completion, *packet, *link)) return lend_around_failures(count);
    }
    used_ += static_cast<std::uint32_t>(count);
    return {batch_.data(), static_cast<std::uint32_t>(count), count < poll_batch_};
}

ReceivedBatch ReceiveQueue::lend_around_failures(int count) noexcept {
    if (count < 0) {
        faults_.add();
        faults_.demand_reset();
        return {};
    }
    std::uint32_t good = 0;
    for (const ibv_wc& completion :
         std::span{completions_.data(), static_cast<std::size_t>(count)}) {
        if (holds_datagram(completion)) {
            batch_[good] = {datagram_in(completion.wr_id), datagram_length(completion), good};
            ++good;
        } else if (completion.status == IBV_WC_WR_FLUSH_ERR) {
            faults_.on_flushed();  // an empty buffer is no lost packet
        } else {
            faults_.add();
        }
        chain_[used_++].point_at(completion.wr_id);
    }
    // The links of the good ones go first, in their order, where retain() looks for them.
    for (std::uint32_t i = 0, link = batch_start_; i < good; ++i, ++link) {
        const Buffer buffer = buffer_of(batch_[i].data);
        while (chain_[link].target.addr != buffer) ++link;
        chain_[link].point_at(chain_[batch_start_ + i].target.addr);
        chain_[batch_start_ + i].point_at(buffer);
    }
    return {batch_.data(), good, count < poll_batch_};
}

void ReceiveQueue::replace(const Received& packet, Buffer substitute) noexcept {
    chain_[batch_start_ + packet.slot].point_at(substitute);
    circulating_[index_of(substitute)] = 1;
    circulating_[index_of(buffer_of(packet.data))] = 0;
}

const std::byte* ReceiveQueue::retain(const Received& packet) noexcept {
    replace(packet, spares_.back());
    spares_.pop_back();
    return packet.data;
}

void ReceiveQueue::set_aside(const Received& packet) noexcept {
    const Buffer buffer = buffer_of(packet.data);
    if (circulating_[index_of(buffer)] != 0) replace(packet, std::exchange(aside_, buffer));
}

void ReceiveQueue::release(const std::byte* retained) noexcept {
    spares_.push_back(buffer_of(retained));
}

void ReceiveQueue::detach() noexcept {
    qp_ = nullptr;
    plan_detour();
}

}  // namespace uct_ud::verbs
