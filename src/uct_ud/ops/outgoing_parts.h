// Cuts one of our messages into packets.
#pragma once

#include "uct_ud/channel/channel.h"

namespace uct_ud {

/// Puts the `size` bytes of `pieces` in the window, beyond its limits if need be, so that a message
/// is accepted whole. Requires that it has been admitted. False if memory ran out part of the way.
[[nodiscard]] bool send_parts(Channel& channel, HandlerId id,
                              std::span<const std::span<const std::byte>> pieces,
                              std::size_t size) noexcept;

}  // namespace uct_ud
