// A registration. It pins nothing: it only lets peers reach some memory by a key.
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
    [[nodiscard]] bool is_remote() const noexcept {
        return has_any(region_->rights, FI_REMOTE_READ | FI_REMOTE_WRITE);
    }

    Use<Domain> domain_;
    RegionRef region_;
};

}  // namespace uct_ud::fabric
