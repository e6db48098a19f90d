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

}  // namespace

std::optional<std::size_t> async_lock_size() {
    static const std::optional<std::size_t> size = probe_async_lock_size();
    return size;
}

std::string find_difference() {
    const Libuct& ucx = libuct();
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

}  // namespace uct_ud::ucx
