// What the connections of one endpoint share.
#pragma once

#include "fabric/base/lists.h"
#include "fabric/matching/matcher.h"
#include "fabric/resources/reporter.h"

namespace uct_ud::fabric {

/// The place of a connection in Services::changed.
struct Change : Link<Change> {};

struct Services {
    void note(Change& connection) noexcept {
        if (!connection.is_linked()) changed.push_back(connection);
    }

    Heap& heap;
    const RegionTable& regions;
    const Reporters& reporters;
    Matcher& matcher;
    /// Reads, writes and atomics must not overtake the bytes of an earlier message.
    bool orders_accesses;
    /// Connections whose peer may have begun, or ceased, to owe something.
    List<Change, Change> changed{};
    /// The domain's thread is at work.
    bool unattended = false;
    /// The application has left too many completions unread.
    bool is_flooded = false;
    /// A connection has paused its peer, until the application is back.
    bool has_paused = false;
    /// A connection had no memory to send, and wants to try again.
    bool has_stalled = false;
    /// Whatever arrives is dropped.
    bool closing = false;
};

}  // namespace uct_ud::fabric
