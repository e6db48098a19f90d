#include "fabric/resources/domain.h"

namespace uct_ud::fabric {

Domain::Domain(fid_fabric* fabric, const fi_domain_attr& attr, Config config, const Calls& calls,
               void* context) noexcept
    : fid_domain{{FI_CLASS_DOMAIN, context, table(kFidOps<Domain>)},
                 table(calls.objects),
                 table(calls.regions)},
      regions_{attr.mr_mode},
      fabric_{fabric},
      config_{std::move(config)} {
    // Such a program may wait for its memory to change, without a call.
    if (attr.data_progress == FI_PROGRESS_AUTO) ++monitor_.waiters;
}

int Domain::close() noexcept {
    if (is_inherited()) return 0;
    if (users_ != 0) return -FI_EBUSY;
    delete this;
    return 0;
}

}  // namespace uct_ud::fabric
