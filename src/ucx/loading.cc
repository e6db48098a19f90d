// Joins the program's UCX as soon as both are loaded. UCX has no way to take a component off its
// list, so neither is ever unloaded.
#include <dlfcn.h>

#include <cstdio>
#include <mutex>

#include "ucx/abi_check.h"
#include "ucx/component.h"
#include "ucx/libuct.h"
#include "ucx/selection.h"

namespace uct_ud::ucx {
namespace {

void join(void* library) {
    bind_libuct(library);
    if (const std::string problem = check_loaded_ucx(); !problem.empty()) {
        // Not in UCX's log, whose settings are among the layouts that we cannot trust.
        std::fprintf(stderr, "uctud: this UCX component is disabled: %s\n", problem.c_str());
        return;
    }
    note_how_loaded();
    register_component();
}

void join_if_loaded(const char* libuct_name) {
    static std::once_flag once;
    if (void* library = dlopen(libuct_name, RTLD_LAZY | RTLD_NOLOAD)) {
        std::call_once(once, join, library);
    }
}

[[gnu::constructor]] void on_load() { join_if_loaded("libuct.so.0"); }

/// What a call at `caller` would have reached without us, or null.
void* find_original(const void* caller) {
    const char* name = "uct_query_components";
    if (void* global = dlsym(RTLD_NEXT, name)) return global;
    void* library = dlopen(file_of(caller), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) return nullptr;
    void* local = dlsym(library, name);
    dlclose(library);
    return local != reinterpret_cast<void*>(&uct_query_components) ? local : nullptr;
}

}  // namespace
}  // namespace uct_ud::ucx

// A program may load UCX long after a preload, as Open MPI 4 does. Every use of UCX starts here.
[[gnu::visibility("default")]] ucs_status_t uct_query_components(uct_component_h** components,
                                                                 unsigned* count) {
    using namespace uct_ud::ucx;
    void* original = find_original(__builtin_return_address(0));
    if (original == nullptr) return UCS_ERR_NO_ELEM;
    join_if_loaded(file_of(original));
    return reinterpret_cast<decltype(&uct_query_components)>(original)(components, count);
}
