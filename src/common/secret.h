// Numbers that a stranger cannot guess.
#pragma once

#include <unistd.h>

#include <cstdint>

#include "uct_ud/status.h"

namespace uct_ud {

inline Result<std::uint64_t> draw_secret() noexcept {
    std::uint64_t secret = 0;
    if (getentropy(&secret, sizeof secret) == 0) return secret;
    return Error{Status::kLimitReached,
                 "cannot get random numbers (%m): allow this process the getrandom system call"};
}

}  // namespace uct_ud
