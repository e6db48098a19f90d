#include "common/call_gate.h"

#include <sys/mman.h>
#include <unistd.h>

#include <utility>

namespace uct_ud {

Error CallGate::open(bool shared, bool with_background) noexcept {
    auto page = Mapping::create(sizeof(Door), "the interface");
    if (!page) return page.error();
    page_ = std::move(*page);
    if (madvise(page_.data(), page_.size(), MADV_WIPEONFORK) != 0) process_ = getpid();
    door_ = new (page_.data()) Door;
    door_->gate = this;
    with_background ? door_->enable() : door_->grant_for_good();
    door_->grant();
    shut_door_.set_mark(kInside);
    fast_door_ = shared || process_ ? &shut_door_ : door_;
    shared_ = shared;
    return {};
}

std::optional<CallGate::State> CallGate::enter() noexcept {
    if (door_->gate == nullptr || (process_ && *process_ != getpid())) return {};
    if (shared_) callers_.lock();
    const State state = door_->own_mark();
    if ((state & kInside) == 0 && !door_->try_mark(kInside)) reclaim(*door_);
    return state;
}

void CallGate::leave(State state, bool check_next_calls) noexcept {
    if (state == 0 && !shared_ && !process_) fast_door_ = check_next_calls ? &shut_door_ : door_;
    leave_fast(state);
    if (shared_) callers_.unlock();
}

void CallGate::reclaim(Door& door) noexcept {
    if (door.gate == nullptr) return;
    CallGate& gate = *door.gate;
    const std::lock_guard lock{gate.borrowed_};
    if (Errand* errand = std::exchange(gate.errand_, nullptr)) errand->run();
    if (gate.standing_in_) return;
    door.grant();
    if (Bell* bell = std::exchange(gate.bell_, nullptr)) bell->ring();
}

std::optional<CallGate::State> CallGate::try_borrow() noexcept {
    if (is_wanted()) return {};
    borrowed_.lock();
    door_->revoke();
    const State state = door_->mark();  // read once, as a caller that waits overwrites it
    if ((state & kInside) == 0) return state;
    borrowed_.unlock();
    return {};
}

void CallGate::give_back(Bell* bell) noexcept {
    bell_ = bell;
    borrowed_.unlock();
}

void CallGate::run_soon(Errand& errand) noexcept {
    const std::lock_guard lock{borrowed_};
    door_->revoke();
    errand_ = is_wanted() ? &errand : nullptr;
    if (errand_ == nullptr) errand.run();
}

void CallGate::set_standing_in(bool standing_in) noexcept {
    const std::lock_guard lock{borrowed_};
    standing_in_ = standing_in;
}

}  // namespace uct_ud
