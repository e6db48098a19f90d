#include "uct_ud/memory/skb_pool.h"

#include "common/prefetch.h"

namespace uct_ud {
namespace {

// This extra line also keeps power-of-two buffers off the same cache sets.
constexpr std::size_t kUserPieceBytes = (kMaxPieces - 1) * sizeof(Piece);
static_assert(kUserPieceBytes == kCacheLine);

}  // namespace

Error SkbPool::allocate(std::uint32_t count, std::uint32_t mtu, std::size_t overflow_limit) {
    blocks_ = std::make_unique<BlockCache>(overflow_limit / 4 + std::size_t{16} * mtu);
    overflow_limit_ = overflow_limit;
    stride_ = (mtu + kCacheLine - 1) / kCacheLine * kCacheLine + kUserPieceBytes;
    auto mapping = Mapping::create(stride_ * count, "the send buffers (tx_buffers)");
    if (!mapping) return mapping.error();
    mapping_ = std::move(*mapping);
    skbs_ = std::make_unique<Skb[]>(count);
    count_ = count;
    return {};
}

Skb* SkbPool::copy_to_overflow(const Skb& pinned) noexcept {
    const std::size_t lead = sizeof(Skb) + pinned.marks.user_piece_count * sizeof(Piece);
    const std::size_t size = BlockCache::round_up(lead + pinned.own.length);
    auto* block = static_cast<std::byte*>(blocks_->take(size));
    if (block == nullptr) return nullptr;
    overflow_bytes_ += size;
    Skb* skb = new (block) Skb{pinned};
    skb->own.address = reinterpret_cast<std::uintptr_t>(block + lead);
    skb->user_pieces = reinterpret_cast<Piece*>(skb + 1);
    skb->marks.overflow_bytes = static_cast<std::uint16_t>(size);
    skb->copy_packet(pinned);
    return skb;
}

void SkbPool::fill(std::uint32_t key) noexcept {
    for (std::size_t index = count_; index-- > 0;) {
        std::byte* buffer = mapping_.data() + index * stride_;
        Skb& skb = skbs_[index];
        skb.own = {reinterpret_cast<std::uintptr_t>(buffer), 0, key};
        skb.user_pieces = reinterpret_cast<Piece*>(buffer + stride_ - kUserPieceBytes);
        put(skb);
    }
}

}  // namespace uct_ud
