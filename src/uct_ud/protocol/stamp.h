// The time that a packet carries.
#pragma once

#include "common/clock.h"
#include "uct_ud/wire/format.h"

namespace uct_ud {

/// Data packets have even stamps and control packets odd ones, so an echo says which it answers.
[[nodiscard]] constexpr wire::Stamp data_stamp(Nanos time) noexcept {
    return wire::Stamp{static_cast<std::uint32_t>(time / wire::kStampNanos) & ~1U};
}
[[nodiscard]] constexpr wire::Stamp control_stamp(Nanos time) noexcept {
    return data_stamp(time).next();
}

}  // namespace uct_ud
