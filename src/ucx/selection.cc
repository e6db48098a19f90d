#include "ucx/selection.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <ucs/config/parser.h>
#include <uct/api/version.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <sstream>
#include <string>

namespace uct_ud::ucx {
namespace {

std::string read_ucx_setting(const char* setting) {
    std::array<ucs_config_field_t, 2> fields{{{setting, "all", "", 0, UCS_CONFIG_TYPE_STRING}}};
    char* value = nullptr;
#if UCT_VERNO_MINOR == 13
    const ucs_status_t status = ucs_config_parser_fill_opts(&value, fields.data(), "UCX_", {}, 1);
#else
    ucs_config_global_list_entry_t table{.name = setting, .table = fields.data()};
    const ucs_status_t status = ucs_config_parser_fill_opts(&value, &table, "UCX_", 1);
#endif
    if (status != UCS_OK) return {};
    std::string text = value;
    ucs_config_parser_release_opts(&value, fields.data());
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

}  // namespace

// UCT's calls do not say who makes them, but the stack does.
bool is_called_by_ucp() {
    std::array<void*, 8> frames{};
    const auto count = static_cast<std::size_t>(backtrace(frames.data(), frames.size()));
    const auto is_in_ucp = [](void* frame) {
        Dl_info object{};
        return dladdr(frame, &object) != 0 && std::strstr(object.dli_fname, "libucp") != nullptr;
    };
    return count < 3 || std::ranges::any_of(std::span{frames}.first(count), is_in_ucp);
}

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
    return ucx_setting_names("TLS", kTransportName) || !is_called_by_ucp();
}

}  // namespace uct_ud::ucx
