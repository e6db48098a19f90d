// Ending connections: by failure, by cancel and by close.
#pragma once

#include "uct_ud/core/engine.h"

namespace uct_ud {

/// Ends the connection, unless it has ended: drops its packets, ends its operations and tells the
/// peer if the cause is ours. Runs no callback and frees neither the connection nor its flow.
void fail(Connection& connection, Cause cause, std::uint8_t detail = 0) noexcept;

Status cancel(Connection& connection, Completion* completion) noexcept;
Status close(Connection& connection, CloseMode mode, Completion* completion) noexcept;

/// For a flow that is closed and has not failed: ends it once it has nothing left to deliver.
void continue_close(Flow& flow, Nanos now) noexcept;
/// A closed flow will not take the peer's next packet, and so none after it.
void refuse_messages(Flow& flow) noexcept;

void on_close(Flow& flow, const wire::Control& notice) noexcept;
void on_reset(Connection& connection, const wire::Control& reset) noexcept;

}  // namespace uct_ud
