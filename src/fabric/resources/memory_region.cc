#include "fabric/resources/memory_region.h"

#include <endian.h>

#include <cstring>

#include "fabric/resources/counter.h"

namespace uct_ud::fabric {

MemoryRegion::MemoryRegion(Domain& domain, const fi_mr_attr& attr)
    : fid_mr{.fid = {FI_CLASS_MR, attr.context, table(kFidOps<MemoryRegion>)},
             .key = domain.regions().key_for(attr.requested_key)},
      domain_{&domain},
      region_{new Region} {
    mem_desc = region_.get();
    region_->rights = attr.access;
    if (attr.iov_count == 0) return;
    region_->bytes = {static_cast<std::byte*>(attr.mr_iov->iov_base), attr.mr_iov->iov_len};
}

int MemoryRegion::open(struct fid* domain, const fi_mr_attr* attr, std::uint64_t flags,
                       fid_mr** result) noexcept {
    if (attr == nullptr || attr->iov_count > 1 || attr->offset != 0) return -FI_EINVAL;
    if (!within(flags, FI_RMA_EVENT)) return -FI_EBADFLAGS;
    auto& owner = from_fid<Domain>(domain);
    const auto lock = owner.lock();
    return guarded([&] {
        auto made = std::make_unique<MemoryRegion>(owner, *attr);
        if (!owner.regions().add(made->key, *made->region_)) return -FI_ENOKEY;
        *result = made.release();
        return 0;
    });
}

int MemoryRegion::close() noexcept {
    if (domain_->is_inherited()) return 0;
    {
        const auto lock = domain_->lock();
        domain_->regions().remove(key, *region_);
        if (region_->writes != nullptr) region_->writes->unpin();
        region_->writes = nullptr;
        region_.reset();
    }
    delete this;
    return 0;
}

int MemoryRegion::bind(struct fid* object, std::uint64_t flags) noexcept {
    if (object->fclass != FI_CLASS_CNTR) return -FI_EINVAL;
    if (flags != FI_REMOTE_WRITE) return -FI_EBADFLAGS;
    auto& counter = from_fid<Counter>(object);
    if (counter.domain() != domain_) return -FI_EDOMAIN;
    const auto lock = domain_->lock();
    if (region_->writes != nullptr) return -FI_EINVAL;
    counter.pin();
    region_->writes = &counter;
    return 0;
}

int MemoryRegion::control(int command, void* argument) noexcept {
    if (command == FI_ENABLE) return 0;
    if (command != FI_GET_RAW_MR) return -FI_ENOSYS;
    const auto& raw = *static_cast<struct fi_mr_raw_attr*>(argument);
    if (raw.flags != 0) return -FI_EBADFLAGS;
    const std::uint64_t bytes = htole64(key);
    if (std::exchange(*raw.key_size, sizeof bytes) < sizeof bytes) return -FI_ETOOSMALL;
    std::memcpy(raw.raw_key, &bytes, sizeof bytes);
    *raw.base_addr = domain_->regions().base_of(region_->bytes);
    return 0;
}

}  // namespace uct_ud::fabric
