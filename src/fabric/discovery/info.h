// fi_getinfo: what the provider offers, held against what a caller asks for.
#pragma once

#include <rdma/fabric.h>

#include <cstdint>

namespace uct_ud::fabric {

int get_info(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
             const fi_info* hints, fi_info** result) noexcept;

/// Whether the provider implements all that `wanted` asks for. Logs the first thing it lacks.
[[nodiscard]] bool can_provide(const fi_info& wanted) noexcept;

}  // namespace uct_ud::fabric
