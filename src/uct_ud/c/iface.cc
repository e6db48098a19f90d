// The C API for interfaces.
#include <bit>

#include "uct_ud/c/convert.h"

using namespace uct_ud;
using namespace uct_ud::c;

namespace {

// The library calls a C handler directly. Its type differs from the C++ one only in taking
// pointers for references and uint8_t for LogLevel, which the Itanium ABI passes alike. An adapter
// would need a second handler table, with a lock and a lifetime of its own.
template <class CxxHandler, class CHandler>
CxxHandler as_handler(CHandler handler) noexcept {
    return std::bit_cast<CxxHandler>(handler);
}

// An error handler reads an Error as a uctud_error.
static_assert(std::is_standard_layout_v<Error> && sizeof(Error) == sizeof(uctud_error));
static_assert(std::is_same_v<std::underlying_type_t<LogLevel>, uctud_log_level>);

}  // namespace

uctud_status uctud_iface_open(const uctud_config* config, uctud_iface** iface, uctud_error* error) {
    auto opened = with_config(config, Iface::open);
    *iface = opened ? wrap(opened->release()) : nullptr;
    return report(opened, error);
}

uctud_status uctud_iface_close(uctud_iface* iface) {
    return iface != nullptr ? wrap(unwrap(iface)->close()) : UCTUD_OK;
}

uctud_address uctud_iface_address(const uctud_iface* iface) {
    return wrap(unwrap(iface)->address());
}

void uctud_iface_capabilities(const uctud_iface* iface, uctud_capabilities* capabilities,
                              size_t size) {
    const Capabilities& own = unwrap(iface)->capabilities();
    const uctud_capabilities known{
        .struct_size = std::min(size, sizeof known),
        .datapath = to_string(own.datapath),
        .device = own.device,
        .ordered_completions = own.ordered_completions,
        .gid_index = own.gid_index,
        .mtu = own.mtu,
        .max_message = own.max_message,
        .max_inline = own.max_inline,
        .max_iov = own.max_iov,
        .max_zero_copy_iov = own.max_zero_copy_iov,
        .max_large = own.max_large,
        .tx_queue_depth = own.tx_queue_depth,
        .rx_queue_depth = own.rx_queue_depth,
    };
    std::memset(capabilities, 0, size);
    std::memcpy(capabilities, &known, known.struct_size);
}

uctud_status uctud_iface_check_reachable(const uctud_iface* iface, const uctud_address* peer,
                                         uctud_error* error) {
    const auto address = unwrap(peer);
    return report(address ? unwrap(iface)->check_reachable(*address) : address.error(), error);
}

uctud_status uctud_iface_connect(uctud_iface* iface, const uctud_address* peer,
                                 uctud_endpoint** endpoint, uctud_error* error) {
    const auto address = unwrap(peer);
    return report(address ? unwrap(iface)->connect(*address) : address.error(), endpoint, error);
}

uctud_status uctud_iface_connect_with_data(uctud_iface* iface, const uctud_address* peer,
                                           const void* private_data, size_t size,
                                           uctud_endpoint** endpoint, uctud_error* error) {
    const auto address = unwrap(peer);
    return report(
        address ? unwrap(iface)->connect(*address, as_span(private_data, size)) : address.error(),
        endpoint, error);
}

uctud_status uctud_iface_dial(uctud_iface* iface, const char* host_port, const void* private_data,
                              size_t size, uctud_endpoint** endpoint, uctud_error* error) {
    return report(unwrap(iface)->dial(as_text(host_port), as_span(private_data, size)), endpoint,
                  error);
}

uctud_status uctud_iface_create_endpoint(uctud_iface* iface, uctud_endpoint** endpoint,
                                         uctud_error* error) {
    return report(unwrap(iface)->create_endpoint(), endpoint, error);
}

void uctud_iface_set_handler(uctud_iface* iface, uint8_t id, uctud_message_handler handler,
                             void* arg) {
    unwrap(iface)->set_handler(id, as_handler<Iface::MessageHandler>(handler), arg);
}

void uctud_iface_set_part_handler(uctud_iface* iface, uint8_t id, uctud_message_handler handler,
                                  void* arg) {
    unwrap(iface)->set_part_handler(id, as_handler<Iface::MessageHandler>(handler), arg);
}

void uctud_iface_set_offer_handler(uctud_iface* iface, uint8_t id, uctud_offer_handler handler,
                                   void* arg) {
    unwrap(iface)->set_offer_handler(id, as_handler<Iface::OfferHandler>(handler), arg);
}

void uctud_iface_set_accept_handler(uctud_iface* iface, uctud_accept_handler handler, void* arg) {
    unwrap(iface)->set_accept_handler(as_handler<Iface::AcceptHandler>(handler), arg);
}

void uctud_iface_set_error_handler(uctud_iface* iface, uctud_error_handler handler, void* arg) {
    unwrap(iface)->set_error_handler(as_handler<Iface::ErrorHandler>(handler), arg);
}

void uctud_iface_set_log_handler(uctud_iface* iface, uctud_log_level most_verbose,
                                 uctud_log_handler handler, void* arg) {
    unwrap(iface)->set_log_handler(static_cast<LogLevel>(most_verbose),
                                   as_handler<Iface::LogHandler>(handler), arg);
}

unsigned uctud_iface_progress(uctud_iface* iface) { return unwrap(iface)->progress(); }

uctud_status uctud_iface_flush(uctud_iface* iface, uctud_completion* completion) {
    return wrap(unwrap(iface)->flush(unwrap(completion)));
}

uctud_status uctud_iface_drain(uctud_iface* iface, uctud_completion* completion) {
    return wrap(unwrap(iface)->drain(unwrap(completion)));
}

uctud_status uctud_iface_fence(uctud_iface* iface) { return wrap(unwrap(iface)->fence()); }

void uctud_iface_begin_batch(uctud_iface* iface) { unwrap(iface)->begin_batch(); }

void uctud_iface_end_batch(uctud_iface* iface) { unwrap(iface)->end_batch(); }

uctud_status uctud_iface_register_memory(uctud_iface* iface, const void* data, size_t size,
                                         uctud_region** region, uctud_error* error) {
    return report(unwrap(iface)->register_memory(as_span(data, size)), region, error);
}

uctud_status uctud_iface_deregister_memory(uctud_iface* iface, uctud_region* region) {
    return wrap(unwrap(iface)->deregister_memory(unwrap(region)));
}

uctud_status uctud_iface_event_fd(uctud_iface* iface, int* fd, uctud_error* error) {
    const auto descriptor = unwrap(iface)->event_fd();
    *fd = descriptor ? *descriptor : -1;
    return report(descriptor, error);
}

uctud_status uctud_iface_arm(uctud_iface* iface) { return wrap(unwrap(iface)->arm()); }

// A handle is the pointer itself.
size_t uctud_iface_endpoints(const uctud_iface* iface, uctud_endpoint** endpoints,
                             size_t capacity) {
    return unwrap(iface)->endpoints({reinterpret_cast<Endpoint**>(endpoints), capacity});
}

size_t uctud_iface_stats(const uctud_iface* iface, uctud_stat* stats, size_t capacity) {
    return copy_stats(unwrap(iface)->stats(), iface_stat_fields(), {stats, capacity});
}
