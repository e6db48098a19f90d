// Which posts the device has finished, and so which memory it may still read.
#pragma once

#include "uct_ud/memory/skb_pool.h"

namespace uct_ud {

/// Posts finish in order, so one number says it all: a completion covers every earlier post,
/// signaled or not. Only a completion moves that number; nothing from a peer does.
class SendLedger {
  public:
    SendLedger(SkbPool& pool, PostNumber start) noexcept
        : pool_{pool}, posted_{start}, signaled_{start}, finished_{start} {}

    /// Numbers a post of `skb`, which the device copies at once or else reads later. Requires
    /// that it is not marked device_holds.
    void add_post(Skb& skb, bool device_holds) noexcept {
        assert(!skb.marks.device_holds);
        skb.post = posted_ = posted_.next();
        if (device_holds) skb.marks.device_holds = true;
    }
    /// `copy` was posted in place of the overflow skb `original`.
    static void stand_in(const Skb& copy, Skb& original, bool must_outlive_post) noexcept {
        original.post = copy.post;
        original.marks.device_holds = must_outlive_post;
    }
    /// A completion will come for the latest post.
    void mark_signaled() noexcept { signaled_ = posted_; }

    void finish(std::uint32_t count) noexcept {
        assert(count <= unfinished());
        finished_ = finished_.plus(count);
        if (signaled_.before(finished_)) signaled_ = finished_;
        while (!parked_.empty() && !holds(parked_.front())) pool_.put(take_front(parked_));
    }

    /// The first founding rule: no ACK frees what the device may still read.
    /// For the owner that is done with `skb`: it returns to the pool once the device is done too.
    /// Returns whether that is still to come.
    bool release(Skb& skb) noexcept {
        if (holds(skb)) {
            parked_.push_back(skb);
            return true;
        }
        pool_.put(skb);
        return false;
    }

    /// Whether the device may still read it.
    [[nodiscard]] bool holds(const Skb& skb) const noexcept {
        return skb.marks.device_holds && !has_finished(skb.post);
    }
    [[nodiscard]] bool has_finished(PostNumber post) const noexcept {
        return !finished_.before(post);
    }
    /// Whether it will finish without another signaled post.
    [[nodiscard]] bool will_finish(PostNumber post) const noexcept {
        return !signaled_.before(post);
    }
    [[nodiscard]] bool expects_completion() const noexcept { return finished_ != signaled_; }
    [[nodiscard]] bool has_parked() const noexcept { return !parked_.empty(); }

    [[nodiscard]] PostNumber posted() const noexcept { return posted_; }
    [[nodiscard]] PostNumber finished() const noexcept { return finished_; }
    [[nodiscard]] std::uint32_t unfinished() const noexcept {
        return static_cast<std::uint32_t>(posted_.ahead_of(finished_));
    }
    [[nodiscard]] std::uint32_t unsignaled() const noexcept {
        return static_cast<std::uint32_t>(posted_.ahead_of(signaled_));
    }

  private:
    SkbPool& pool_;
    PostNumber posted_;
    PostNumber signaled_;
    PostNumber finished_;
    Fifo<Skb> parked_;  // held by the device alone
};

}  // namespace uct_ud
