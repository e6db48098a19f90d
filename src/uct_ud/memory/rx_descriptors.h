// Received packets that outlive their poll.
#pragma once

#include <boost/container/static_vector.hpp>
#include <span>

#include "common/block_cache.h"
#include "common/serial.h"
#include "uct_ud/datapath/datapath.h"
#include "uct_ud/iface.h"

namespace uct_ud {

struct RxOwnerTag;

/// Its first ListLink is for its holder: the early packets or the inbox of a connection.
class RxDescriptor : public Descriptor, public ListLink<RxDescriptor>, public ListLink<RxOwnerTag> {
  public:
    RxDescriptor(Iface* iface, std::span<const std::byte> bytes, Psn psn) noexcept
        : iface_{iface}, bytes_{bytes}, psn_{psn} {}

    [[nodiscard]] Iface& iface() const noexcept { return *iface_; }
    [[nodiscard]] std::span<const std::byte> bytes() const noexcept { return bytes_; }
    [[nodiscard]] Psn psn() const noexcept { return psn_; }
    /// The id of the connection whose share it counts against, or 0.
    [[nodiscard]] std::uint64_t charged_to() const noexcept { return charged_to_; }
    [[nodiscard]] bool is_in_place() const noexcept { return in_place_; }
    /// In an inbox: how many zero-copy sends of its connection complete before its handlers run.
    [[nodiscard]] std::uint32_t sends_before() const noexcept { return sends_before_; }
    void set_sends_before(std::uint32_t count) noexcept { sends_before_ = count; }

  private:
    friend class RxDescriptors;

    Iface* iface_;
    std::span<const std::byte> bytes_;
    Psn psn_;
    std::uint32_t references_ = 1;
    std::uint64_t charged_to_ = 0;
    std::uint32_t sends_before_ = 0;
    std::uint32_t block_size_ = 0;
    std::uint16_t weight_ = 1;  ///< How many packets it counts as, once it is charged.
    bool in_place_ = false;     ///< Its bytes are in a buffer of the datapath, not behind it.
};

using RxDescriptorList = List<RxDescriptor, RxDescriptor>;

/// The descriptors that hold the messages of one connection.
class RxShare {
  public:
    [[nodiscard]] std::uint32_t kept() const noexcept { return kept_; }

  private:
    friend class RxDescriptors;

    std::uint32_t kept_ = 0;
};

/// A packet stays where it arrived while the datapath has spare buffers, and is otherwise copied to
/// a block of its own size. A connection may hold as many as remain of Config::rx_spare_buffers,
/// and a few whatever the others hold.
class RxDescriptors {
  public:
    /// May throw std::bad_alloc.
    RxDescriptors(Iface& iface, const Config& config, const DatapathInfo& device);
    RxDescriptors(const RxDescriptors&) = delete;
    RxDescriptors& operator=(const RxDescriptors&) = delete;
    ~RxDescriptors();

    /// Whether the connection's messages may take one more.
    [[nodiscard]] bool has_room(const RxShare& share) const noexcept {
        return share.kept_ < share_;
    }
    /// has_room() for an early packet, when the connection holds `early` others.
    [[nodiscard]] bool has_early_room(const RxShare& share, std::uint32_t early) const noexcept;
    [[nodiscard]] bool retains_in_place(const Received& packet) const noexcept {
        return free_spares_ > 0 && packet.slot != Received::kNoSlot;
    }
    [[nodiscard]] std::size_t headroom() const noexcept { return headroom_; }

    /// These two return a descriptor with one reference, and require has_reserve(). Without memory
    /// they use the reserve, so they never fail.
    [[nodiscard]] RxDescriptor& retain(Datapath& datapath, const Received& packet,
                                       Psn psn) noexcept;
    /// The copy has headroom before its byte `payload_offset`.
    [[nodiscard]] RxDescriptor& copy(std::span<const std::byte> bytes, std::size_t payload_offset,
                                     Psn psn) noexcept;
    /// A descriptor with one reference and room for a message of several packets, which counts as
    /// that many once it is kept. Null if there is no memory.
    [[nodiscard]] RxDescriptor* allocate(std::size_t size) noexcept;
    [[nodiscard]] bool has_reserve() const noexcept { return reserves_.size() == kReserves; }
    /// Tries to replace a reserve that was used.
    void refill_reserve() noexcept;

    static void add_reference(RxDescriptor& descriptor) noexcept { ++descriptor.references_; }
    /// Counts it against the share of connection `id`, once.
    void charge(RxDescriptor& descriptor, RxShare& share, std::uint64_t id) noexcept {
        if (std::exchange(descriptor.charged_to_, id) != 0) return;
        share.kept_ += descriptor.weight_;
        in_use_ += descriptor.weight_ - 1U;
        update_share();
    }
    /// Drops a reference. The datapath and the share are null once they are gone.
    void release(Datapath* datapath, RxDescriptor& descriptor, RxShare* share) noexcept;

    [[nodiscard]] std::uint32_t in_use() const noexcept { return in_use_; }
    void trim() noexcept { blocks_.trim(); }

  private:
    /// One for a handler, and one for the background thread while that handler runs.
    static constexpr std::size_t kReserves = 2;

    [[nodiscard]] std::pair<std::byte*, std::size_t> take_block(std::size_t size) noexcept;
    RxDescriptor& enrol(RxDescriptor& descriptor, std::size_t block_size) noexcept;
    [[nodiscard]] std::uint32_t available() const noexcept {
        return capacity_ - std::min(capacity_, in_use_);
    }
    void update_share() noexcept { share_ = has_reserve() ? std::max(available(), floor_) : 0; }

    std::uint32_t share_ = 0;
    std::uint32_t in_use_ = 0;
    std::uint32_t capacity_;
    std::uint32_t floor_;
    std::uint32_t free_spares_;
    std::uint32_t mtu_;
    std::size_t headroom_;
    std::size_t reserve_size_;
    boost::container::static_vector<void*, kReserves> reserves_;
    Iface& iface_;
    List<RxDescriptor, RxOwnerTag> all_;
    BlockCache blocks_;
};

}  // namespace uct_ud
