// Wrapping sequence numbers.
#pragma once

#include <cstdint>
#include <type_traits>

namespace uct_ud {

/// A point on a circle. There is no operator<, as a circle has no total order; `Tag` keeps
/// different circles apart.
template <class Tag, class Raw = std::uint32_t>
class Serial {
  public:
    constexpr Serial() = default;
    constexpr explicit Serial(Raw raw) noexcept : raw_{raw} {}

    [[nodiscard]] constexpr Raw raw() const noexcept { return raw_; }
    [[nodiscard]] constexpr Serial plus(Raw steps) const noexcept { return Serial{raw_ + steps}; }
    [[nodiscard]] constexpr Serial next() const noexcept { return plus(1); }
    /// Signed steps from `from` to here; meaningful while they are under half the circle apart.
    [[nodiscard]] constexpr std::make_signed_t<Raw> since(Serial from) const noexcept {
        return static_cast<std::make_signed_t<Raw>>(raw_ - from.raw_);
    }
    /// Steps from `from` to here, going forward only.
    [[nodiscard]] constexpr Raw ahead_of(Serial from) const noexcept { return raw_ - from.raw_; }
    [[nodiscard]] constexpr bool before(Serial other) const noexcept { return since(other) < 0; }
    constexpr bool operator==(const Serial&) const = default;

    [[nodiscard]] friend constexpr Serial earlier(Serial one, Serial other) noexcept {
        return one.before(other) ? one : other;
    }
    [[nodiscard]] friend constexpr Serial later(Serial one, Serial other) noexcept {
        return one.before(other) ? other : one;
    }

  private:
    Raw raw_ = 0;
};

/// Packet sequence number.
using Psn = Serial<struct PsnTag>;

}  // namespace uct_ud
