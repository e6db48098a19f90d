// Numbers that differ between runs. Not for secrets.
#pragma once

#include <cstdint>

#include "common/hash_index.h"

namespace uct_ud {

class Random {
  public:
    explicit Random(std::uint64_t seed) noexcept : state_{mix(seed)} {}
    std::uint64_t next() noexcept { return mix(state_ += 0x9e3779b97f4a7c15); }

  private:
    std::uint64_t state_;
};

}  // namespace uct_ud
