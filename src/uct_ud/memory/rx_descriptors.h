// Received packets that outlive their poll.
#pragma once

#include <memory>
#include <span>
#include <utility>

#include "common/intrusive.h"
#include "common/serial.h"
#include "uct_ud/datapath/datapath.h"
#include "uct_ud/iface.h"

namespace uct_ud {

struct RxDescriptor : Descriptor, ListLink<RxDescriptor> {
    Iface* iface = nullptr;
    std::span<const std::byte> packet;
    Psn psn;
    std::uint32_t references = 0;
    /// The id of the connection whose share it counts against, or 0.
    std::uint64_t charged_to = 0;
};

using RxDescriptorList = List<RxDescriptor, RxDescriptor>;

/// The spare receive buffers that hold the messages of one connection.
class RxShare {
  public:
    [[nodiscard]] std::uint32_t kept() const noexcept { return kept_; }

  private:
    friend class RxDescriptors;

    std::uint32_t kept_ = 0;
};

/// One descriptor for each spare receive buffer of the datapath.
class RxDescriptors {
  public:
    /// May throw std::bad_alloc.
    RxDescriptors(Iface& iface, std::uint32_t count)
        : available_{count}, count_{count}, all_{std::make_unique<RxDescriptor[]>(count)} {
        for (RxDescriptor& descriptor : std::span{all_.get(), count}) {
            descriptor.iface = &iface;
            free_.push_back(descriptor);
        }
    }

    /// With one reference. Requires available() > 0.
    [[nodiscard]] RxDescriptor& retain(Datapath& datapath, const Received& packet) noexcept {
        RxDescriptor& descriptor = take_front(free_);
        --available_;
        descriptor.packet = {datapath.retain(packet), packet.length};
        descriptor.references = 1;
        descriptor.charged_to = 0;
        return descriptor;
    }

    /// Adds a reference, and counts the buffer against the share of connection `id`.
    static void charge(RxDescriptor& descriptor, RxShare& share, std::uint64_t id) noexcept {
        ++descriptor.references;
        if (std::exchange(descriptor.charged_to, id) == 0) ++share.kept_;
    }
    /// Drops a reference. The datapath and the share are null once they are gone.
    void release(Datapath* datapath, RxDescriptor& descriptor, RxShare* share) noexcept {
        assert(descriptor.references > 0);
        if (--descriptor.references > 0) return;
        if (share != nullptr && descriptor.charged_to != 0) --share->kept_;
        if (datapath != nullptr) datapath->release(descriptor.packet.data());
        free_.push_front(descriptor);
        ++available_;
        ++returns_;
    }

    /// Whether the connection's messages may take one more buffer.
    [[nodiscard]] bool has_room(const RxShare& share) const noexcept {
        return available_ > share.kept_;
    }
    [[nodiscard]] std::uint32_t available() const noexcept { return available_; }
    /// Changes whenever a buffer comes back.
    [[nodiscard]] std::uint32_t returns() const noexcept { return returns_; }
    [[nodiscard]] std::uint32_t capacity() const noexcept { return count_; }

  private:
    std::uint32_t available_;
    std::uint32_t count_;
    std::uint32_t returns_ = 0;
    std::unique_ptr<RxDescriptor[]> all_;
    RxDescriptorList free_;
};

}  // namespace uct_ud
