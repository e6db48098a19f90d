// The C API for endpoints.
#include "uct_ud/c/convert.h"

using namespace uct_ud;
using namespace uct_ud::c;

namespace {

/// Lists of pieces are converted on the stack. No interface has a larger Capabilities::max_iov.
constexpr std::size_t kMaxPieces = 8;

static_assert(UCTUD_MAX_EAGER == kMaxEager);

std::span<const std::byte> span_of(const uctud_bytes& piece) {
    return as_span(piece.data, piece.size);
}

Status send_gathered(Endpoint& endpoint, HandlerId id, std::span<const uctud_bytes> pieces) {
    std::size_t room = endpoint.max_message();
    for (const uctud_bytes& piece : pieces) {
        if (piece.size > room) return Status::kTooLarge;
        room -= piece.size;
    }
    return endpoint.am_bcopy(id, [pieces](std::span<std::byte> buffer) {
        auto end = buffer.begin();
        for (const uctud_bytes& piece : pieces) {
            end = std::ranges::copy(span_of(piece), end).out;
        }
        return static_cast<std::size_t>(end - buffer.begin());
    });
}

}  // namespace

uctud_status uctud_endpoint_am_eager(uctud_endpoint* endpoint, uint8_t id, const void* data,
                                     size_t size) {
    return wrap(unwrap(endpoint)->am_eager(id, as_span(data, size)));
}

uctud_status uctud_endpoint_am_eager_iov(uctud_endpoint* endpoint, uint8_t id,
                                         const uctud_bytes* pieces, size_t count) {
    if (count > kMaxPieces) {
        const auto spans = convert_all(std::span{pieces, count}, span_of);
        if (spans.size() != count) return UCTUD_NO_MEMORY;
        return wrap(unwrap(endpoint)->am_eager_iov(id, spans));
    }
    std::array<std::span<const std::byte>, kMaxPieces> spans;
    std::transform(pieces, pieces + count, spans.begin(), span_of);
    return wrap(unwrap(endpoint)->am_eager_iov(id, {spans.data(), count}));
}

uctud_status uctud_endpoint_am_short(uctud_endpoint* endpoint, uint8_t id, const void* data,
                                     size_t size) {
    return wrap(unwrap(endpoint)->am_short(id, as_span(data, size)));
}

uctud_status uctud_endpoint_am_short_iov(uctud_endpoint* endpoint, uint8_t id,
                                         const uctud_bytes* pieces, size_t count) {
    if (count > kMaxPieces) return wrap(send_gathered(*unwrap(endpoint), id, {pieces, count}));
    std::array<std::span<const std::byte>, kMaxPieces> spans;
    std::transform(pieces, pieces + count, spans.begin(), span_of);
    return wrap(unwrap(endpoint)->am_short_iov(id, {spans.data(), count}));
}

uctud_status uctud_endpoint_am_bcopy(uctud_endpoint* endpoint, uint8_t id, uctud_pack_callback pack,
                                     void* arg) {
    if (pack == nullptr) return UCTUD_INVALID_ARGUMENT;
    return wrap(unwrap(endpoint)->am_bcopy(id, [pack, arg](std::span<std::byte> buffer) {
        return pack(arg, buffer.data(), buffer.size());
    }));
}

uctud_status uctud_endpoint_am_zcopy(uctud_endpoint* endpoint, uint8_t id, const void* header,
                                     size_t header_size, const uctud_registered_bytes* pieces,
                                     size_t count, uctud_completion* completion) {
    if (count > kMaxPieces) return UCTUD_INVALID_ARGUMENT;
    std::array<RegisteredBytes, kMaxPieces> payload;
    for (std::size_t i = 0; i < count; ++i) {
        payload[i] = {as_span(pieces[i].data, pieces[i].size), unwrap(pieces[i].region)};
    }
    return wrap(unwrap(endpoint)->am_zcopy(id, as_span(header, header_size),
                                           {payload.data(), count}, unwrap(completion)));
}

uctud_status uctud_endpoint_am_large(uctud_endpoint* endpoint, uint8_t id, const void* header,
                                     size_t header_size, const void* data, size_t size,
                                     uctud_region* region, uctud_completion* completion) {
    return wrap(unwrap(endpoint)->am_large(id, as_span(header, header_size),
                                           {as_span(data, size), unwrap(region)},
                                           unwrap(completion)));
}

uctud_status uctud_endpoint_am_large_iov(uctud_endpoint* endpoint, uint8_t id, const void* header,
                                         size_t header_size, const uctud_registered_bytes* pieces,
                                         size_t count, uctud_completion* completion) {
    const auto payload = convert_all(std::span{pieces, count}, [](const auto& piece) {
        return RegisteredBytes{as_span(piece.data, piece.size), unwrap(piece.region)};
    });
    if (payload.size() != count) return UCTUD_NO_MEMORY;
    return wrap(unwrap(endpoint)->am_large_iov(id, as_span(header, header_size), payload,
                                               unwrap(completion)));
}

