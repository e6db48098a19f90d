#include "uct_ud/api/call.h"

namespace uct_ud {

KeptMessage Message::keep() noexcept {
    auto& delivery = static_cast<Delivery&>(*this);
    const Call call{engine_of(endpoint().iface())};
    return delivery.keep();
}

void Descriptor::release() noexcept {
    auto& descriptor = *static_cast<RxDescriptor*>(this);
    Engine& engine = engine_of(descriptor.iface());
    const Call call{engine};
    if (!call.is_in_forked_child()) engine.endpoints().release(descriptor);
}

std::size_t Offer::size() const noexcept {
    return static_cast<const IncomingTransfer*>(this)->offered_size();
}

Status Offer::accept(std::span<std::byte> buffer, Completion& completion) noexcept {
    return accept_iov({&buffer, 1}, completion);
}

Status Offer::accept_iov(std::span<const std::span<std::byte>> buffers,
                         Completion& completion) noexcept {
    auto& offer = *static_cast<IncomingTransfer*>(this);
    return change_with(engine_of(offer.pool().iface()),
                       [&] { return IncomingTransfers::accept(offer, buffers, completion); });
}

void Offer::decline() noexcept {
    auto& offer = *static_cast<IncomingTransfer*>(this);
    Engine& engine = engine_of(offer.pool().iface());
    const Call call{engine};
    if (call.is_in_forked_child()) return;
    IncomingTransfers::decline(offer);
    engine.scheduler().look_again();
}

}  // namespace uct_ud
