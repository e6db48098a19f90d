#include "ucx/selection.h"

#include <execinfo.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <span>
#include <sstream>
#include <string>

#include "ucx/libuct.h"

namespace uct_ud::ucx {
namespace {

constinit bool is_loaded_on_request = false;

std::string read_ucx_setting(const char* setting, const char* preset = "all") {
    abi::ConfigTable table{*libuct().release, setting, preset, libuct().string_parser, "string"};
    char* value = nullptr;
#if UCT_VERNO_MINOR < 15
    const ucs_status_t status = libuct().read_options(&value, table.fields(), "UCX_", {}, 1);
#else
    ucs_config_global_list_entry_t entry{.name = setting, .table = table.fields()};
    const ucs_status_t status = libuct().read_options(&value, &entry, "UCX_", 1);
#endif
    if (status != UCS_OK) return {};
    std::string text = value;
    libuct().free_options(&value, table.fields());
    return text;
}

bool lists(const std::string& text, std::string_view item) {
    std::istringstream list{text};
    for (std::string word; std::getline(list, word, ',');) {
        // A backslash turns UCX's aliases off, and ":aux" asks for the wire-up only.
        if (word.starts_with('\\')) word.erase(0, 1);
        if (word == item || word == std::string{item} + ":aux") return true;
        if (word == item.substr(0, item.find(':'))) return true;  // All ports of an adapter.
    }
    return false;
}

/// Whether one of the nearest kDepth callers is in `library`, or the stack cannot be read.
template <std::size_t kDepth>
bool is_called_by(const char* library) {
    std::array<void*, kDepth> frames{};
    const auto count = static_cast<std::size_t>(backtrace(frames.data(), frames.size()));
    const auto is_in_library = [library](void* frame) {
        return std::strstr(file_of(frame), library) != nullptr;
    };
    return count < 3 || std::ranges::any_of(std::span{frames}.first(count), is_in_library);
}

bool is_on_plugin_path(const char* file) {
    const auto home = std::filesystem::path{file}.parent_path();
    std::istringstream list{read_ucx_setting("PLUGIN_PATH", "")};
    for (std::string folder; std::getline(list, folder, ':');) {
        std::error_code missing;
        if (std::filesystem::equivalent(folder, home, missing)) return true;
    }
    return false;
}

}  // namespace

// UCX's loader of modules is in libucs, a dozen frames of the dynamic linker's away.
void note_how_loaded(const char* loader) {
    is_loaded_on_request = !is_called_by<32>("libucs") || is_on_plugin_path(loader);
}

// UCT's calls do not say who makes them, but the stack does.
bool is_called_by_ucp() { return is_called_by<9>("libucp"); }

bool ucx_setting_names(const char* setting, std::string_view item) {
    const std::string list = read_ucx_setting(setting);
    return !list.starts_with('^') && lists(list, item);
}

bool ucx_allows_device(std::string_view name) {
    const std::string list = read_ucx_setting("NET_DEVICES");
    return list.starts_with('^') ? !lists(list.substr(1), name)
                                 : list == "all" || lists(list, name);
}

bool is_visible_to_caller() {
    return is_loaded_on_request || ucx_setting_names("TLS", kTransportName) || !is_called_by_ucp();
}

}  // namespace uct_ud::ucx
