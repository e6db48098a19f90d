// What the connections of one endpoint share.
#pragma once

#include "fabric/matching/matcher.h"
#include "fabric/resources/reporter.h"

namespace uct_ud::fabric {

struct Services {
    Heap& heap;
    const RegionTable& regions;
    const Reporters& reporters;
    Matcher& matcher;
    /// The endpoint's thread is at work, and the application waits for nothing.
    bool unattended = false;
    /// A connection has paused its peer, until the application is back.
    bool has_paused = false;
    /// A connection had no memory to send, and wants to try again.
    bool has_stalled = false;
    /// Whatever arrives is dropped.
    bool closing = false;
};

}  // namespace uct_ud::fabric
