#include "uct_ud/datapath/bond/rail.h"

#include <cstring>
#include <new>
#include <utility>

namespace uct_ud {

Error Rail::open() noexcept {
    trial_bytes_.reset(new (std::nothrow) std::array<std::byte, kMinMtu>);
    if (!trial_bytes_) return Error{Status::kNoMemory, "out of memory for a card: free some"};
    const Result<Registration*> registration = device_->register_memory(*trial_bytes_);
    if (!registration) return registration.error();
    trial_key_ = (*registration)->key;
    return {};
}

void Rail::try_out(const Post& post, Route* first_path) noexcept {
    const Piece& piece = *post.pieces;
    if (state_ != State::kOnTrial || has_trial() || post.piece_count > 1 || piece.length > kMinMtu)
        return;
    std::memcpy(trial_bytes_->data(), piece.data(), piece.length);
    trial_route_ = post.destination.route;
    trial_first_ = first_path;
    errors_before_trial_ = device_->error_count();
    device_->post_one(
        {reinterpret_cast<std::uintptr_t>(trial_bytes_->data()), piece.length, trial_key_},
        Post::kSignaled, post.destination);
}

Nanos Rail::watch(Nanos now) noexcept {
    collect();
    if (std::exchange(stuck_at_, finished_) != finished_ || !owes_completion())
        stuck_since_ = kNever;
    if (!owes_completion()) return 0;
    stuck_since_ = std::min(stuck_since_, now);
    return now - stuck_since_;
}

void Rail::put_on_trial() noexcept {
    device_->abandon_posts();
    collect();
    state_ = State::kOnTrial;
}

bool Rail::judge_trial() noexcept {
    if (!has_trial() || device_->reap() == 0) return false;
    trial_route_ = trial_first_ = nullptr;
    for (Route* route : std::exchange(doomed_, {})) device_->destroy_route(route);
    if (state_ != State::kOnTrial || device_->error_count() != errors_before_trial_) return false;
    state_ = State::kOpen;
    return true;
}

void Rail::destroy_route(Route* route) noexcept {
    route == trial_route_ || route == trial_first_ ? doomed_.push_back(route)
                                                   : device_->destroy_route(route);
}

}  // namespace uct_ud
