// The entry point, and the tables through which a fabric and a domain open everything else.
#include <rdma/fi_collective.h>

#include "fabric/calls/transfer_calls.h"
#include "fabric/discovery/config.h"
#include "fabric/discovery/info.h"
#include "fabric/resources/event_queue.h"
#include "fabric/resources/memory_region.h"
#include "fabric/resources/poll_set.h"
#include "fabric/transport/rdm_endpoint.h"

namespace uct_ud::fabric {
namespace {

/// The newest API that the provider has been checked against. Its tables say how long they are
/// and libfabric allocates every fi_info, so the headers that it was built with do not matter.
constexpr std::uint32_t kCheckedVersion = FI_VERSION(2, 6);

constexpr Unsupported kNo;
constexpr fi_ops_collective kCollectiveOps{
    sizeof(fi_ops_collective), kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo};

int open_endpoint(fid_domain* domain, fi_info* info, fid_ep** result, void* context) noexcept {
    if (info == nullptr || !can_provide(*info)) return -FI_EINVAL;
    if (const int error = RdmEndpoint::open(domain, *info, result, context)) return error;
    fid_ep& endpoint = **result;
    endpoint.msg = table(kMessageOps);
    endpoint.tagged = table(kTaggedOps);
    endpoint.rma = table(kRmaOps);
    endpoint.atomic = table(kAtomicOps);
    endpoint.collective = table(kCollectiveOps);
    return 0;
}

int register_pieces(fid* domain, const iovec* pieces, std::size_t count, std::uint64_t access,
                    std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr** result,
                    void* context) noexcept {
    fi_mr_attr attr{};
    attr.mr_iov = pieces;
    attr.iov_count = count;
    attr.access = access;
    attr.offset = offset;
    attr.requested_key = key;
    attr.context = context;
    return MemoryRegion::open(domain, &attr, flags, result);
}

constexpr Domain::Calls kDomainCalls{
    .objects = {.size = sizeof(fi_ops_domain),
                .av_open = AddressVector::open,
                .cq_open = CompletionQueue::open,
                .endpoint = open_endpoint,
                .scalable_ep = kUnsupported,
                .cntr_open = Counter::open,
                .poll_open = PollSet::open,
                .stx_ctx = kUnsupported,
                .srx_ctx = kUnsupported,
                .query_atomic = query_atomic,
                .query_collective = kUnsupported,
                .endpoint2 = kUnsupported},
    .regions = {.size = sizeof(fi_ops_mr),
                .reg =
                    [](fid* domain, const void* bytes, std::size_t size, auto... rest) {
                        const iovec piece = as_piece(bytes, size);
                        return register_pieces(domain, &piece, 1, rest...);
                    },
                .regv = register_pieces,
                .regattr = MemoryRegion::open},
};

int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** result, void* context) noexcept {
    if (info == nullptr || !can_provide(*info)) return -FI_EINVAL;
    return guarded([&] {
        Result<Config> config = make_config(info);
        if (!config) return refuse(config.error());
        Result<Worker::Ptr> worker = Worker::open();
        if (!worker) return refuse(worker.error());
        return create<Domain>(result, fabric, *info, std::move(*config), std::move(*worker),
                              kDomainCalls, context);
    });
}

constexpr fi_ops_fabric kFabricOps{
    .size = sizeof(fi_ops_fabric),
    .domain = open_domain,
    .passive_ep = kUnsupported,
    .eq_open = EventQueue::open,
    .wait_open = kUnsupported,
    .trywait = try_wait,
    .domain2 = kUnsupported,
};

int open_fabric(fi_fabric_attr* /*attr*/, fid_fabric** result, void* context) noexcept {
    return create<Fabric>(result, kFabricOps, context);
}

}  // namespace
}  // namespace uct_ud::fabric

extern "C" [[gnu::visibility("default")]] fi_provider* fi_prov_ini() {
    using namespace uct_ud::fabric;
    fi_provider& provider = identity();
    provider.version = FI_VERSION(UCTUD_FABRIC_MAJOR, UCTUD_FABRIC_MINOR);
    // libfabric skips a provider that is older than the request, and minor versions only add.
    const std::uint32_t running = fi_version();
    const bool is_compatible = FI_MAJOR(running) == FI_MAJOR(kCheckedVersion);
    provider.fi_version = is_compatible ? std::max(running, kCheckedVersion) : kCheckedVersion;
    provider.getinfo = get_info;
    provider.fabric = open_fabric;
    provider.cleanup = [] {};
    return &provider;
}
