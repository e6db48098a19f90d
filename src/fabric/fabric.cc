#include "fabric/fabric.h"

#include "fabric/domain.h"
#include "fabric/event_queue.h"
#include "fabric/object.h"

namespace uct_ud::fabric {
namespace {

constexpr fi_ops kFabricFidOps = close_only([](fid* handle) {
    const Fabric& fabric = from_fid<Fabric>(handle);
    if (fabric.children != 0) return -FI_EBUSY;
    delete &fabric;
    return 0;
});

constexpr fi_ops_fabric kFabricOps{
    .size = sizeof(fi_ops_fabric),
    .domain = Domain::open,
    .passive_ep = kUnsupported,
    .eq_open = open_event_queue,
    .wait_open = kUnsupported,
    .trywait = kUnsupported,
    .domain2 = kUnsupported,
};

}  // namespace

int Fabric::open(fi_fabric_attr* /*attr*/, fid_fabric** result, void* context) noexcept try {
    auto* fabric = new Fabric{};
    fabric->fid = {FI_CLASS_FABRIC, context, table(kFabricFidOps)};
    fabric->ops = table(kFabricOps);
    *result = fabric;
    return 0;
} catch (const std::bad_alloc&) {
    return -FI_ENOMEM;
}

}  // namespace uct_ud::fabric
