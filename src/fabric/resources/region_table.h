// The memory of a domain that peers may access, by key.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <cstdint>
#include <span>
#include <unordered_map>

#include "fabric/base/attributes.h"

namespace uct_ud::fabric {

class Counter;

/// Outlives its memory region while a remote access is under way, to tell that access to stop.
struct Region : boost::intrusive_ref_counter<Region, boost::thread_unsafe_counter> {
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
    [[nodiscard]] bool add(std::uint64_t key, const RegionRef& region) {
        return regions_.try_emplace(key, region).second;
    }
    void remove(std::uint64_t key) noexcept { regions_.erase(key); }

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
    std::uint64_t last_key_ = 0;
    bool picks_keys_;
    bool uses_pointers_;
};

}  // namespace uct_ud::fabric
