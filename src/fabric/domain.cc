#include "fabric/domain.h"

#include "fabric/address_vector.h"
#include "fabric/completion_queue.h"
#include "fabric/config.h"
#include "fabric/info.h"
#include "fabric/object.h"
#include "fabric/provider.h"
#include "fabric/rdm_endpoint.h"

namespace uct_ud::fabric {
namespace {

constexpr fi_ops kDomainFidOps =
    close_only([](fid* handle) { return from_fid<Domain>(handle).close(); });

constexpr fi_ops_domain kDomainOps{
    .size = sizeof(fi_ops_domain),
    .av_open = AddressVector::open,
    .cq_open = CompletionQueue::open,
    .endpoint = RdmEndpoint::open,
    .scalable_ep = kUnsupported,
    .cntr_open = kUnsupported,
    .poll_open = kUnsupported,
    .stx_ctx = kUnsupported,
    .srx_ctx = kUnsupported,
    .query_atomic = kUnsupported,
    .query_collective = kUnsupported,
    .endpoint2 = kUnsupported,
};

constexpr fi_ops_mr kMemoryOps{sizeof(fi_ops_mr), kUnsupported, kUnsupported, kUnsupported};

}  // namespace

Domain::Domain(Fabric& fabric, Config config, bool shared, void* context) noexcept
    : fid_domain{{FI_CLASS_DOMAIN, context, table(kDomainFidOps)},
                 table(kDomainOps),
                 table(kMemoryOps)},
      fabric_{fabric},
      config_{std::move(config)},
      shared_{shared} {
    ++fabric_.children;
}

int Domain::open(fid_fabric* fabric, fi_info* info, fid_domain** result, void* context) noexcept
    try {
    if (info == nullptr || !can_provide(*info)) return -FI_EINVAL;
    Result<Config> config = make_config(info);
    if (!config) return refuse(config.error());
    const bool shared =
        info->domain_attr == nullptr || info->domain_attr->threading != FI_THREAD_DOMAIN;
    *result = new Domain{static_cast<Fabric&>(*fabric), std::move(*config), shared, context};
    return 0;
} catch (const std::bad_alloc&) {
    return -FI_ENOMEM;
}

int Domain::close() noexcept {
    if (children_ != 0) return -FI_EBUSY;
    --fabric_.children;
    delete this;
    return 0;
}

}  // namespace uct_ud::fabric
