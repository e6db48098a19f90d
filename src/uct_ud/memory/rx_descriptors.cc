#include "uct_ud/memory/rx_descriptors.h"

#include "common/copy.h"

namespace uct_ud {
namespace {

// Each connection may hold this part of Config::rx_spare_buffers, whatever the others hold.
constexpr std::uint32_t kFloorDivisor = 128;

}  // namespace

RxDescriptors::RxDescriptors(Iface& iface, const Config& config, const DatapathInfo& device)
    : capacity_{config.rx_spare_buffers},
      floor_{std::max(1U, capacity_ / kFloorDivisor)},
      free_spares_{device.rx_spares},
      mtu_{device.address.mtu},
      headroom_{(config.rx_headroom + 7U) & ~7U},
      reserve_size_{BlockCache::round_up(sizeof(RxDescriptor) + headroom_ + kMaxMtu)},
      iface_{iface},
      blocks_{std::size_t{capacity_} * device.address.mtu} {
    refill_reserve();
    if (has_reserve()) return;
    for (void* reserve : reserves_) blocks_.put(reserve, reserve_size_);
    throw std::bad_alloc{};
}

RxDescriptors::~RxDescriptors() {
    while (!all_.empty()) release(nullptr, all_.front(), nullptr);
    for (void* reserve : reserves_) blocks_.put(reserve, reserve_size_);
}

void RxDescriptors::refill_reserve() noexcept {
    while (!has_reserve()) {
        void* block = blocks_.take(reserve_size_);
        if (block == nullptr) break;
        reserves_.push_back(block);
    }
    update_share();
}

// Early packets leave a quarter of the buffers to those that fill the gaps.
bool RxDescriptors::has_early_room(const RxShare& share, std::uint32_t early) const noexcept {
    return has_reserve() && (available() > share.kept_ + early / 2 + capacity_ / 4 + 1 ||
                             share.kept_ + early + 1 < floor_);
}

std::pair<std::byte*, std::size_t> RxDescriptors::take_block(std::size_t size) noexcept {
    assert(!reserves_.empty());
    size = BlockCache::round_up(size);
    if (void* block = blocks_.take(size)) return {static_cast<std::byte*>(block), size};
    auto* reserve = static_cast<std::byte*>(reserves_.back());
    reserves_.pop_back();
    return {reserve, reserve_size_};
}

RxDescriptor& RxDescriptors::enrol(RxDescriptor& descriptor, std::size_t block_size) noexcept {
    descriptor.block_size_ = static_cast<std::uint32_t>(block_size);
    all_.push_back(descriptor);
    ++in_use_;
    update_share();
    return descriptor;
}

RxDescriptor& RxDescriptors::retain(Datapath& datapath, const Received& packet, Psn psn) noexcept {
    if (!retains_in_place(packet))
        return copy({packet.data, packet.length}, kPacketHeaderSize, psn);
    const auto [block, size] = take_block(sizeof(RxDescriptor));
    auto* descriptor =
        new (block) RxDescriptor{&iface_, {datapath.retain(packet), packet.length}, psn};
    descriptor->in_place_ = true;
    --free_spares_;
    return enrol(*descriptor, size);
}

RxDescriptor& RxDescriptors::copy(std::span<const std::byte> bytes, std::size_t payload_offset,
                                  Psn psn) noexcept {
    static_assert(sizeof(RxDescriptor) % 8 == 0);
    const std::size_t lead = sizeof(RxDescriptor) + headroom_ - std::min(headroom_, payload_offset);
    const auto [block, size] = take_block(lead + bytes.size());
    copy_bytes(block + lead, bytes);
    return enrol(*new (block) RxDescriptor{&iface_, {block + lead, bytes.size()}, psn}, size);
}

RxDescriptor* RxDescriptors::allocate(std::size_t size) noexcept {
    const std::size_t lead = sizeof(RxDescriptor) + headroom_;
    const std::size_t block_size = BlockCache::round_up(lead + size);
    auto* block = static_cast<std::byte*>(blocks_.take(block_size));
    if (block == nullptr) return nullptr;
    auto* descriptor = new (block) RxDescriptor{&iface_, {block + lead, size}, {}};
    descriptor->weight_ = static_cast<std::uint16_t>((size + mtu_ - 1) / mtu_);
    return &enrol(*descriptor, block_size);
}

void RxDescriptors::release(Datapath* datapath, RxDescriptor& descriptor, RxShare* share) noexcept {
    assert(descriptor.references_ > 0);
    if (--descriptor.references_ > 0) return;
    const bool charged = descriptor.charged_to_ != 0;
    if (share != nullptr && charged) share->kept_ -= descriptor.weight_;
    in_use_ -= charged ? descriptor.weight_ : 1U;
    if (descriptor.in_place_ && datapath != nullptr) {
        datapath->release(descriptor.bytes_.data());
        ++free_spares_;
    }
    const std::size_t size = descriptor.block_size_;
    descriptor.~RxDescriptor();
    blocks_.put(&descriptor, size);
    update_share();
}

}  // namespace uct_ud
