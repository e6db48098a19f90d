// What a report says of one endpoint. It is a copy, so that it can be formatted outside the gate.
#pragma once

#include <vector>

#include "uct_ud/endpoint/connection.h"
#include "uct_ud/port/port.h"

namespace uct_ud {

/// It has no payload, and nothing that would help to forge a packet: no incarnation, no random
/// bits of an id, and no PSN.
struct Record {
    struct Link {
        DeviceAddress from;
        DeviceAddress to;
        std::uint32_t paths = 0;  ///< Those that have a route; 0 for a link that has been given up.
        /// Of what it had carried, also for other endpoints of that peer.
        std::uint64_t resends = 0;
    };

    std::uint32_t number = 0;  ///< Its slot, which a later endpoint may get.
    wire::Origin origin;
    std::optional<DeviceAddress> address;
    const char* state = "";
    const char* waits_for = "";
    Status failure = Status::kOk;
    Nanos unanswered = 0;  ///< For how long our packets or questions have been in vain.
    EndpointStats stats;
    std::vector<Link> links;
};

/// Requires the gate. May throw std::bad_alloc.
[[nodiscard]] Record record_of(const Connection& connection, Port& port);

}  // namespace uct_ud
