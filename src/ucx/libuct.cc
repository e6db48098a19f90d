#include "ucx/libuct.h"

#include <dlfcn.h>
#include <link.h>

#include <optional>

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

void bind_libuct(const FoundUcx& found) { bound.emplace(found); }

const Libuct& libuct() noexcept { return *bound; }

}  // namespace uct_ud::ucx
