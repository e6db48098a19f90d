#include "fabric/resources/domain.h"

#include <endian.h>

#include <cstring>

namespace uct_ud::fabric {

Domain::Domain(fid_fabric* fabric, const fi_info& info, Config config, Worker::Ptr worker,
               const Calls& calls, void* context) noexcept
    : fid_domain{{FI_CLASS_DOMAIN, context, table(kFidOps<Domain>)},
                 table(calls.objects),
                 table(calls.regions)},
      worker_{std::move(worker)},
      regions_{info.domain_attr != nullptr ? info.domain_attr->mr_mode : 0},
      fabric_{fabric},
      config_{std::move(config)},
      address_format_{info.addr_format} {}

int Domain::close() noexcept {
    if (is_inherited()) return 0;
    if (users_ != 0) return -FI_EBUSY;
    delete this;
    return 0;
}

int Domain::control(int command, void* argument) noexcept {
    if (command == FI_UNMAP_KEY) return 0;
    if (command != FI_MAP_RAW_MR) return -FI_ENOSYS;
    const auto& map = *static_cast<struct fi_mr_map_raw*>(argument);
    if (map.flags != 0) return -FI_EBADFLAGS;
    std::uint64_t key = 0;
    if (map.key_size != sizeof key) return -FI_EINVAL;
    std::memcpy(&key, map.raw_key, sizeof key);
    *map.key = le64toh(key);
    return 0;
}

}  // namespace uct_ud::fabric
