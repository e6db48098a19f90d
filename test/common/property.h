// Random values for RapidCheck properties.
#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "common/serial.h"

namespace uct_ud {

// In [0, end), at full range however small the test case is meant to be.
inline std::uint64_t below(std::uint64_t end) {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<std::uint64_t>(0, end));
}
inline std::uint32_t below32(std::uint64_t end) { return static_cast<std::uint32_t>(below(end)); }

// Half of them wrap within a window.
inline Psn any_psn() { return Psn{below(2) == 0 ? 0U - below32(64) : below32(1ULL << 32U)}; }

inline void expect_property(void (*property)()) { EXPECT_TRUE(rc::check(std::function{property})); }

}  // namespace uct_ud
