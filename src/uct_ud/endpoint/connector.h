// Making connections, from either side.
#pragma once

#include "uct_ud/endpoint/endpoints.h"
#include "uct_ud/rendezvous/lookups.h"
#include "uct_ud/wire/address_blob.h"

namespace uct_ud {

class Connector {
  public:
    Connector(Port& port, Endpoints& endpoints) noexcept : port_{port}, endpoints_{endpoints} {}

    /// The fields of an address that this interface can reach.
    Result<wire::AddressFields> read_reachable(const Address& address,
                                               const Approach& approach = {}) const noexcept;
    Result<Endpoint*> connect_to_iface(const Address& peer) noexcept;
    Result<Endpoint*> connect_with_data(const Address& peer,
                                        std::span<const std::byte> private_data) noexcept;
    /// A connection that waits for on_located().
    Result<Connection*> create_locating(std::span<const std::byte> private_data) noexcept;
    void on_located(Connection& connection, const Result<Referral>& found) noexcept;
    Result<Endpoint*> create_unconnected() noexcept;
    Error connect_to_endpoint(Connection& connection, const Address& peer) noexcept;
    /// Sends the queued requests for which there is a slot.
    void start_requests() noexcept;

    void on_request(const wire::Control& request) noexcept;
    /// For a CREP or an ACK_REQ. Returns whether it is from the flow's partner.
    [[nodiscard]] bool on_greeting(Flow& flow, const wire::Control& greeting) noexcept;
    /// For data or an ACK. Returns whether the connection is established.
    [[nodiscard]] bool on_traffic(Flow& flow) noexcept;
    /// The peer does not know the id that we paired with. Returns whether we ask for another.
    [[nodiscard]] bool on_stale_partner(Flow& flow) noexcept;

  private:
    Result<wire::AddressFields> read_iface(const Address& address,
                                           const Approach& approach = {}) const noexcept;
    [[nodiscard]] Connection* create_to(const wire::AddressFields& peer, bool with_flow,
                                        const Approach& approach = {}) noexcept;
    void start_request(Flow& flow) noexcept;
    void claim(Connection& connection) noexcept;
    void set_partner(Flow& flow, wire::ConnectionId remote_id, Psn first_psn) noexcept;
    [[nodiscard]] static Cause send_intro(Flow& flow) noexcept;
    void on_established(Flow& flow, Lifecycle::Phase before) noexcept;
    void on_repeated_handshake(Flow& flow) noexcept;
    [[nodiscard]] bool lacks_route(const Flow& flow) noexcept;
    [[nodiscard]] bool make_half_open_room() noexcept;
    [[nodiscard]] Flow* accept_request(const wire::Control& request) noexcept;
    [[nodiscard]] Flow* route_request(const wire::Control& request) noexcept;

    Port& port_;
    Endpoints& endpoints_;
};

}  // namespace uct_ud
