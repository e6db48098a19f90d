// The regions of a domain: by address, and those that peers may access by key.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <boost/intrusive/set.hpp>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <cstdint>
#include <span>
#include <unordered_map>

#include "fabric/base/attributes.h"
#include "fabric/base/lists.h"

namespace uct_ud::fabric {

class Counter;

/// Outlives its memory region while a remote access is under way, to tell that access to stop.
struct Region : boost::intrusive_ref_counter<Region, boost::thread_unsafe_counter>,
                boost::intrusive::set_base_hook<> {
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
    class Watcher : public Link<> {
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
        if (region.is_remote() && !regions_.try_emplace(key, &region).second) return false;
        by_address_.insert(region);
        return true;
    }
    void remove(std::uint64_t key, Region& region) noexcept {
        if (region.is_remote()) regions_.erase(key);
        by_address_.erase(by_address_.iterator_to(region));
        region.closed = true;
        for (Watcher& watcher : watchers_) watcher.on_close(region);
    }
    void watch(Watcher& watcher) noexcept { watchers_.push_back(watcher); }

    /// The last region that begins at or before `bytes`, if it holds them all.
    [[nodiscard]] const Region* around(std::span<const std::byte> bytes) const noexcept {
        const auto start = reinterpret_cast<std::uintptr_t>(bytes.data());
        const auto next = by_address_.upper_bound(start);
        if (next == by_address_.begin()) return nullptr;
        const Region& region = *std::prev(next);
        return start - StartOf{}(region) + bytes.size() <= region.bytes.size() ? &region : nullptr;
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
    struct StartOf {
        using type = std::uintptr_t;
        type operator()(const Region& region) const noexcept {
            return reinterpret_cast<type>(region.bytes.data());
        }
    };

    std::unordered_map<std::uint64_t, RegionRef> regions_;
    boost::intrusive::multiset<Region, boost::intrusive::key_of_value<StartOf>> by_address_;
    List<Watcher> watchers_;
    std::uint64_t last_key_ = 0;
    bool picks_keys_;
    bool uses_pointers_;
};

}  // namespace uct_ud::fabric
