// The C API for domains.
#include "uct_ud/c/convert.h"

using namespace uct_ud;
using namespace uct_ud::c;

uctud_status uctud_domain_open(const uctud_config* config, uctud_domain** domain,
                               uctud_error* error) {
    auto opened = with_config(config, Domain::open);
    *domain = opened ? wrap(opened->release()) : nullptr;
    return report(opened, error);
}

void uctud_domain_close(uctud_domain* domain) {
    if (domain != nullptr) unwrap(domain)->close();
}

uctud_status uctud_domain_open_iface(uctud_domain* domain, const uctud_config* config,
                                     uctud_iface** iface, uctud_error* error) {
    auto opened = with_config(
        config, [domain](const Config& settings) { return unwrap(domain)->open_iface(settings); });
    *iface = opened ? wrap(opened->release()) : nullptr;
    return report(opened, error);
}

uctud_status uctud_domain_register_memory(uctud_domain* domain, const void* data, size_t size,
                                          uctud_region** region, uctud_error* error) {
    return report(unwrap(domain)->register_memory(as_span(data, size)), region, error);
}

uctud_status uctud_domain_deregister_memory(uctud_domain* domain, uctud_region* region) {
    return wrap(unwrap(domain)->deregister_memory(unwrap(region)));
}
