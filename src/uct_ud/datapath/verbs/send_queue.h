// Posts sends, and turns whatever the device reports into a count of posts finished in order.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "uct_ud/datapath/datapath.h"
#include "uct_ud/datapath/verbs/errors.h"
#include "uct_ud/datapath/verbs/routes.h"

namespace uct_ud::verbs {

static_assert(Post::kSignaled == IBV_SEND_SIGNALED && Post::kInline == IBV_SEND_INLINE);
static_assert(sizeof(Piece) == sizeof(ibv_sge) &&
              offsetof(Piece, length) == offsetof(ibv_sge, length) &&
              offsetof(Piece, key) == offsetof(ibv_sge, lkey));

/// Posts are numbered from 1, and the number is the wr_id. A post that the device never gets is
/// numbered too, and finishes in order.
///
/// One slot of the device's queue is kept for the marker: a signaled send of one byte to a queue
/// pair that cannot exist, whose completion covers the unsignaled posts before it.
class SendQueue {
  public:
    struct Setup {
        ibv_qp* qp = nullptr;
        AhRoute* own_port = nullptr;
        Piece marker_byte;  ///< Registered and constant. Broadcom fails a send that is empty.
        std::uint32_t slots = 0;
        std::uint32_t mtu = 0;
        bool ordered = true;  ///< If not, the queue pair signals every send.
    };

    SendQueue(Routes& routes, Faults& faults) noexcept : routes_{routes}, faults_{faults} {}
    SendQueue(const SendQueue&) = delete;
    SendQueue& operator=(const SendQueue&) = delete;
    ~SendQueue() = default;

    /// May throw std::bad_alloc.
    void open(const Setup& setup);

    template <std::size_t kCount>
    void post_one(std::span<const Piece, kCount> pieces, std::uint32_t flags,
                  const Destination& to) noexcept {
        std::uint64_t length = 0;
        for (const Piece& piece : pieces) length += piece.length;
        if (length > length_limit_ || handle_of(to) == nullptr) [[unlikely]] {
            post_one_carefully(pieces.data(), flags, to, kCount);
            return;
        }
        ibv_send_wr& request = singles_[kCount - 1];
        fill(request, pieces.data(), flags, to, ++posted_);
        if (ibv_post_send(qp_, &request, &refused_) != 0) [[unlikely]] {
            on_refusal(request);
        }
    }
    void post(std::span<const Post> posts) noexcept;
    void signal_tail() noexcept;

    /// Reads the device's completions.
    void collect() noexcept {
        if (!idle()) poll_completions();
    }
    /// The posts that have finished since the last call.
    [[nodiscard]] std::uint32_t take_finished() noexcept {
        return static_cast<std::uint32_t>(finished_ - std::exchange(reported_, finished_));
    }
    [[nodiscard]] bool has_finished() const noexcept { return finished_ != reported_; }
    [[nodiscard]] std::uint64_t posted() const noexcept { return posted_; }
    [[nodiscard]] std::uint64_t finished() const noexcept { return finished_; }
    /// The device holds nothing of ours.
    [[nodiscard]] bool idle() const noexcept { return finished_ == posted_ && marker_ == 0; }

    /// While paused, posts are lost without reaching the device.
    void set_paused(bool paused) noexcept { length_limit_ = paused ? 0 : mtu_; }
    /// For when the queue pair has been reset or destroyed.
    void finish_all() noexcept;

  private:
    static constexpr std::uint64_t kMarkerBit = std::uint64_t{1} << 63U;

    static ibv_ah* handle_of(const Destination& to) noexcept {
        return static_cast<const AhRoute*>(to.route)->ah.get();
    }
    static void fill(ibv_send_wr& request, const Piece* pieces, std::uint32_t flags,
                     const Destination& to, std::uint64_t number) noexcept {
        request.wr_id = number;
        request.sg_list = reinterpret_cast<ibv_sge*>(const_cast<Piece*>(pieces));
        request.send_flags = flags;
        request.wr.ud = {handle_of(to), to.port, to.qkey};
    }

    [[gnu::cold, gnu::noinline]] void post_one_carefully(const Piece* pieces, std::uint32_t flags,
                                                         const Destination& to,
                                                         std::uint32_t count) noexcept;
    [[gnu::cold]] void post_carefully(const Post& post) noexcept;
    [[gnu::cold, gnu::noinline]] void on_refusal(ibv_send_wr& request) noexcept;
    [[nodiscard]] const ibv_send_wr* take_refused() noexcept;
    void give_up() noexcept;
    void lose_last(std::uint32_t flags) noexcept;
    void post_marker() noexcept;
    void poll_completions() noexcept;
    void advance() noexcept;
    [[nodiscard]] std::uint64_t& done_slot(std::uint64_t number) noexcept {
        return done_[number & (done_.size() - 1)];
    }

    /// For one piece and for two. Also the record of the last post_one() of each.
    std::array<ibv_send_wr, 2> singles_{};
    ibv_qp* qp_ = nullptr;
    std::uint64_t posted_ = 0;
    std::uint32_t length_limit_ = 0;  ///< 0 while paused, which spares the fast path a test.
    std::uint32_t mtu_ = 0;
    ibv_send_wr* refused_ = nullptr;  ///< Null except just after a failed post.

    std::uint64_t finished_ = 0;
    std::uint64_t reported_ = 0;
    std::uint64_t covered_ = 0;  ///< Posts up to here are known to need no marker.
    std::uint64_t marker_ = 0;   ///< The wr_id of the marker in the device, if any.
    bool marker_owed_ = false;   ///< Another is needed once that one has completed.
    bool ordered_ = true;
    /// The numbers of posts that are over, but wait for earlier ones.
    std::vector<std::uint64_t> done_;

    AhRoute* own_port_ = nullptr;
    Piece marker_byte_;
    Routes& routes_;
    Faults& faults_;
    std::array<ibv_send_wr, kMaxPostBatch> chain_{};
    std::array<ibv_wc, 16> completions_{};
};

}  // namespace uct_ud::verbs
