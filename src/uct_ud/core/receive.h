// Admits polled packets and puts them in order.
#pragma once

#include "uct_ud/core/engine.h"

namespace uct_ud {

/// Handles each packet of a poll. Runs handlers if Engine::user_is_here.
void receive(Engine& engine, const ReceivedBatch& batch) noexcept;
/// The same for a batch of one.
void receive_one(Engine& engine, const Received& packet) noexcept;

}  // namespace uct_ud
