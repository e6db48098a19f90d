// The memory of one domain that peers may read and write, by key.
#pragma once

#include <mutex>
#include <unordered_map>

#include "ucx/agenda.h"
#include "ucx/async_lock.h"
#include "ucx/wire.h"

namespace uct_ud::ucx {

/// A peer's access that is under way.
class Grant : public ListLink<Grant> {
  public:
    /// That of its interface.
    [[nodiscard]] virtual AsyncLock& lock() const noexcept = 0;
    /// Stops it. Requires lock().
    virtual void revoke() noexcept = 0;

  protected:
    ~Grant() = default;
};

/// What a uct_mem_h points to.
struct Registration {
    static Registration& of(uct_mem_h handle) noexcept {
        return *static_cast<Registration*>(handle);
    }

    /// Null for memory that could not be pinned, and so has to be copied.
    MemoryRegion* region = nullptr;
    std::span<std::byte> bytes;
    std::uint64_t rights = 0;  ///< UCT_MD_MEM_ACCESS_*.

    // The table's.
    std::uint64_t key = 0;
    List<Grant, Grant> grants{};
};

/// Any thread may use it.
class KeyTable {
  public:
    KeyTable();

    /// The key of `memory`, which is made on first use. May throw std::bad_alloc.
    [[nodiscard]] std::uint64_t publish(Registration& memory);
    /// No peer's access touches `memory` afterwards, unless another thread has kept the interface
    /// that serves it locked for a second. That is logged.
    void withdraw(Registration& memory) noexcept;

    /// Returns `start(bytes, region)` if the key has `right` to the bytes, and else kDeclined.
    /// After kInProgress, `grant` stands for the access until end().
    template <class Start>
    Status begin(const Access& access, std::uint64_t right, Grant& grant, Start start) noexcept {
        const std::lock_guard guard{mutex_};
        const auto found = published_.find(access.key);
        if (found == published_.end()) return Status::kDeclined;
        Registration& memory = *found->second;
        // An address below the memory wraps round to far above it.
        const std::uint64_t offset =
            access.address - reinterpret_cast<std::uintptr_t>(memory.bytes.data());
        if ((memory.rights & right) == 0 || offset > memory.bytes.size() ||
            access.size > memory.bytes.size() - offset) {
            return Status::kDeclined;
        }
        const Status status = start(memory.bytes.subspan(offset, access.size), memory.region);
        if (status == Status::kInProgress) memory.grants.push_back(grant);
        return status;
    }
    void end(Grant& grant) noexcept {
        const std::lock_guard guard{mutex_};
        grant.unlink();
    }

  private:
    std::mutex mutex_;
    std::unordered_map<std::uint64_t, Registration*> published_;
    std::uint64_t last_key_;  ///< From a random start, so that another domain's keys do not fit.
};

}  // namespace uct_ud::ucx
