// The send queue of one card of a bond.
#pragma once

#include "uct_ud/datapath/datapath.h"

namespace uct_ud {

/// A bond's posts finish in order, so a card that stalls holds up all. Once it has been made to
/// give its posts up, it is on trial: it gets a copy of one small datagram at a time, until one
/// leaves.
class Rail {
  public:
    explicit Rail(std::unique_ptr<Datapath> device) noexcept : device_{std::move(device)} {}
    /// Before any post.
    Error open() noexcept;

    [[nodiscard]] Datapath& device() const noexcept { return *device_; }
    /// Whether post() may be called.
    [[nodiscard]] bool is_open() const noexcept { return state_ == State::kOpen; }
    [[nodiscard]] bool is_dead() const noexcept { return state_ == State::kDead; }

    void post(std::span<const Post> posts) noexcept {
        posted_ += posts.size();
        if ((posts.back().flags & Post::kSignaled) != 0) signaled_ = posted_;
        if (posts.size() > 1 || posts[0].piece_count > 1) return device_->post(posts);
        device_->post_one(*posts[0].pieces, posts[0].flags, posts[0].destination);
    }
    /// In place of post(). The caller has the datagram back at once, and most are lost.
    void try_out(const Post& post, Route* first_path) noexcept;
    /// Makes every post finish.
    void signal() noexcept {
        if (signaled_ == posted_) return;
        signaled_ = posted_;
        device_->signal_tail();
    }
    /// Asks the device what has finished.
    void collect() noexcept {
        if (finished_ != posted_) finished_ += device_->reap();
    }
    /// How many of the next `most` posts have finished. Each is counted once.
    [[nodiscard]] std::uint32_t take_finished(std::uint32_t most) noexcept {
        const auto count =
            static_cast<std::uint32_t>(std::min<std::uint64_t>(most, finished_ - taken_));
        taken_ += count;
        return count;
    }
    [[nodiscard]] bool owes_completion() const noexcept { return finished_ < signaled_; }
    [[nodiscard]] bool has_trial() const noexcept { return trial_route_ != nullptr; }

    /// For how long the device has owed a completion and given none. Call it regularly.
    [[nodiscard]] Nanos watch(Nanos now) noexcept;
    void put_on_trial() noexcept;
    /// Returns whether the trial has just been passed.
    [[nodiscard]] bool judge_trial() noexcept;
    void on_death() noexcept { state_ = State::kDead; }
    /// As Datapath::destroy_route(), though a trial may still use it or one of its further paths.
    void destroy_route(Route* route) noexcept;

  private:
    enum class State : std::uint8_t { kOpen, kOnTrial, kDead };

    /// Outlives the device, which reads it.
    std::unique_ptr<std::array<std::byte, kMinMtu>> trial_bytes_;
    std::unique_ptr<Datapath> device_;
    State state_ = State::kOpen;
    std::uint64_t posted_ = 0;
    std::uint64_t signaled_ = 0;
    std::uint64_t finished_ = 0;
    std::uint64_t taken_ = 0;

    Nanos stuck_since_ = kNever;
    std::uint64_t stuck_at_ = 0;  ///< `finished_` since then.
    std::uint32_t trial_key_ = 0;
    Route* trial_route_ = nullptr;  ///< While a trial is in the device.
    Route* trial_first_ = nullptr;  ///< The first path to its host.
    std::uint64_t errors_before_trial_ = 0;
    /// Those two, if they are to be destroyed after the trial.
    boost::container::static_vector<Route*, 2> doomed_;
};

}  // namespace uct_ud
