#include "uct_ud/datapath/verbs/send_queue.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace uct_ud::verbs {
namespace {

constexpr int kMarkerAttempts = 3;

std::uint64_t length_of(const Post& post) noexcept {
    std::uint64_t length = post.pieces[0].length;
    for (std::uint32_t i = 1; i < post.piece_count; ++i) length += post.pieces[i].length;
    return length;
}

}  // namespace

void SendQueue::open(const Setup& setup) {
    done_.resize(std::bit_ceil(setup.slots));
    qp_ = setup.qp;
    own_port_ = setup.own_port;
    marker_byte_ = setup.marker_byte;
    length_limit_ = mtu_ = setup.mtu;
    ordered_ = setup.ordered;
    singles_ = {{{.num_sge = 1, .opcode = IBV_WR_SEND}, {.num_sge = 2, .opcode = IBV_WR_SEND}}};
    for (std::size_t i = 0; i < chain_.size(); ++i) {
        chain_[i].opcode = IBV_WR_SEND;
        if (i > 0) chain_[i - 1].next = &chain_[i];
    }
}

void SendQueue::post(std::span<const Post> posts) noexcept {
    if (posts.empty()) return;
    // Using the end of the chain leaves its links as they are.
    ibv_send_wr* const first = chain_.data() + (chain_.size() - posts.size());
    ibv_send_wr* request = first;
    std::uint64_t number = posted_;
    for (const Post& post : posts) {
        if (length_of(post) > length_limit_ || handle_of(post.destination) == nullptr)
            [[unlikely]] {
            for (const Post& each : posts) post_carefully(each);
            return;
        }
        fill(*request, post.pieces, post.flags, post.destination, ++number);
        request++->num_sge = static_cast<int>(post.piece_count);
    }
    if (ibv_post_send(qp_, first, &refused_) == 0) [[likely]] {
        posted_ = number;
        if ((posts.back().flags & Post::kSignaled) != 0) covered_ = number;
        return;
    }
    const ibv_send_wr* refused = take_refused();
    const std::size_t taken =
        refused != nullptr ? static_cast<std::size_t>(refused - first) : posts.size();
    posted_ += taken;
    for (const Post& post : posts.subspan(taken)) post_carefully(post);
}

void SendQueue::post_one_carefully(const Piece* pieces, std::uint32_t flags, const Destination& to,
                                   std::uint32_t count) noexcept {
    post_carefully({pieces, count, flags, to});
}

void SendQueue::post_carefully(const Post& post) noexcept {
    ++posted_;
    // Devices disagree on an oversize send: some report success, some stop the queue pair.
    Destination to = post.destination;
    to.route = length_of(post) > length_limit_ ? nullptr
                                               : routes_.restore(*static_cast<AhRoute*>(to.route));
    if (to.route == nullptr) {
        ++faults_.count;
        lose_last(post.flags);
        return;
    }
    ibv_send_wr request{.num_sge = static_cast<int>(post.piece_count), .opcode = IBV_WR_SEND};
    fill(request, post.pieces, post.flags, to, posted_);
    if (ibv_post_send(qp_, &request, &refused_) != 0) on_refusal(request);
}

void SendQueue::on_refusal(ibv_send_wr& request) noexcept {
    request.wr_id = 0;  // it covers nothing
    if (take_refused() != nullptr) lose_last(request.send_flags);
}

const ibv_send_wr* SendQueue::take_refused() noexcept {
    faults_.add();
    // Soft-RoCE names no request when its doorbell fails. They are queued, and may never run.
    if (refused_ == nullptr) give_up();
    return std::exchange(refused_, nullptr);
}

void SendQueue::give_up() noexcept {
    faults_.demand_reset();
    set_paused(true);  // we no longer know how full the queue is
}

void SendQueue::lose_last(std::uint32_t flags) noexcept {
    done_slot(posted_) = posted_;
    advance();
    if ((flags & Post::kSignaled) != 0) signal_tail();
}

void SendQueue::signal_tail() noexcept {
    // Whoever paused the queue also sees to it that it drains.
    if (!ordered_ || length_limit_ == 0) return;
    for (const ibv_send_wr& last : singles_) {
        if ((last.send_flags & Post::kSignaled) != 0) covered_ = std::max(covered_, last.wr_id);
    }
    const std::uint64_t safe = std::max(covered_, finished_);
    std::uint64_t last_in_device = posted_;
    while (last_in_device > safe && done_slot(last_in_device) == last_in_device) --last_in_device;
    if (last_in_device == safe) return;
    if (marker_ != 0) {
        marker_owed_ = true;
    } else {
        post_marker();
    }
}

void SendQueue::post_marker() noexcept {
    for (int attempt = 0; attempt < kMarkerAttempts && routes_.restore(*own_port_) != nullptr;
         ++attempt) {
        ibv_send_wr request{.num_sge = 1, .opcode = IBV_WR_SEND};
        // No datagram is ever delivered to QP 0.
        fill(request, &marker_byte_, Post::kSignaled, {.route = own_port_}, kMarkerBit | posted_);
        if (ibv_post_send(qp_, &request, &refused_) == 0) {
            marker_ = request.wr_id;
            covered_ = posted_;
            return;
        }
        if (take_refused() == nullptr) break;
    }
    give_up();  // the only other way to get the buffers back
}

void SendQueue::poll_completions() noexcept {
    const int wanted = static_cast<int>(completions_.size());
    for (int count = wanted; count == wanted;) {
        count = ibv_poll_cq(qp_->send_cq, wanted, completions_.data());
        if (count == 0) break;
        if (count < 0) [[unlikely]] {
            faults_.add();
            give_up();
            break;
        }
        for (const ibv_wc& completion :
             std::span{completions_.data(), static_cast<std::size_t>(count)}) {
            if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
                faults_.add();
                if (completion.status == IBV_WC_WR_FLUSH_ERR) faults_.on_flushed();
            }
            if (completion.wr_id == marker_) marker_ = 0;
            const std::uint64_t number = completion.wr_id & ~kMarkerBit;
            if (ordered_) {
                finished_ = std::max(finished_, number);
            } else {
                done_slot(number) = number;
            }
        }
        advance();
    }
    if (marker_owed_ && marker_ == 0) [[unlikely]] {
        marker_owed_ = false;
        signal_tail();
    }
}

void SendQueue::advance() noexcept {
    while (done_slot(finished_ + 1) == finished_ + 1) ++finished_;
}

void SendQueue::finish_all() noexcept {
    finished_ = posted_;
    marker_ = 0;
    marker_owed_ = false;
}

}  // namespace uct_ud::verbs
