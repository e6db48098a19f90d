// Connecting by a host and a port.
#pragma once

#include "uct_ud/endpoint/connector.h"
#include "uct_ud/rendezvous/lookups.h"

namespace uct_ud {

class Dialer final : private Lookups::Client {
  public:
    Dialer(const Port& port, Endpoints& endpoints, Connector& connector) noexcept
        : endpoints_{endpoints}, connector_{connector}, lookups_{*this, port.peer_timeout()} {}

    Result<Endpoint*> dial(std::string_view host_port,
                           std::span<const std::byte> private_data) noexcept {
        const auto connection = connector_.create_locating(private_data);
        if (!connection) return connection.error();
        const Error error = lookups_.start(host_port, (*connection)->id());
        if (!error) return *connection;
        endpoints_.destroy(**connection);
        return error;
    }

    void poll(Nanos now) noexcept { lookups_.poll(now); }
    /// When to call poll(), or kNever.
    [[nodiscard]] Nanos due() const noexcept { return lookups_.due(); }

    [[nodiscard]] bool awaits(wire::ConnectionId id) const noexcept override {
        const Connection* connection = endpoints_.table().find(id);
        return connection != nullptr && connection->lifecycle().is_connecting();
    }
    void on_found(wire::ConnectionId id, const Result<Referral>& found) noexcept override {
        connector_.on_located(*endpoints_.table().find(id), found);
    }

  private:
    Endpoints& endpoints_;
    Connector& connector_;
    Lookups lookups_;
};

}  // namespace uct_ud
