#include "ucx/libuct.h"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

namespace uct_ud::ucx {
namespace {

constinit std::optional<Libuct> bound;

}  // namespace

const char* Libuct::path() const noexcept {
    link_map* library = nullptr;
    dlinfo(handle_, RTLD_DI_LINKMAP, &library);
    return library->l_name;
}

// A program that uses a variable of UCX's has its own copy, and UCX then uses that too.
Libuct::Symbol Libuct::find(const char* name) const noexcept {
    void* global = dlsym(RTLD_DEFAULT, name);
    return {global != nullptr ? global : dlsym(handle_, name)};
}

Libuct::Symbol Libuct::need(const char* name) noexcept {
    const Symbol symbol = find(name);
    if (symbol.address == nullptr) missing_ = name;
    return symbol;
}

// Only libucp tells its version, and a program that calls UCT has not loaded it.
std::optional<Version> Libuct::read_version() const {
    const auto beside = std::filesystem::path{path()}.replace_filename("libucp.so.0");
    void* libucp = dlopen(beside.c_str(), RTLD_LAZY | RTLD_NODELETE);
    if (libucp == nullptr) return {};
    Version found;
    if (void (*get)(unsigned*, unsigned*, unsigned*) = Symbol{dlsym(libucp, "ucp_get_version")}) {
        get(&found.major, &found.minor, &found.patch);
    }
    dlclose(libucp);
    return found;
}

const abi::Release* Libuct::find_release() const noexcept {
    return version && version->major == 1 ? abi::find_release(version->minor) : nullptr;
}

const char* file_of(const void* address) noexcept {
    Dl_info object{};
    return dladdr(address, &object) != 0 ? object.dli_fname : "";
}

void bind_libuct(void* library) { bound.emplace(library); }

const Libuct& libuct() noexcept { return *bound; }

}  // namespace uct_ud::ucx
