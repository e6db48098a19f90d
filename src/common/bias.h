// Mutual exclusion that costs one favoured party an ordinary store and a load.
#pragma once

#include <atomic>
#include <cstdint>

namespace uct_ud {

/// The favoured party marks itself inside, and goes on if it still has the bias. Anyone else pays
/// for both: it revokes the bias, which has the kernel order the other's accesses, and then reads
/// the mark. All zeros, as in a forked child, is a bias that nobody has.
class Bias {
  public:
    using Mark = std::uint8_t;

    /// Asks the kernel for the barrier. Without it, grant() does nothing.
    void enable() noexcept;
    /// For where nobody ever revokes it.
    void grant_for_good() noexcept { granted_.store(true, std::memory_order_relaxed); }

    /// Returns whether the favoured party may go on.
    [[nodiscard]] bool try_mark(Mark mark) noexcept {
        mark_.store(mark, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);  // revoke() makes it real
        return granted_.load(std::memory_order_acquire);
    }
    void set_mark(Mark mark) noexcept { mark_.store(mark, std::memory_order_release); }
    [[nodiscard]] Mark own_mark() const noexcept { return mark_.load(std::memory_order_relaxed); }
    [[nodiscard]] Mark mark() const noexcept { return mark_.load(std::memory_order_acquire); }

    /// These two need a mutex that the favoured party takes when try_mark() fails.
    void grant() noexcept {
        if (has_barrier_) granted_.store(true, std::memory_order_relaxed);
    }
    /// Afterwards either mark() shows the favoured party, or its next try_mark() fails.
    void revoke() noexcept;

  private:
    std::atomic<Mark> mark_ = 0;
    std::atomic<bool> granted_ = false;
    bool has_barrier_ = false;
};

}  // namespace uct_ud
