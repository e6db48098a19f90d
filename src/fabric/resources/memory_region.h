// A registration. It lets peers reach some memory by a key, and the device read it in place.
#pragma once

#include "fabric/resources/domain.h"

namespace uct_ud::fabric {

class MemoryRegion : public fid_mr {
  public:
    using Handle = fid_mr;

    static int open(struct fid* domain, const fi_mr_attr* attr, std::uint64_t flags,
                    fid_mr** result) noexcept;
    MemoryRegion(Domain& domain, const fi_mr_attr& attr);
    /// No peer's access touches the memory afterwards; those under way fail.
    int close() noexcept;
    /// Takes a counter of remote writes.
    int bind(struct fid* object, std::uint64_t flags) noexcept;
    int control(int command, void* argument) noexcept;

  private:
    Use<Domain> domain_;
    RegionRef region_;
};

}  // namespace uct_ud::fabric
