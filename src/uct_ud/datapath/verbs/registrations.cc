#include "uct_ud/datapath/verbs/registrations.h"

#include <memory>
#include <new>

#include "uct_ud/datapath/verbs/errors.h"

namespace uct_ud::verbs {

Registrations::~Registrations() { regions_.clear_and_dispose(std::default_delete<Region>{}); }

Result<Registration*> Registrations::add(std::span<const std::byte> bytes,
                                         std::uint64_t locked_besides) noexcept {
    const char* name = port_.name.c_str();
    std::unique_ptr<Region> region{new (std::nothrow) Region};
    if (!region) return call_failed(name, "register memory", ENOMEM);
    if (!bytes.empty()) {
        if (const int error = register_region(region->mr, port_.pd(), bytes, 0)) {
            return pinning_failed(name, "register memory", error,
                                  locked_besides + bytes_ + bytes.size());
        }
        region->key = region->mr->lkey;
        bytes_ += bytes.size();
    }
    regions_.push_back(*region);
    return region.release();
}

void Registrations::remove(Registration* registration) noexcept {
    auto& region = *static_cast<Region*>(registration);
    if (region.mr) bytes_ -= region.mr->length;
    regions_.erase_and_dispose(regions_.iterator_to(region), std::default_delete<Region>{});
}

}  // namespace uct_ud::verbs
