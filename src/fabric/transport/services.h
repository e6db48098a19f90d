// What the connections of one endpoint share.
#pragma once

#include "fabric/matching/matcher.h"
#include "fabric/resources/reporter.h"
#include "fabric/transport/transfers.h"

namespace uct_ud::fabric {

struct Services {
    Heap& heap;
    const RegionTable& regions;
    const Reporters& reporters;
    Matcher& matcher;
    Transfers& transfers;
    /// Reads, writes and atomics must not overtake the bytes of an earlier message.
    bool orders_accesses;
    /// The domain's thread is at work.
    bool unattended = false;
    /// The application has left too many completions unread.
    bool is_flooded = false;
    /// A connection has paused its peer, until the application is back.
    bool has_paused = false;
    /// A connection had no memory to send, and wants to try again.
    bool has_stalled = false;
    /// A call of the application has decided an offer, whose sender hears of it at the next poll.
    bool has_decided = false;
    /// Whatever arrives is dropped, but for answers.
    bool closing = false;
};

}  // namespace uct_ud::fabric
