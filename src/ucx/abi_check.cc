#include "ucx/abi_check.h"

#include <cstring>

#include "ucx/abi_probe.h"
#include "ucx/libuct.h"

namespace uct_ud::ucx {
namespace {

std::optional<std::size_t> probe_async_lock_size() {
    ucs_async_context_t* probe = nullptr;
    if (libuct().create_async(UCS_ASYNC_MODE_THREAD_MUTEX, &probe) != UCS_OK) return {};
    std::optional<std::size_t> found;
    for (const std::size_t size : {sizeof(pthread_mutex_t), sizeof(abi::AsyncMutex)}) {
        int mode = 0;
        std::memcpy(&mode, reinterpret_cast<const char*>(probe) + size, sizeof mode);
        if (!found && mode == UCS_ASYNC_MODE_THREAD_MUTEX) found = size;
    }
    libuct().destroy_async(probe);
    return found;
}

std::string name_releases(unsigned first, unsigned last) {
    return "UCX 1." + std::to_string(first) + (last > first ? " to 1." + std::to_string(last) : "");
}

/// How a UCX with a known version is unlike that release. Empty if it is alike.
std::string find_difference(const Libuct& ucx) {
    if (ucx.missing() != nullptr) return std::string{"it lacks "} + ucx.missing();
    if (ucx.iface_class->size != sizeof(abi::BaseIface) ||
        ucx.endpoint_class->size != sizeof(uct_ep_t) ||
        ucx.worker_class->size != sizeof(abi::Worker) || !async_lock_size()) {
        return "its objects have other sizes";
    }
    if ((ucx.find("ucs_config_doc_nop").address != nullptr) != ucx.release->parser_has_doc()) {
        return "its settings have another layout";
    }
    const char* call = find_call_with_other_layout();
    return call != nullptr ? std::string{call} + " expects another layout" : "";
}

}  // namespace

std::optional<std::size_t> async_lock_size() {
    static const std::optional<std::size_t> size = probe_async_lock_size();
    return size;
}

std::string check_loaded_ucx() {
    const Libuct& ucx = libuct();
    const std::string path = ucx.path();
    if (!ucx.version) {
        return "cannot tell the version of " + path +
               ", as there is no libucp.so.0 beside it: install all of UCX";
    }
    const auto [major, minor, patch] = *ucx.version;
    const std::string found = path + " is UCX " + std::to_string(major) + '.' +
                              std::to_string(minor) + '.' + std::to_string(patch);
    if (ucx.release == nullptr) {
        return found + ", for which it cannot be built: use " +
               name_releases(abi::kReleases.front().minor, abi::kReleases.back().minor) +
               ", or uct_ud's libfabric provider";
    }
    if (minor < abi::kFirstServed || minor > abi::kLastServed) {
        return "it was built for " + name_releases(abi::kFirstServed, abi::kLastServed) + ", and " +
               found + ": build it again with -DUCTUD_UCX_PREFIX set to that installation";
    }
    const std::string difference = find_difference(ucx);
    if (difference.empty()) return {};
    return found + ", but unlike that release " + difference +
           ": use a UCX that is no snapshot and was configured without --enable-stats, or uct_ud's "
           "libfabric provider";
}

}  // namespace uct_ud::ucx
