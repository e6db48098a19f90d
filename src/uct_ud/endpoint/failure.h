// The words for each way that a connection can end.
#pragma once

#include "uct_ud/channel/peer.h"
#include "uct_ud/port/port.h"

namespace uct_ud {

/// Names the peer, the cause and the cure.
Error error_of(const Peer& connection, const Port& port) noexcept;

}  // namespace uct_ud
