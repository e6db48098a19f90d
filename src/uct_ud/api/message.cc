#include "uct_ud/api/access.h"
#include "uct_ud/core/delivery.h"
#include "uct_ud/core/transfer.h"

namespace uct_ud {

// A handler runs with the lock held.
KeptMessage Message::keep() noexcept { return uct_ud::keep(*this); }

void Descriptor::release() noexcept {
    auto& descriptor = *static_cast<RxDescriptor*>(this);
    auto& engine = *static_cast<Engine*>(descriptor.iface);
    const Access access{engine};
    if (*engine.entry != Entry::kForked) uct_ud::release(engine, descriptor);
}

std::size_t Offer::size() const noexcept {
    return static_cast<const IncomingTransfer*>(this)->transfer.size;
}

Status Offer::accept(std::span<std::byte> buffer, Completion& completion) noexcept {
    auto& offer = *static_cast<IncomingTransfer*>(this);
    return with_access(*offer.engine, [&] { return accept_offer(offer, buffer, completion); });
}

void Offer::decline() noexcept {
    auto& offer = *static_cast<IncomingTransfer*>(this);
    const Access access{*offer.engine};
    if (*offer.engine->entry != Entry::kForked) decline_offer(offer);
}

}  // namespace uct_ud
