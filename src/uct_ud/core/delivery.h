// From an accepted packet to its handlers, and the buffers that those keep.
#pragma once

#include "uct_ud/core/engine.h"

namespace uct_ud {

/// A sequenced packet, in the buffer of this poll or in a retained one.
struct Packet {
    const Received* received = nullptr;
    RxDescriptor* descriptor = nullptr;
    bool acknowledged = false;  ///< By background progress, before its delivery.

    [[nodiscard]] std::span<const std::byte> bytes() const noexcept {
        return received != nullptr ? std::span{received->data, received->length}
                                   : descriptor->packet;
    }
};

struct Delivery : Message {
    Delivery(std::span<const std::byte> data, Connection& connection, Packet& its_packet) noexcept
        : Message{data.data(), data.size(), connection}, packet{its_packet} {}

    void point_at(std::span<const std::byte> data) noexcept {
        data_ = data.data();
        size_ = data.size();
    }

    Packet& packet;
};

/// Runs the handlers for a packet whose turn has come, and counts it as received.
void deliver(Flow& flow, const wire::Header& header, Packet& packet) noexcept;
/// Runs the handlers for what background progress has received.
void deliver_inbox(Flow& flow) noexcept;
/// No handler runs for this flow again, not even for the rest of a bundle.
void stop_delivering(Flow& flow) noexcept;

/// What stands in the table for an id that has no handler.
void on_missing_handler(void* arg, Message& message) noexcept;

/// With a new reference, and counted against the connection's share.
RxDescriptor& hold(Connection& connection, Packet& packet) noexcept;
[[nodiscard]] KeptMessage keep(Message& message) noexcept;
/// Drops one reference.
void release(Engine& engine, RxDescriptor& descriptor) noexcept;

inline void finish_with(Engine& engine, const Packet& packet) noexcept {
    if (packet.descriptor != nullptr) [[unlikely]]
        release(engine, *packet.descriptor);
}

}  // namespace uct_ud
