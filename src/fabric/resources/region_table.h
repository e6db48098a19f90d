// The regions of a domain: by descriptor, and those that peers may access by key.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <cstdint>
#include <set>
#include <span>
#include <unordered_map>

#include "common/intrusive.h"
#include "fabric/base/attributes.h"

namespace uct_ud::fabric {

class Counter;

/// Outlives its memory region while a remote access is under way, to tell that access to stop.
struct Region : boost::intrusive_ref_counter<Region, boost::thread_unsafe_counter> {
    [[nodiscard]] bool is_remote() const noexcept {
        return (rights & (FI_REMOTE_READ | FI_REMOTE_WRITE)) != 0;
    }

    std::span<std::byte> bytes;
    std::uint64_t rights = 0;
    Counter* writes = nullptr;
    bool closed = false;
};
using RegionRef = boost::intrusive_ptr<Region>;

/// Leave to access some bytes, or the reason why not.
struct Grant {
    /// 0, or the positive FI_E* number that ends the access.
    [[nodiscard]] int error() const noexcept {
        return region && region->closed ? FI_ECANCELED : refusal;
    }

    RegionRef region;
    std::span<std::byte> bytes;
    int refusal = 0;
};

class RegionTable {
  public:
    class Watcher : public ListLink<> {
      public:
        /// Must stop all that touches the region's memory for a peer.
        virtual void on_close(const Region& region) noexcept = 0;

      protected:
        ~Watcher() = default;
    };

    explicit RegionTable(int mode) noexcept
        : picks_keys_{(mode & (kBasicRegions | FI_MR_PROV_KEY)) != 0},
          uses_pointers_{(mode & (kBasicRegions | FI_MR_VIRT_ADDR)) != 0} {}

    [[nodiscard]] std::uint64_t key_for(std::uint64_t requested) noexcept {
        return picks_keys_ ? ++last_key_ : requested;
    }
    /// The address by which peers name the first of a region's bytes.
    [[nodiscard]] std::uint64_t base_of(std::span<std::byte> bytes) const noexcept {
        return uses_pointers_ ? reinterpret_cast<std::uintptr_t>(bytes.data()) : 0;
    }
    /// False if the key is taken. May throw std::bad_alloc.
    [[nodiscard]] bool add(std::uint64_t key, Region& region) {
        if (region.is_remote() && regions_.contains(key)) return false;
        // Whichever insertion throws, the table is as before.
        std::set<const Region*> entry{&region};
        if (region.is_remote()) regions_.emplace(key, &region);
        open_.merge(entry);
        return true;
    }
    void remove(std::uint64_t key, Region& region) noexcept {
        if (region.is_remote()) regions_.erase(key);
        open_.erase(&region);
        region.closed = true;
        for (Watcher& watcher : watchers_) watcher.on_close(region);
    }
    void watch(Watcher& watcher) noexcept { watchers_.push_back(watcher); }

    /// The open region of this descriptor, which may be any value, if it holds all of `bytes`.
    [[nodiscard]] const Region* named(const void* descriptor,
                                      std::span<const std::byte> bytes) const noexcept {
        const auto* region = static_cast<const Region*>(descriptor);
        const bool holds = open_.contains(region) && region->bytes.data() <= bytes.data() &&
                           std::to_address(bytes.end()) <= std::to_address(region->bytes.end());
        return holds ? region : nullptr;
    }

    [[nodiscard]] Grant grant(std::uint64_t key, std::uint64_t address, std::uint64_t size,
                              std::uint64_t rights) const noexcept {
        const auto found = regions_.find(key);
        if (found == regions_.end()) return {.refusal = FI_ENOKEY};
        const std::span bytes = found->second->bytes;
        // An address below the region wraps round to far above it.
        const std::uint64_t offset = address - base_of(bytes);
        if ((rights & ~found->second->rights) != 0) return {.refusal = FI_EACCES};
        if (offset > bytes.size() || size > bytes.size() - offset) return {.refusal = FI_EFAULT};
        return {found->second, bytes.subspan(offset, size)};
    }

  private:
    std::unordered_map<std::uint64_t, RegionRef> regions_;
    std::set<const Region*> open_;
    List<Watcher> watchers_;
    std::uint64_t last_key_ = 0;
    bool picks_keys_;
    bool uses_pointers_;
};

}  // namespace uct_ud::fabric
