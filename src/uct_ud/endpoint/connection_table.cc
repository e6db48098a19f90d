#include "uct_ud/endpoint/connection_table.h"

#include <algorithm>

namespace uct_ud {
namespace {

constexpr std::size_t kFirstSlots = 64;

}  // namespace

bool ConnectionTable::add_slot() noexcept {
    try {
        if (slots_.size() == slots_.capacity()) {
            const std::size_t capacity = std::max(kFirstSlots, 2 * slots_.size());
            free_slots_.reserve(capacity);  // so that destroy() never allocates
            slots_.reserve(capacity);
        }
    } catch (const std::bad_alloc&) {
        return false;
    }
    free_slots_.push_back(static_cast<std::uint32_t>(slots_.size()));
    slots_.push_back(nullptr);
    return true;
}

Connection* ConnectionTable::create(Iface& iface) noexcept {
    assert(size() <= kSlotMask);
    if (free_slots_.empty() && !add_slot()) return nullptr;
    auto* connection = new (std::nothrow) Connection{iface};
    if (connection == nullptr) return nullptr;
    connection->set_id(free_slots_.back());
    free_slots_.pop_back();
    slots_[connection->id()] = connection;
    renew_id(*connection);
    return connection;
}

void ConnectionTable::renew_id(Connection& connection) noexcept {
    const wire::ConnectionId old = connection.id();
    while (connection.id() == old || connection.id() == 0) {
        const std::uint64_t bits = random_.next() >> (64 - wire::kConnectionIdBits);
        connection.set_id((bits & ~kSlotMask) | (old & kSlotMask));
    }
}

void ConnectionTable::destroy(Connection& connection) noexcept {
    by_remote_id_.erase(connection);
    shared_.erase(connection);
    const auto slot = static_cast<std::uint32_t>(connection.id() & kSlotMask);
    slots_[slot] = nullptr;
    free_slots_.push_back(slot);
    delete &connection;
    if (size() == 0 && slots_.size() > kFirstSlots) {
        slots_ = std::vector<Connection*>{};
        free_slots_ = std::vector<std::uint32_t>{};
    }
}

std::size_t ConnectionTable::heap_bytes() const noexcept {
    return size() * sizeof(Connection) + slots_.capacity() * sizeof(void*) +
           free_slots_.capacity() * sizeof(std::uint32_t) + by_remote_id_.heap_bytes() +
           shared_.heap_bytes();
}

}  // namespace uct_ud
