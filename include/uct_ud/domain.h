// A device that several interfaces share, so that memory is registered once for all of them.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "uct_ud/worker.h"

namespace uct_ud {

/// Any thread may call a domain at any time, while its interfaces run on others.
class Domain {
  public:
    struct Closer {
        void operator()(Domain* domain) const noexcept { domain->close(); }
    };
    using Ptr = std::unique_ptr<Domain, Closer>;

    Domain(const Domain&) = delete;
    Domain& operator=(const Domain&) = delete;

    /// Opens the device that Iface::open() would.
    UCTUD_EXPORT static Result<Ptr> open(const Config& config = {}) noexcept;
    /// Ends this handle. The device and the regions stay until its last interface has closed too.
    UCTUD_EXPORT void close() noexcept;

    /// Like Iface::open(), but `datapath` and `device` are the domain's. A UDP domain that
    /// names no device lets each interface name its own.
    UCTUD_EXPORT Result<Iface::Ptr> open_iface(const Config& config = {}) noexcept;
    /// The same with the background thread of `worker`.
    UCTUD_EXPORT Result<Iface::Ptr> open_iface(const Config& config, Worker& worker) noexcept;

    /// The region serves every interface of this domain.
    UCTUD_EXPORT Result<MemoryRegion*> register_memory(std::span<const std::byte> bytes) noexcept;
    /// kBusy, and nothing changes, while an operation that uses the region has not completed.
    UCTUD_EXPORT Status deregister_memory(MemoryRegion* region) noexcept;

  protected:
    Domain() = default;
    ~Domain() = default;
};

}  // namespace uct_ud
