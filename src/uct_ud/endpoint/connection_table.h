// Owns the connections of an interface, gives them their ids and finds them.
#pragma once

#include <vector>

#include "common/random.h"
#include "uct_ud/endpoint/connection.h"

namespace uct_ud {

class ConnectionTable {
  public:
    explicit ConnectionTable(Random& random) noexcept : random_{random} {}

    /// Null if there is no memory. Requires size() < 2^kSlotBits.
    [[nodiscard]] Connection* create(Iface& iface) noexcept;
    void destroy(Connection& connection) noexcept;
    /// Packets for its old id will find nothing.
    void renew_id(Connection& connection) noexcept;

    [[nodiscard]] Connection* find(wire::ConnectionId id) const noexcept {
        Connection* connection = guess(id);
        return connection != nullptr && connection->id() == id ? connection : nullptr;
    }

    /// What find() would look at, without touching it.
    [[nodiscard]] Connection* guess(wire::ConnectionId id) const noexcept {
        return (id & kSlotMask) < slots_.size() ? slots_[id & kSlotMask] : nullptr;
    }

    /// For walks during which connections may come and go. A slot may be null.
    [[nodiscard]] std::size_t slot_count() const noexcept { return slots_.size(); }
    [[nodiscard]] Connection* slot(std::size_t index) const noexcept { return slots_[index]; }
    template <class Visit>
    void for_each(Visit visit) {
        for (std::size_t index = 0; index < slot_count(); ++index) {
            if (slot(index) != nullptr) visit(*slot(index));
        }
    }

    [[nodiscard]] std::size_t size() const noexcept { return slots_.size() - free_slots_.size(); }
    [[nodiscard]] std::size_t heap_bytes() const noexcept;

    void set_partner(Connection& connection, wire::ConnectionId remote_id) noexcept {
        connection.set_remote_id(remote_id);
        by_remote_id_.insert(connection);
    }
    void forget_partner(Connection& connection) noexcept { by_remote_id_.erase(connection); }
    /// The connection that has the sender of `hello` as its partner.
    [[nodiscard]] Connection* find_partner_of(const wire::Hello& hello) noexcept {
        return by_remote_id_.find({hello.sender.incarnation, hello.sender_connection});
    }

    /// At most one connection to each interface is shared: requests of both sides merge into it.
    void share(Connection& connection) noexcept { shared_.insert(connection); }
    void unshare(Connection& connection) noexcept { shared_.erase(connection); }
    [[nodiscard]] Connection* find_shared(const wire::Identity& peer) noexcept {
        return shared_.find({peer.incarnation});
    }

  private:
    static constexpr wire::ConnectionId kSlotMask = (1U << wire::kSlotBits) - 1;

    [[nodiscard]] bool add_slot() noexcept;

    std::vector<Connection*> slots_;
    std::vector<std::uint32_t> free_slots_;
    Random& random_;
    HashIndex<Connection, ByRemoteId> by_remote_id_;
    HashIndex<Connection, BySharedPeer> shared_;
};

}  // namespace uct_ud
