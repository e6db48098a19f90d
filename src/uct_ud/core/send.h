// Accepting messages from the user.
#pragma once

#include "common/copy.h"
#include "uct_ud/core/window.h"

namespace uct_ud {

using Bytes = std::span<const std::byte>;

inline void attach_piece(Skb& skb, Bytes bytes, std::uint32_t key) noexcept {
    skb.user_pieces[skb.marks.user_piece_count++] = {reinterpret_cast<std::uintptr_t>(bytes.data()),
                                                     static_cast<std::uint32_t>(bytes.size()), key};
}

[[nodiscard]] inline bool can_send_quickly(const Connection& connection) noexcept {
    return connection.flow != nullptr && connection.flow->quick_sends > 0 &&
           connection.engine.tx.is_quick();
}

/// Numbers a message and writes its header. Requires can_send_quickly(), an skb from take_quick(),
/// and a flow that is awake or times its sends.
[[gnu::always_inline]] inline void enter_window_quickly(Flow& flow, Skb& skb,
                                                        HandlerId id) noexcept {
    std::byte* const packet = skb.data();
    flow.window.push_sent(skb);
    --flow.quick_sends;
    flow.acks.on_piggyback(flow.rx.expected());
    wire::write_plain_header(packet, flow.plain_word, id, skb.psn, flow.rx.expected());
}

/// The same, and posts it. The message is in place, or else is `data`.
[[gnu::always_inline]] inline void send_quickly(Flow& flow, Transmitter& tx, Skb& skb, HandlerId id,
                                                std::size_t size, Bytes data = {}) noexcept {
    const auto length = static_cast<std::uint32_t>(wire::kHeaderSize + size);
    std::byte* const body = skb.data() + wire::kHeaderSize;
    skb.own.length = length;
    enter_window_quickly(flow, skb, id);
    copy_bytes(body, data);
    tx.post_quick(skb, length, flow.destination);
}

/// kOk, or why nothing can ever be sent.
[[nodiscard]] Status check_usable(const Connection& connection) noexcept;
/// Whether a send would be accepted, leaving aside those who wait for their turn.
[[nodiscard]] bool has_message_room(Flow& flow) noexcept;
[[nodiscard]] bool has_message_window(const Flow& flow) noexcept;
/// kOk if a packet with this much after its header may now enter the window of connection.flow.
[[nodiscard]] Status admit_send(Connection& connection, std::size_t size) noexcept;

Status send_short(Connection& connection, HandlerId id, std::span<const Bytes> pieces) noexcept;
Status send_packed(Connection& connection, HandlerId id, Endpoint::PackCallback pack,
                   void* arg) noexcept;
/// The same, if can_send_quickly() and there is a callback.
Status send_packed_quickly(Connection& connection, HandlerId id, Endpoint::PackCallback pack,
                           void* arg) noexcept;
Status send_zero_copy(Connection& connection, HandlerId id, Bytes header,
                      std::span<const RegisteredBytes> payload, Completion* completion) noexcept;
/// The common case of that, in a stream. Returns false, having done nothing, for any other.
[[nodiscard]] bool try_zero_copy(Connection& connection, HandlerId id, Bytes header,
                                 const RegisteredBytes& payload, Completion* completion) noexcept;
/// Whether `piece` lies in a region of this engine.
[[nodiscard]] bool is_registered(const Engine& engine, const RegisteredBytes& piece) noexcept;

Status add_pending(Connection& connection, PendingRequest& request) noexcept;

}  // namespace uct_ud
