#include "uct_ud/domain.h"

#include <new>

#include "common/poison.h"
#include "uct_ud/api/worker_handle.h"

namespace uct_ud {
namespace {

struct DomainHandle final : Domain {
    std::shared_ptr<SharedDevice> shared;
};

const std::shared_ptr<SharedDevice>& shared_of(Domain& domain) noexcept {
    return static_cast<DomainHandle&>(domain).shared;
}

Error inherited_domain_error() noexcept {
    return Error{Status::kInvalidState, "this domain is the parent process's: open another"};
}

}  // namespace

Result<Domain::Ptr> Domain::open(const Config& config) noexcept try {
    if (const Error error = config.validate()) return error;
    auto device = open_domain(config);
    if (!device) return device.error();
    auto handle = std::make_unique<DomainHandle>();
    handle->shared = std::make_shared<SharedDevice>(*std::move(device));
    return Ptr{handle.release()};
} catch (const std::bad_alloc&) {
    return Error{Status::kNoMemory, "out of memory while opening the domain: free some"};
}

void Domain::close() noexcept {
    if (shared_of(*this)->is_in_forked_child()) return leak_on_purpose(this);
    delete static_cast<DomainHandle*>(this);
}

Result<Iface::Ptr> Domain::open_iface(const Config& config) noexcept {
    if (shared_of(*this)->is_in_forked_child()) return inherited_domain_error();
    return uct_ud::open_iface(config, {.domain = shared_of(*this)});
}

Result<Iface::Ptr> Domain::open_iface(const Config& config, Worker& worker) noexcept {
    if (shared_of(*this)->is_in_forked_child()) return inherited_domain_error();
    return WorkerHandle::of(worker).open_iface(config, {.domain = shared_of(*this)});
}

Result<MemoryRegion*> Domain::register_memory(std::span<const std::byte> bytes) noexcept {
    if (shared_of(*this)->is_in_forked_child()) return inherited_domain_error();
    return shared_of(*this)->add(bytes);
}

Status Domain::deregister_memory(MemoryRegion* region) noexcept {
    if (shared_of(*this)->is_in_forked_child()) return Status::kInvalidState;
    return shared_of(*this)->remove(region);
}

}  // namespace uct_ud
