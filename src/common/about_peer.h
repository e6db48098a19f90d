// An adapter's own errors name the peer, as the library's do.
#pragma once

#include <new>

#include "uct_ud/endpoint.h"

namespace uct_ud {

/// Without memory for the name, it is just `error`.
[[gnu::cold]] inline Error about_peer(const Endpoint& endpoint, const Error& error) noexcept try {
    return {error.status(), "peer %s: %s", endpoint.peer_name().c_str(), error.message()};
} catch (const std::bad_alloc&) {
    return error;
}

}  // namespace uct_ud
