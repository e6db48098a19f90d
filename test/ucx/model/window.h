// The memory at the target of one get or put, which judges what is done to it.
#pragma once

#include <uct/api/uct.h>

#include <span>

#include "run.h"

namespace uct_ud::test {

class Window {
  public:
    /// What is wrong with the access that it is made for.
    enum Flaw : std::uint8_t { kNone, kWrongKey, kNoRight, kBelow, kAbove };

    Window(Run& run, Program& owner, std::size_t size, bool is_put, Flaw flaw);
    Window(const Window&) = delete;
    Window& operator=(const Window&) = delete;

    /// The messages that were sent before the access have arrived. Only now may it begin.
    void open();
    /// Deregisters it, and then overwrites it.
    void withdraw();
    /// `local` is the other side's buffer.
    void on_access_ended(ucs_status_t status, std::span<const std::byte> local);
    void expect_untouched_since_withdrawal() const;

    [[nodiscard]] bool is_put() const { return is_put_; }
    [[nodiscard]] bool is_registered() const { return memory_ != nullptr; }
    [[nodiscard]] bool is_in_use() const { return is_in_use_; }
    /// Whether the access has a cause to be refused.
    [[nodiscard]] bool is_flawed() const { return flaw_ != kNone || !is_registered(); }
    [[nodiscard]] uct_rkey_t key() const { return key_ + (flaw_ == kWrongKey ? 1U << 30U : 0); }
    [[nodiscard]] std::uint64_t address() const;
    /// That of the pattern that is to move.
    [[nodiscard]] std::uint64_t seed() const { return seed_; }

  private:
    void expect(bool holds, const char* broken) const;
    /// The registered part, between two bytes that are not.
    [[nodiscard]] std::span<std::byte> inside() { return {&bytes_[1], bytes_.size() - 2}; }

    Run& run_;
    Program& owner_;
    bool is_put_;
    Flaw flaw_;
    std::uint64_t seed_;
    std::vector<std::byte> bytes_;
    uct_mem_h memory_;
    uct_rkey_t key_;
    bool is_open_ = false;
    bool is_in_use_ = true;
    bool was_filled_ = false;  ///< When it was withdrawn.
};

}  // namespace uct_ud::test
