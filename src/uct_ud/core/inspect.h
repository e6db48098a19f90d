// The state of an endpoint, for people and tools.
#pragma once

#include <string>

#include "uct_ud/core/connection.h"

namespace uct_ud {

[[nodiscard]] EndpointStats stats_of(const Connection& connection) noexcept;
/// May throw std::bad_alloc.
[[nodiscard]] std::string dump_of(const Connection& connection);

}  // namespace uct_ud
