// The root object. It holds nothing but a count of what was opened from it.
#pragma once

#include <rdma/fabric.h>

#include <atomic>

namespace uct_ud::fabric {

struct Fabric : fid_fabric {
    using Handle = fid_fabric;

    static int open(fi_fabric_attr* attr, fid_fabric** result, void* context) noexcept;

    /// Open domains and event queues.
    std::atomic<int> children{0};
};

}  // namespace uct_ud::fabric
