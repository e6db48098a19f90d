// libuct_uctud.so.0, which UCX or a preload loads. It needs only libc, and loads the component
// only into a UCX that this build serves. So anywhere else it brings in no libibverbs or libstdc++
// ahead of the program's own. UCX cannot take a component off its list, so none is ever unloaded.
#include <glob.h>
#include <gnu/libc-version.h>
#include <link.h>

#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <string_view>

#include "ucx/found_ucx.h"
#include "ucx/private_abi.h"

namespace uct_ud::ucx {
namespace {

using Path = std::array<char, PATH_MAX>;

constexpr bool kServesMany = abi::kLastServed > abi::kFirstServed;

Path beside(std::string_view file, const char* name) noexcept {
    Path path{};
    std::snprintf(path.data(), path.size(), "%.*s%s", static_cast<int>(file.rfind('/') + 1),
                  file.data(), name);
    return path;
}

Path real_path(const char* file) noexcept {
    Path path{};
    return realpath(file, path.data()) != nullptr ? path : Path{};
}

bool is_same_file(const Path& one, const Path& other) noexcept {
    return std::string_view{real_path(one.data()).data()} == real_path(other.data()).data();
}

const char* own_file() noexcept { return file_of(reinterpret_cast<void*>(&own_file)); }

// The first call comes at the load, as a relative name is void once the program changes directory.
const char* real_own_file() noexcept {
    static constinit Path path{};
    if (path[0] == '\0') path = real_path(own_file());
    return path.data();
}

void* open_if_loaded(const char* file) noexcept { return dlopen(file, RTLD_LAZY | RTLD_NOLOAD); }

// A Python wheel has its libraries under names such as libuct-1a2b.so.0. Null if there is none.
const char* first_loaded_libuct() noexcept {
    const char* found = nullptr;
    const auto look = [](dl_phdr_info* object, std::size_t /*size*/, void* result) {
        std::string_view name = object->dlpi_name;
        name.remove_prefix(name.rfind('/') + 1);
        if (!name.starts_with("libuct.so") && !name.starts_with("libuct-")) return 0;
        *static_cast<const char**>(result) = object->dlpi_name;
        return 1;
    };
    dl_iterate_phdr(look, static_cast<void*>(&found));
    return found;
}

// The one that `caller` is linked with, since a process may have two. A tail call hides the caller.
const char* libuct_of(const void* caller) noexcept {
    const char* const name = "uct_release_component_list";
    void* symbol = dlsym(RTLD_DEFAULT, name);
    if (void* library = symbol == nullptr ? open_if_loaded(file_of(caller)) : nullptr) {
        symbol = dlsym(library, name);
        dlclose(library);
    }
    return symbol != nullptr ? file_of(symbol) : first_loaded_libuct();
}

// Only libucp tells its version, and a program that calls UCT has not loaded it.
std::optional<Version> read_version(const char* libuct) noexcept {
    void* libucp = dlopen(beside(libuct, "libucp.so.0").data(), RTLD_LAZY | RTLD_NODELETE);
    glob_t renamed{};
    if (libucp == nullptr &&
        glob(beside(libuct, "libucp-*.so*").data(), 0, nullptr, &renamed) == 0) {
        libucp = dlopen(renamed.gl_pathv[0], RTLD_LAZY | RTLD_NODELETE);
        globfree(&renamed);
    }
    void* const get = libucp != nullptr ? dlsym(libucp, "ucp_get_version") : nullptr;
    if (get == nullptr) return {};
    Version found;
    reinterpret_cast<void (*)(unsigned*, unsigned*, unsigned*)>(get)(&found.major, &found.minor,
                                                                     &found.patch);
    return found;
}

bool is_known(const Version& version) noexcept {
    return version.major == 1 && abi::find_release(version.minor) != nullptr;
}

bool is_served(const Version& version) noexcept {
    return is_known(version) && version.minor >= abi::kFirstServed &&
           version.minor <= abi::kLastServed;
}

void explain_refusal(const char* libuct, const std::optional<Version>& version) noexcept {
    if (!version) {
        std::fprintf(stderr,
                     "%s: cannot tell the version of %s, as there is no libucp beside it: install "
                     "all of UCX\n",
                     kDisabled, libuct);
    } else if (!is_known(*version)) {
        std::fprintf(stderr,
                     "%s: %s is UCX %u.%u.%u, for which it cannot be built: use UCX 1.%u to 1.%u, "
                     "or uct_ud's libfabric provider\n",
                     kDisabled, libuct, version->major, version->minor, version->patch,
                     abi::kReleases.front().minor, abi::kReleases.back().minor);
    } else {
        std::fprintf(stderr,
                     "%s: it was built for UCX 1.%u, and %s is UCX 1.%u.%u: build it again with "
                     "-DUCTUD_UCX_PREFIX set to that installation\n",
                     kDisabled, abi::kBuiltFor, libuct, version->minor, version->patch);
    }
}

// UCX loads whatever is among its own modules, also into jobs that want none of it.
bool is_unwanted_module(const char* libuct) noexcept {
    const char* const transports = std::getenv("UCX_TLS");
    return (transports == nullptr || std::strstr(transports, "uctud") == nullptr) &&
           is_same_file(beside(own_file(), "."), beside(libuct, "ucx"));
}

void load_component(const FoundUcx& found) noexcept {
    // Another copy of this file may have been first.
    if (open_if_loaded(UCTUD_COMPONENT) != nullptr) return;
    void* const component = dlopen(beside(real_own_file(), UCTUD_COMPONENT).data(), RTLD_NOW);
    void* const join = component != nullptr ? dlsym(component, "uctud_join_ucx") : nullptr;
    if (join != nullptr) return reinterpret_cast<decltype(&uctud_join_ucx)>(join)(found);
    std::fprintf(stderr,
                 "%s: %s: install all of uct_ud, or build it again with -DUCTUD_UCX_PREFIX set to "
                 "this UCX\n",
                 kDisabled, dlerror());
}

// UCX may be about to load its own modules, which need the libibverbs that it bundles, if any.
void load_bundled_verbs(const char* libuct) noexcept {
    const char* const libc = file_of(reinterpret_cast<void*>(&gnu_get_libc_version));
    if (!is_same_file(beside(libuct, "."), beside(libc, ".")) &&
        open_if_loaded("libibverbs.so.1") == nullptr) {
        dlopen(beside(libuct, "libibverbs.so.1").data(), RTLD_LAZY);
    }
}

void join(const char* libuct, bool may_be_module) noexcept {
    const std::optional<Version> version = read_version(libuct);
    if (version && is_served(*version)) {
        if (may_be_module && kServesMany) load_bundled_verbs(libuct);
        load_component({open_if_loaded(libuct), *version, own_file()});
    } else if (!may_be_module || !is_unwanted_module(libuct)) {
        explain_refusal(libuct, version);
    }
}

constinit pthread_mutex_t joining = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
constinit std::atomic<bool> has_begun = false;

// With a preload, the first call of uct_query_components() comes here and is soon enough.
[[gnu::constructor]] void on_load() noexcept {
    real_own_file();
    void* const global = dlsym(dlopen(nullptr, RTLD_LAZY), "uct_query_components");
    if (std::string_view{file_of(global)} == own_file()) return;
    const char* const libuct = first_loaded_libuct();
    if (libuct != nullptr && !has_begun.exchange(true)) join(libuct, true);
}

// A process gets one libibverbs, and a build for many releases cannot know how new UCX needs it.
void let_ucx_load_its_modules(void* libuct) noexcept {
    const auto query =
        reinterpret_cast<decltype(&uct_query_components)>(dlsym(libuct, "uct_query_components"));
    const auto release = reinterpret_cast<decltype(&uct_release_component_list)>(
        dlsym(libuct, "uct_release_component_list"));
    uct_component_h* components = nullptr;
    unsigned count = 0;
    if (query(&components, &count) == UCS_OK) release(components);
}

}  // namespace
}  // namespace uct_ud::ucx

// Every use of UCX starts here, also that of a program that loads it late, as Open MPI 4 does.
[[gnu::visibility("default")]] ucs_status_t uct_query_components(uct_component_h** components,
                                                                 unsigned* count) {
    using namespace uct_ud::ucx;
    const char* const file = libuct_of(__builtin_return_address(0));
    void* const libuct = file != nullptr ? open_if_loaded(file) : nullptr;
    if (libuct == nullptr) return UCS_ERR_NO_ELEM;
    pthread_mutex_lock(&joining);
    if (!has_begun.exchange(true)) {
        if (kServesMany) let_ucx_load_its_modules(libuct);
        join(file, false);
    }
    pthread_mutex_unlock(&joining);
    void* next = dlsym(RTLD_NEXT, "uct_query_components");
    if (next == nullptr) next = dlsym(libuct, "uct_query_components");
    const ucs_status_t status =
        reinterpret_cast<decltype(&uct_query_components)>(next)(components, count);
    dlclose(libuct);
    return status;
}
