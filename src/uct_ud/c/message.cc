// The C API for what a handler receives.
#include "uct_ud/c/convert.h"

using namespace uct_ud;
using namespace uct_ud::c;

uctud_bytes uctud_message_data(const uctud_message* message) {
    const auto data = unwrap(message)->data();
    return {data.data(), data.size()};
}

size_t uctud_message_offset(const uctud_message* message) { return unwrap(message)->offset(); }

size_t uctud_message_whole_size(const uctud_message* message) {
    return unwrap(message)->whole_size();
}

bool uctud_message_is_last_part(const uctud_message* message) {
    return unwrap(message)->is_last_part();
}

uctud_endpoint* uctud_message_endpoint(const uctud_message* message) {
    return wrap(&unwrap(message)->endpoint());
}

uctud_descriptor* uctud_message_keep(uctud_message* message, uctud_bytes* kept) {
    const auto [data, descriptor] = unwrap(message)->keep();
    *kept = {data.data(), data.size()};
    return wrap(descriptor);
}

bool uctud_message_keeps_in_place(const uctud_message* message) {
    return unwrap(message)->keeps_in_place();
}

void uctud_descriptor_release(uctud_descriptor* descriptor) { unwrap(descriptor)->release(); }

size_t uctud_offer_size(const uctud_offer* offer) { return unwrap(offer)->size(); }

uctud_status uctud_offer_accept(uctud_offer* offer, void* buffer, size_t capacity,
                                uctud_completion* completion) {
    if (completion == nullptr) return UCTUD_INVALID_ARGUMENT;
    return wrap(
        unwrap(offer)->accept({static_cast<std::byte*>(buffer), capacity}, *unwrap(completion)));
}

uctud_status uctud_offer_accept_iov(uctud_offer* offer, const uctud_buffer* buffers, size_t count,
                                    uctud_completion* completion) {
    if (completion == nullptr) return UCTUD_INVALID_ARGUMENT;
    const auto spans = convert_all(std::span{buffers, count}, [](const uctud_buffer& buffer) {
        return std::span{static_cast<std::byte*>(buffer.data), buffer.size};
    });
    if (spans.size() == count) return wrap(unwrap(offer)->accept_iov(spans, *unwrap(completion)));
    unwrap(offer)->decline();  // as the C++ call does without memory
    return UCTUD_NO_MEMORY;
}

void uctud_offer_decline(uctud_offer* offer) { unwrap(offer)->decline(); }
