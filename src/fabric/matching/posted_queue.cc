#include "fabric/matching/posted_queue.h"

#include <algorithm>

namespace uct_ud::fabric {

[[gnu::noinline]] Receive* PostedQueue::search(std::uint64_t tag, const Peer& source) {
    Receive* oldest = nullptr;
    for (const ShapeInUse& in_use : shapes_) {
        Receive* receive = index_.oldest(Pattern::of(in_use.shape, tag, &source));
        if (receive != nullptr && (oldest == nullptr || receive->number < oldest->number)) {
            oldest = receive;
        }
    }
    if (oldest != nullptr) return oldest;
    while (!fresh_.empty()) {
        if (fresh_.front().pattern.fits(tag, &source)) return &fresh_.front();
        index(fresh_.front());
    }
    return nullptr;
}

void PostedQueue::index(Receive& receive) {
    const Shape shape = receive.pattern.shape();
    auto in_use = std::ranges::find(shapes_, shape, &ShapeInUse::shape);
    if (in_use == shapes_.end()) in_use = shapes_.insert(in_use, {shape, 0});
    index_.push(receive.pattern, receive);
    ++in_use->receives;
    receive.number = next_number_++;
    receive.ListLink<>::unlink();
    indexed_.push_back(receive);
}

[[gnu::noinline]] void PostedQueue::unindex(Receive& receive) noexcept {
    index_.erase(receive.pattern, receive);
    const auto in_use = std::ranges::find(shapes_, receive.pattern.shape(), &ShapeInUse::shape);
    if (--in_use->receives == 0) shapes_.erase(in_use);
}

}  // namespace uct_ud::fabric
