// What each way for a connection to end means to the user and to the peer.
#pragma once

#include "uct_ud/core/connection.h"

namespace uct_ud {

[[nodiscard]] Status status_of(Cause cause) noexcept;
/// Names the peer, the cause and the cure.
Error error_of(const Connection& connection) noexcept;

[[nodiscard]] wire::Reason reason_to_tell(Cause cause) noexcept;
[[nodiscard]] Cause cause_told(wire::Reason reason) noexcept;

}  // namespace uct_ud
