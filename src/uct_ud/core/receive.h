// From a polled packet to a handler.
#pragma once

#include "uct_ud/core/engine.h"

namespace uct_ud {

/// Handles each packet of a poll. Runs handlers if Engine::user_is_here.
void receive(Engine& engine, const ReceivedBatch& batch) noexcept;
/// The same for a batch of one.
void receive_one(Engine& engine, const Received& packet) noexcept;
/// Runs the handlers for what background progress has received.
void deliver_inbox(Flow& flow) noexcept;
/// No handler runs for this flow again, not even for the rest of a bundle.
void stop_delivering(Flow& flow) noexcept;

/// What stands in the table for an id that has no handler.
void on_missing_handler(void* arg, Message& message) noexcept;

[[nodiscard]] KeptMessage keep(Message& message) noexcept;
/// Drops one reference.
void release(Engine& engine, RxDescriptor& descriptor) noexcept;

}  // namespace uct_ud
