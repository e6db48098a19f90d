// What the parts of one interface share.
#pragma once

#include <vector>

#include "ucx/completions.h"
#include "ucx/key_table.h"
#include "ucx/sizes.h"

namespace uct_ud::ucx {

struct Context {
    /// The base of a Connection or an Endpoint, for its place in one of the lists below.
    using Member = ListLink<Context>;

    AsyncLock lock;
    uct_iface_h iface;
    KeyTable& keys;
    Agenda agenda{};
    OperationPool operations{agenda};
    uct_ud::Iface::Ptr library{};
    List<Member, Context> connections{}, endpoints{};
    Sizes sizes{};
    std::vector<std::byte> scratch{};  ///< Room for one fragment.
    std::uint64_t fences = 0;          ///< Of the whole interface, so far.
    /// How many messages the background thread has left for the application's so far, and how
    /// many of those have been delivered.
    std::uint64_t deferred = 0, delivered = 0;
    ucs_log_level_t failure_level = UCS_LOG_LEVEL_DIAG;
    bool has_keepalive = false;  ///< The user wants to hear of a peer that is silent while idle.
};

}  // namespace uct_ud::ucx
