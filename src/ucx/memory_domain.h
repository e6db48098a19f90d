// A UCT memory domain: devices, and the memory that is registered with them.
#pragma once

#include <mutex>
#include <vector>

#include "uct_ud/domain.h"
#include "ucx/devices.h"
#include "ucx/key_table.h"
#include "ucx/private_abi.h"

namespace uct_ud::ucx {

/// Any thread may use it.
class MemoryDomain : public abi::Domain {
  public:
    MemoryDomain(abi::Component& owner, std::vector<Device> devices, uct_ud::Domain::Ptr domain);

    static MemoryDomain& of(uct_md_h handle) noexcept {
        return static_cast<MemoryDomain&>(*reinterpret_cast<abi::Domain*>(handle));
    }

    [[nodiscard]] const std::vector<Device>& devices() const noexcept { return devices_; }
    [[nodiscard]] uct_ud::Domain& shared() const noexcept { return *domain_; }
    [[nodiscard]] KeyTable& keys() noexcept { return keys_; }

  private:
    static ucs_status_t query(uct_md_h handle, std::byte* attributes) noexcept;
    static ucs_status_t register_memory(uct_md_h handle, void* start, std::size_t size,
                                        abi::RegisterArgument how, uct_mem_h* result) noexcept;
    static ucs_status_t deregister_memory(uct_md_h handle,
                                          const abi::DeregisterParams* params) noexcept;
    static ucs_status_t pack_key(uct_md_h handle, uct_mem_h memory, void* buffer) noexcept;
    ucs_linear_func_t measure_registration() const;

    std::vector<Device> devices_;
    uct_ud::Domain::Ptr domain_;
    ucs_linear_func_t registration_seconds_;
    KeyTable keys_;
    std::mutex mutex_;
    /// Deregistered while the device was still reading for a destroyed endpoint.
    std::vector<MemoryRegion*> retired_;
};

}  // namespace uct_ud::ucx
