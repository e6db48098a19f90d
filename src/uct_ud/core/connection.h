// What an endpoint keeps even while it is idle. It is small, as there may be a million.
#pragma once

#include "common/clock.h"
#include "common/hash_index.h"
#include "common/intrusive.h"
#include "uct_ud/endpoint.h"
#include "uct_ud/protocol/handshake.h"

namespace uct_ud {

struct Connection;
struct Engine;
struct Flow;
struct Host;

/// Why a connection ended; failure.cc has the words.
enum class Cause : std::uint8_t {
    kNone,
    kClosed,
    kCanceled,
    kNeverAnswered,
    kWentSilent,
    kBlackHole,
    kNoRoute,
    kNoHandler,
    kBadPacket,
    kNoMemory,
    kDeviceDead,
    kPeerClosed,
    kPeerForgot,
    kPeerGaveUp,
    kPeerRestarted,
    kPeerVersion,
    kPeerRefused,
    kPeerNoHandler,
    kPeerBadPacket,
};

enum class Owner : std::uint8_t {
    kUser,
    kLibrary,  ///< Made by a peer's request; freed when it fails.
    kNobody,   ///< Closed; freed when its work is done.
};

/// Finds the connection that a repeated request has made already.
struct ByRemoteId {
    struct type {  // NOLINT(readability-identifier-naming): Boost.Intrusive's name
        std::uint64_t incarnation;
        wire::ConnectionId id;
        bool operator==(const type&) const = default;
        [[nodiscard]] std::size_t hash() const noexcept { return mix(incarnation ^ id); }
    };
    type operator()(const Connection& connection) const noexcept;
};

/// Finds the one connection to an interface that connects from both sides merge into.
struct BySharedPeer {
    struct type {  // NOLINT(readability-identifier-naming): Boost.Intrusive's name
        std::uint64_t incarnation;
        bool operator==(const type&) const = default;
        [[nodiscard]] std::size_t hash() const noexcept { return mix(incarnation); }
    };
    type operator()(const Connection& connection) const noexcept;
};

/// Its ListLink is for the queue of requests that have not started, or the half-open list.
struct Connection : Endpoint, HashLink<ByRemoteId>, HashLink<BySharedPeer>, ListLink<Connection> {
    explicit Connection(Engine& its_engine) noexcept : engine{its_engine} {}

    [[nodiscard]] bool failed() const noexcept { return cause != Cause::kNone; }
    [[nodiscard]] bool closed() const noexcept { return owner == Owner::kNobody; }

    Engine& engine;
    Flow* flow = nullptr;  ///< Null while idle.
    wire::ConnectionId id = 0;
    std::uint32_t max_payload = 0;
    std::uint32_t kept_buffers = 0;  ///< Spare receive buffers that hold its messages.

    wire::ConnectionId remote_id = 0;
    wire::Identity peer;
    Host* host = nullptr;
    void* user_pointer = nullptr;

    // The flow has these while there is one.
    Psn next_psn;
    Psn expected_psn;
    std::uint32_t smoothed_rtt = 0;  ///< In stamp units, as is min_rtt.
    std::uint32_t min_rtt = 0;
    Nanos idle_since = 0;

    std::uint32_t resends = 0;
    std::uint32_t false_resends = 0;
    std::uint16_t credit = 0;             ///< Packets that the peer lets us have in flight.
    std::uint16_t abandoned_packets = 0;  ///< Unacknowledged when it failed.
    Handshake handshake;
    Cause cause = Cause::kNone;
    std::uint8_t cause_detail = 0;  ///< A handler id or a version.
    Owner owner = Owner::kUser;
    /// The user asked for the peer's interface, so any endpoint there will do.
    bool may_restart : 1 = false;
    /// The user has been given this endpoint.
    bool announced : 1 = true;
    /// Something that was accepted for sending may not have arrived.
    bool lost_data : 1 = false;
};

inline ByRemoteId::type ByRemoteId::operator()(const Connection& connection) const noexcept {
    return {connection.peer.incarnation, connection.remote_id};
}
inline BySharedPeer::type BySharedPeer::operator()(const Connection& connection) const noexcept {
    return {connection.peer.incarnation};
}

}  // namespace uct_ud
