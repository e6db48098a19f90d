// The tables through which UCX calls an interface and its endpoints.
#pragma once

#include <uct/api/uct.h>

namespace uct_ud::ucx {

ucs_status_t open_interface(uct_md_h domain, uct_worker_h worker, const uct_iface_params_t* params,
                            const uct_iface_config_t* config, uct_iface_h* result) noexcept;

}  // namespace uct_ud::ucx