uctud_status uctud_endpoint_cancel_large(uctud_endpoint* endpoint,
                                         const uctud_completion* completion) {
    if (completion == nullptr) return UCTUD_INVALID_ARGUMENT;
    return wrap(unwrap(endpoint)->cancel_large(*unwrap(completion)));
}

uctud_status uctud_endpoint_add_pending(uctud_endpoint* endpoint, uctud_pending* request) {
    return wrap(unwrap(endpoint)->add_pending(*unwrap(request)));
}

uctud_status uctud_endpoint_purge_pending(uctud_endpoint* endpoint) {
    return wrap(unwrap(endpoint)->purge_pending());
}

uctud_status uctud_endpoint_flush(uctud_endpoint* endpoint, uctud_completion* completion) {
    return wrap(unwrap(endpoint)->flush(unwrap(completion)));
}

uint32_t uctud_endpoint_mark(const uctud_endpoint* endpoint) { return unwrap(endpoint)->mark(); }

bool uctud_endpoint_has_delivered(const uctud_endpoint* endpoint, uint32_t mark) {
    return unwrap(endpoint)->has_delivered(mark);
}

uctud_status uctud_endpoint_cancel(uctud_endpoint* endpoint, uctud_completion* completion) {
    return wrap(unwrap(endpoint)->cancel(unwrap(completion)));
}

uctud_status uctud_endpoint_fence(uctud_endpoint* endpoint) {
    return wrap(unwrap(endpoint)->fence());
}

uctud_status uctud_endpoint_check(uctud_endpoint* endpoint, uctud_completion* completion) {
    return wrap(unwrap(endpoint)->check(unwrap(completion)));
}

uctud_status uctud_endpoint_close(uctud_endpoint* endpoint, uctud_close_mode mode,
                                  uctud_completion* completion) {
    if (mode != UCTUD_CLOSE_GRACEFUL && mode != UCTUD_CLOSE_CANCEL) return UCTUD_INVALID_ARGUMENT;
    return wrap(unwrap(endpoint)->close(static_cast<CloseMode>(mode), unwrap(completion)));
}

uctud_status uctud_endpoint_reject(uctud_endpoint* endpoint, const void* reason, size_t size) {
    return wrap(unwrap(endpoint)->reject(as_span(reason, size)));
}

uctud_bytes uctud_endpoint_private_data(const uctud_endpoint* endpoint) {
    const auto data = unwrap(endpoint)->private_data();
    return {data.data(), data.size()};
}

void uctud_endpoint_adopt(uctud_endpoint* endpoint) { unwrap(endpoint)->adopt(); }

uctud_status uctud_endpoint_connect(uctud_endpoint* endpoint, const uctud_address* peer,
                                    uctud_error* error) {
    const auto address = unwrap(peer);
    return report(address ? unwrap(endpoint)->connect(*address) : address.error(), error);
}

uctud_address uctud_endpoint_address(const uctud_endpoint* endpoint) {
    return wrap(unwrap(endpoint)->address());
}

uctud_address uctud_endpoint_peer_address(const uctud_endpoint* endpoint) {
    return wrap(unwrap(endpoint)->peer_address());
}

uctud_status uctud_endpoint_status(const uctud_endpoint* endpoint, uctud_error* error) {
    if (error == nullptr) return wrap(unwrap(endpoint)->status());
    return report(unwrap(endpoint)->error(), error);
}

void uctud_endpoint_set_expecting(uctud_endpoint* endpoint, bool expecting) {
    unwrap(endpoint)->set_expecting(expecting);
}

bool uctud_endpoint_lapsed(const uctud_endpoint* endpoint) { return unwrap(endpoint)->lapsed(); }

bool uctud_endpoint_connected(const uctud_endpoint* endpoint) {
    return unwrap(endpoint)->connected();
}

size_t uctud_endpoint_max_message(const uctud_endpoint* endpoint) {
    return unwrap(endpoint)->max_message();
}

size_t uctud_endpoint_max_large_header(const uctud_endpoint* endpoint) {
    return unwrap(endpoint)->max_large_header();
}

uctud_iface* uctud_endpoint_iface(const uctud_endpoint* endpoint) {
    return wrap(&unwrap(endpoint)->iface());
}

void* uctud_endpoint_user_data(const uctud_endpoint* endpoint) {
    return unwrap(endpoint)->user_data();
}

void uctud_endpoint_set_user_data(uctud_endpoint* endpoint, void* data) {
    unwrap(endpoint)->set_user_data(data);
}

size_t uctud_endpoint_peer_name(const uctud_endpoint* endpoint, char* text, size_t capacity) {
    return copy_text([endpoint] { return unwrap(endpoint)->peer_name(); }, text, capacity);
}

size_t uctud_endpoint_dump(const uctud_endpoint* endpoint, char* text, size_t capacity) {
    return copy_text([endpoint] { return unwrap(endpoint)->dump(); }, text, capacity);
}

size_t uctud_endpoint_stats(const uctud_endpoint* endpoint, uctud_stat* stats, size_t capacity) {
    return copy_stats(unwrap(endpoint)->stats(), endpoint_stat_fields(), {stats, capacity});
}
