#include "fabric/discovery/selection.h"

#include <dlfcn.h>
#include <strings.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "fabric/base/log.h"

namespace uct_ud::fabric {
namespace {

/// Whether `holds` for an item of `list`.
template <class Predicate>
bool any_item(std::string_view list, std::string_view separators, Predicate holds) {
    while (!list.empty()) {
        const std::size_t size = std::min(list.find_first_of(separators), list.size());
        if (holds(std::string{list.substr(0, size)})) return true;
        list.remove_prefix(std::min(size + 1, list.size()));
    }
    return false;
}

bool names_us(const char* providers) {
    // A list that starts with ^ is of providers to leave out.
    if (providers == nullptr || *providers == '^') return false;
    return any_item(providers, ",; ", [](const std::string& name) {
        return strcasecmp(name.c_str(), identity().name) == 0;
    });
}

bool leads_to_us(const char* directories) {
    Dl_info library{};
    if (directories == nullptr || dladdr(&identity(), &library) == 0) return false;
    // Newer releases of libfabric read these as options.
    if (*directories == '@' || *directories == '+') ++directories;
    const std::filesystem::path home = std::filesystem::path{library.dli_fname}.parent_path();
    return any_item(directories, ":", [&](const std::string& directory) {
        // The first test holds for a relative path even after a change of directory.
        std::error_code missing;
        return std::filesystem::path{directory} / "" == home / "" ||
               std::filesystem::equivalent(directory, home, missing);
    });
}

}  // namespace

bool is_selected(const fi_info* hints) {
    const bool has_name = hints != nullptr && hints->fabric_attr != nullptr;
    return (has_name && names_us(hints->fabric_attr->prov_name)) ||
           names_us(std::getenv("FI_PROVIDER")) || leads_to_us(std::getenv("FI_PROVIDER_PATH"));
}

}  // namespace uct_ud::fabric
