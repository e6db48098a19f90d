// What the user has asked UCX for.
#pragma once

#include <string_view>

namespace uct_ud::ucx {

inline constexpr char kTransportName[] = "uctud";

/// Whether the list UCX_`setting`, from the environment or ucx.conf, allows `item` by name.
bool ucx_setting_names(const char* setting, std::string_view item);
bool ucx_allows_device(std::string_view name);

/// UCP takes every transport that it is shown, so it is shown this one only if UCX_TLS names it.
/// A program that uses UCT directly names its transport itself.
bool is_visible_to_caller();

bool is_called_by_ucp();

}  // namespace uct_ud::ucx
