// Turns libfabric's many send and receive calls into an endpoint's two kinds of request.
#pragma once

#include <rdma/fi_endpoint.h>

namespace uct_ud::fabric {

/// Sets the data transfer tables of an RdmEndpoint.
void install_transfer_calls(fid_ep& endpoint) noexcept;

}  // namespace uct_ud::fabric
