// User memory that is registered with the device.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "common/intrusive.h"
#include "uct_ud/datapath/datapath.h"

namespace uct_ud {

class MemoryRegion : public ListLink<MemoryRegion> {
  public:
    /// `owner` is only compared. A `shared` region is used by several threads at once.
    MemoryRegion(const void* owner, bool shared, std::span<const std::byte> bytes,
                 Registration& registration) noexcept
        : owner_{owner}, shared_{shared}, bytes_{bytes}, registration_{registration} {}

    [[nodiscard]] bool belongs_to(const void* owner) const noexcept { return owner_ == owner; }
    [[nodiscard]] bool contains(std::span<const std::byte> part) const noexcept {
        const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(part.data()) -
                                      reinterpret_cast<std::uintptr_t>(bytes_.data());
        return (offset <= bytes_.size() && part.size() <= bytes_.size() - offset) || part.empty();
    }
    [[nodiscard]] Registration& registration() const noexcept { return registration_; }
    [[nodiscard]] std::uint32_t key() const noexcept { return registration_.key; }

    /// Users are operations that have not completed. It cannot be deregistered while it has any.
    void add_user() noexcept { count_user(1); }
    void drop_user() noexcept { count_user(-1); }
    [[nodiscard]] bool has_users() const noexcept {
        return users_.load(std::memory_order_acquire) > 0;
    }

  private:
    void count_user(std::ptrdiff_t change) noexcept {
        if (shared_) {
            users_.fetch_add(change, std::memory_order_release);
        } else {  // an ordinary load and store
            users_.store(users_.load(std::memory_order_relaxed) + change,
                         std::memory_order_relaxed);
        }
    }

    const void* owner_;
    bool shared_;
    std::span<const std::byte> bytes_;
    Registration& registration_;
    std::atomic<std::ptrdiff_t> users_ = 0;
};

}  // namespace uct_ud
