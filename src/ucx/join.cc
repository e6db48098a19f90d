// The entry point that the loader calls.
#include <cstdio>

#include "ucx/abi_check.h"
#include "ucx/component.h"
#include "ucx/found_ucx.h"
#include "ucx/libuct.h"
#include "ucx/selection.h"

void uctud_join_ucx(const uct_ud::ucx::FoundUcx& found) {
    using namespace uct_ud::ucx;
    bind_libuct(found);
    if (const std::string difference = find_difference(); !difference.empty()) {
        const auto [major, minor, patch] = found.version;
        std::fprintf(stderr,
                     "%s: %s is UCX %u.%u.%u, but unlike that release %s: use a UCX that is no "
                     "snapshot and was configured without --enable-stats, or uct_ud's libfabric "
                     "provider\n",
                     kDisabled, libuct().path(), major, minor, patch, difference.c_str());
        return;
    }
    note_how_loaded(found.loader);
    register_component();
}
