// Making connections, from either side.
#pragma once

#include "uct_ud/core/engine.h"
#include "uct_ud/wire/address_blob.h"

namespace uct_ud {

/// The fields of an address that this interface can reach.
Result<wire::AddressFields> read_reachable(const Engine& engine, const Address& address) noexcept;

Result<Endpoint*> connect_to_iface(Engine& engine, const Address& peer) noexcept;
Result<Endpoint*> create_unconnected(Engine& engine) noexcept;
Error connect_to_endpoint(Connection& connection, const Address& peer) noexcept;

void on_connect_request(Engine& engine, const wire::Control& request) noexcept;
/// For a connect reply or an ACK request. Returns whether it is from the flow's partner.
[[nodiscard]] bool on_greeting(Flow& flow, const wire::Control& greeting) noexcept;
/// For data or a plain ACK. Returns whether the connection is established.
[[nodiscard]] bool on_traffic(Flow& flow) noexcept;
/// The id that we paired with was stale: asks the peer's interface for another.
void restart_handshake(Flow& flow) noexcept;

/// Only so many requests are under way at once, or a storm of them would overrun the peers.
[[nodiscard]] bool can_start_request(const Engine& engine) noexcept;
void start_requests(Engine& engine) noexcept;
[[nodiscard]] bool is_unstarted(const Connection& connection) noexcept;
[[nodiscard]] bool is_half_open(const Connection& connection) noexcept;
/// Gives up its place among the unstarted, started or half-open ones.
void leave_handshake_queues(Connection& connection) noexcept;

}  // namespace uct_ud
