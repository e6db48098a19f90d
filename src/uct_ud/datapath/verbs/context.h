// An open device, which the ports of several datapaths may share.
#pragma once

#include "uct_ud/datapath/verbs/device_events.h"
#include "uct_ud/datapath/verbs/handles.h"

namespace uct_ud::verbs {

struct Context {
    // Destroyed from the last to the first.
    ContextHandle handle;
    PdHandle pd;
    EventDispatcher events;
};

}  // namespace uct_ud::verbs
