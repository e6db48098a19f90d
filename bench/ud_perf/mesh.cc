#include "mesh.h"

#include <endian.h>

#include <algorithm>
#include <cstring>

#include "failure.h"

namespace ud_perf {

using uct_ud::Status;

Mesh::Mesh(Node& node, const Plan& plan, Role role) : node_{node}, plan_{plan}, role_{role} {
    for (const auto& iface : node.ifaces()) {
        iface->set_handler(kIntroductionHandler, on_introduction, this);
    }
}

void Mesh::on_introduction(void* arg, uct_ud::Message& message) {
    auto& self = *static_cast<Mesh*>(arg);
    std::uint32_t id = 0;
    if (message.data().size() != sizeof id) {
        self.node_.report_failure("a peer's first message has the wrong size");
        return;
    }
    std::memcpy(&id, message.data().data(), sizeof id);
    uct_ud::Endpoint& endpoint = message.endpoint();
    endpoint.adopt();
    endpoint.set_user_data(&self.inbound.emplace_back(Flow{&endpoint, le32toh(id)}));
}

void Mesh::start_flow(uct_ud::Endpoint& endpoint, std::size_t id) {
    const Flow& flow = outbound.emplace_back(Flow{&endpoint, static_cast<std::uint32_t>(id)});
    const std::uint32_t wire_id = htole32(flow.id);
    for (;;) {
        const Status status =
            endpoint.am_short(kIntroductionHandler, std::as_bytes(std::span{&wire_id, 1}));
        require(endpoint.error());
        if (status == Status::kOk) return;
        if (status != Status::kNoResource) fail("cannot send: {}", to_string(status));
        node_.poll();
    }
}

void Mesh::await_inbound(std::size_t count) {
    while (inbound.size() < count) node_.poll();
}

void Mesh::connect_requests(const uct_ud::Address& server) {
    for (std::size_t peer = 0; peer < plan_.peers; ++peer) {
        start_flow(*require(node_.ifaces().front()->connect(server)), peer);
    }
    await_inbound(plan_.peers);
}

void Mesh::connect_replies() {
    await_inbound(plan_.peers);
    std::vector<Flow> requests{inbound.begin(), inbound.end()};
    std::ranges::sort(requests, {}, &Flow::id);
    for (const Flow& flow : requests) start_flow(*flow.endpoint, plan_.peers + flow.id);
}

void Mesh::connect(std::span<const uct_ud::Address> other_side) {
    const auto& ifaces = node_.ifaces();
    const bool client = role_ == Role::kClient;
    if (plan_.test == Test::kConnect) {
        outbound.push_back({.id = client ? 0U : 1U});
        inbound.push_back({.id = client ? 1U : 0U});
        return;
    }
    if (plan_.test == Test::kAllToAll) {
        std::vector<uct_ud::Address> everyone{other_side.begin(), other_side.end()};
        for (const auto& iface : ifaces) everyone.push_back(iface->address());
        for (const auto& iface : ifaces) {
            for (const auto& peer : everyone) {
                if (peer == iface->address()) continue;
                start_flow(*require(iface->connect(peer)),
                           (2 * outbound.size()) + (client ? 0 : 1));
            }
        }
        await_inbound(outbound.size());
    } else if (plan_.test == Test::kRpc) {
        client ? connect_requests(other_side.front()) : connect_replies();
    } else if (client) {
        for (const auto& iface : ifaces) {
            start_flow(*require(iface->connect(other_side.front())), outbound.size());
        }
        if (plan_.test == Test::kLatency) await_inbound(1);
    } else {
        await_inbound(other_side.size());
        if (plan_.test == Test::kLatency) start_flow(*inbound.front().endpoint, 1);
    }
    for (const Flow& flow : outbound) {
        while (!flow.endpoint->connected()) node_.poll();
    }
}

}  // namespace ud_perf
