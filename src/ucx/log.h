// UCX's log. Its own macros would link the component with UCX.
#pragma once

#include "ucx/libuct.h"

namespace uct_ud::ucx {

inline bool is_logged(ucs_log_level_t level) noexcept {
    return level <= libuct().options->log_component.log_level;
}

}  // namespace uct_ud::ucx

/// Takes a UCS_LOG_LEVEL and the arguments of printf.
#define UCTUD_UCX_LOG(level, ...)                                                             \
    (is_logged(level) ? libuct().log(__FILE__, __LINE__, __func__, level,                     \
                                     &libuct().options->log_component, "uctud: " __VA_ARGS__) \
                      : void())
