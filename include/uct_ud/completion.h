// The two objects that a caller lends to the library while it waits.
#pragma once

#include "uct_ud/status.h"

namespace uct_ud {

/// Reports the end of one or more operations. Each call that returns kInProgress lowers `count`
/// once, later, in progress(); a call that returns anything else never touches it. Derive from
/// it to carry state.
struct Completion {
    /// Runs when `count` reaches 0, and may free this object. May be null.
    void (*callback)(Completion& self) = nullptr;
    int count = 1;
    /// The first error, if any.
    Status status = Status::kOk;
};

/// A send that waits its turn after kNoResource; see Endpoint::add_pending().
struct PendingRequest {
    /// With `turn` kOk, send on the endpoint and return:
    ///   kNoResource   to stay first in the queue and wait;
    ///   kInProgress   to stay first and be called again, as there is more to send;
    ///   anything else to leave the queue. The callback may then have freed this object.
    /// With an error in `turn`, the request has left the queue unsent, and the result is ignored.
    Status (*callback)(PendingRequest& self, Status turn) = nullptr;

    /// The library's, while queued.
    PendingRequest* next = nullptr;
};

}  // namespace uct_ud
