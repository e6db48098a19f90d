#include "ucx/memory_domain.h"

#include <chrono>
#include <cstring>

#include "ucx/status.h"

namespace uct_ud::ucx {

MemoryDomain::MemoryDomain(abi::Component& owner, std::vector<Device> devices,
                           uct_ud::Domain::Ptr domain)
    : abi::Domain{.component = &owner},
      devices_{std::move(devices)},
      domain_{std::move(domain)},
      registration_seconds_{measure_registration()} {
    static const auto kOperations = [] {
        auto slots = abi::unsupported_slots<abi::kTableSlots>();
        slots[abi::kClose] = abi::to_slot(+[](uct_md_h handle) { delete &of(handle); });
        slots[abi::kQuery] = abi::to_slot(query);
        slots[abi::kRegister] = abi::to_slot(register_memory);
        slots[abi::kDeregister] = abi::to_slot(deregister_memory);
        slots[abi::kPackKey] = abi::pack_key_slot<pack_key>();
        return slots;
    }();
    operations = kOperations.data();
}

// From this UCP works out the size at which zero-copy sends pay, and devices differ a thousandfold.
ucs_linear_func_t MemoryDomain::measure_registration() const {
    using Clock = std::chrono::steady_clock;
    const std::vector<std::byte> sample(std::size_t{256} << 10U);
    const auto seconds_for = [&](std::size_t size) {
        std::chrono::duration<double> least{1};
        for (int attempt = 0; attempt < 3; ++attempt) {
            const auto start = Clock::now();
            const auto region = domain_->register_memory(std::span{sample}.first(size));
            if (region) static_cast<void>(domain_->deregister_memory(*region));
            least = std::min<std::chrono::duration<double>>(least, Clock::now() - start);
        }
        return least.count();
    };
    const double fixed = seconds_for(1);
    const double growth = std::max(seconds_for(sample.size()) - fixed, 0.0);
    return {.c = fixed, .m = growth / static_cast<double>(sample.size())};
}

ucs_status_t MemoryDomain::query(uct_md_h handle, std::byte* attributes) noexcept {
    constexpr std::uint64_t kHostMemory = UCS_BIT(UCS_MEMORY_TYPE_HOST);
    const auto set = [attributes](std::size_t offset, const auto& value) {
        std::memcpy(attributes + offset, &value, sizeof value);
    };
    const abi::Release& at = *libuct().release;
    // From 1.14, UCX clears the attributes first.
    if constexpr (abi::kBuiltFor == 13) set(0, uct_md_attr_t{});
    if (libuct().default_domain != nullptr) libuct().default_domain(attributes);
    std::memset(attributes + at.md_cpus(), 0xff, sizeof(ucs_cpu_set_t));
    set(at.md_max_reg(), SIZE_MAX);
    if (at.md_cache_types != 0) set(at.md_cache_types, kHostMemory);
    set(at.md_flags,
        std::uint64_t{UCT_MD_FLAG_REG | UCT_MD_FLAG_NEED_MEMH | UCT_MD_FLAG_NEED_RKEY});
    set(at.md_reg_types, kHostMemory);
    set(at.md_access_types, kHostMemory);
    set(at.md_reg_cost, of(handle).registration_seconds_);
    set(at.md_key_size, sizeof(std::uint64_t));
    return UCS_OK;
}

ucs_status_t MemoryDomain::register_memory(uct_md_h handle, void* start, std::size_t size,
                                           abi::RegisterArgument how, uct_mem_h* result) noexcept
    try {
    const std::uint64_t flags = abi::flags_of(how);
    const std::uint64_t rights =
        (flags & UCT_MD_MEM_ACCESS_ALL) != 0 ? flags : std::uint64_t{UCT_MD_MEM_ACCESS_ALL};
    std::unique_ptr<Registration> memory{
        new Registration{.bytes = {static_cast<std::byte*>(start), size}, .rights = rights}};
    const auto region = of(handle).domain_->register_memory(memory->bytes);
    if (region) {
        memory->region = *region;
    } else if (region.status() == Status::kLimitReached || region.status() == Status::kNoMemory) {
        // UCP would fail the send, which `ulimit -l` is no reason for.
        report(region.error(), UCS_LOG_LEVEL_DIAG);
    } else {
        const bool quiet = (flags & UCT_MD_MEM_FLAG_HIDE_ERRORS) != 0;
        return report(region.error(), quiet ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_ERROR);
    }
    *result = memory.release();
    return UCS_OK;
} catch (const std::bad_alloc&) {
    return UCS_ERR_NO_MEMORY;
}

ucs_status_t MemoryDomain::pack_key(uct_md_h handle, uct_mem_h memory, void* buffer) noexcept try {
    const std::uint64_t key = htole64(of(handle).keys_.publish(Registration::of(memory)));
    std::memcpy(buffer, &key, sizeof key);
    return UCS_OK;
} catch (const std::bad_alloc&) {
    return UCS_ERR_NO_MEMORY;
}

ucs_status_t MemoryDomain::deregister_memory(uct_md_h handle,
                                             const abi::DeregisterParams* params) noexcept try {
    MemoryDomain& self = of(handle);
    if (params->memory == nullptr) return UCS_ERR_INVALID_PARAM;
    const std::unique_ptr<Registration> memory{&Registration::of(params->memory)};
    self.keys_.withdraw(*memory);
    const std::lock_guard guard{self.mutex_};
    if (memory->region != nullptr) self.retired_.push_back(memory->region);
    std::erase_if(self.retired_, [&self](MemoryRegion* region) {
        return self.domain_->deregister_memory(region) != Status::kBusy;
    });
    return UCS_OK;
} catch (const std::bad_alloc&) {
    return UCS_ERR_NO_MEMORY;
}

}  // namespace uct_ud::ucx
