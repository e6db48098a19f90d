#include "fabric/resources/domain.h"

namespace uct_ud::fabric {

Domain::Domain(fid_fabric* fabric, const fi_info& info, Config config, const Calls& calls,
               void* context) noexcept
    : fid_domain{{FI_CLASS_DOMAIN, context, table(kFidOps<Domain>)},
                 table(calls.objects),
                 table(calls.regions)},
      regions_{info.domain_attr != nullptr ? info.domain_attr->mr_mode : 0},
      fabric_{fabric},
      config_{std::move(config)},
      address_format_{info.addr_format} {
    // Such a program may wait for its memory to change, without a call.
    if (info.domain_attr != nullptr && info.domain_attr->data_progress == FI_PROGRESS_AUTO) {
        ++monitor_.waiters;
    }
}

int Domain::close() noexcept {
    if (is_inherited()) return 0;
    if (users_ != 0) return -FI_EBUSY;
    delete this;
    return 0;
}

}  // namespace uct_ud::fabric
