// Telling the user what happened to an endpoint, in the order that the API promises.
#pragma once

#include "uct_ud/core/engine.h"

namespace uct_ud {

/// The flow has callbacks for the user's next progress call.
inline void post_notice(Flow& flow) noexcept {
    if (!is_linked<NoticeTag>(flow)) flow.connection.engine.notices.push_back(flow);
}

/// Whether a flow that has failed or is closed has a callback that could run now.
[[nodiscard]] bool has_last_callbacks(const Flow& flow) noexcept;

/// Runs the accept handler, unless the user knows of the endpoint.
void announce(Connection& connection) noexcept;
/// Calls each pending request with `status`, and empties the queue.
void discard_pending(Flow& flow, Status status) noexcept;
/// Runs the callbacks of the flows with a notice, and returns how many those were.
unsigned dispatch_notices(Engine& engine) noexcept;

}  // namespace uct_ud
