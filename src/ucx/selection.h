// What the user has asked UCX for.
#pragma once

#include <string_view>

namespace uct_ud::ucx {

inline constexpr char kTransportName[] = "uctud";

/// Whether the list UCX_`setting`, from the environment or ucx.conf, allows `item` by name.
bool ucx_setting_names(const char* setting, std::string_view item);
bool ucx_allows_device(std::string_view name);

/// Call it while the component loads. A preload, UCX_PLUGIN_PATH or the program's own dlopen() asks
/// for it. That UCX has found it among its own modules does not.
void note_how_loaded(const char* loader);

/// UCP takes every transport that it is shown, and does not tell what ucp_config_modify() has
/// chosen. So it is shown this one if UCX_TLS names it, or if it was loaded on request.
/// A program that uses UCT directly names its transport itself.
bool is_visible_to_caller();

bool is_called_by_ucp();

}  // namespace uct_ud::ucx
