// Runs the user's handlers, in the order that the API promises.
#pragma once

#include <array>
#include <bitset>

#include "uct_ud/endpoint/endpoints.h"

namespace uct_ud {

/// The Message that a handler gets.
struct Delivery : Message {
  public:
    explicit Delivery(Packet& packet) noexcept : packet_{packet} {}

    /// Comes first.
    void come_from(Connection& connection, Flow& flow, bool in_place) noexcept {
        endpoint_ = &connection;
        flow_ = &flow;
        keeps_in_place_ = in_place;
    }
    void point_at(std::span<const std::byte> data) noexcept {
        data_ = data.data();
        size_ = data.size();
    }
    /// Says how much of the message lies on each side of data().
    void place(std::size_t before, std::size_t after) noexcept {
        before_ = static_cast<std::uint32_t>(before);
        after_ = static_cast<std::uint32_t>(after);
    }
    [[nodiscard]] Flow& flow() const noexcept { return *flow_; }
    [[nodiscard]] Packet& packet() const noexcept { return packet_; }
    /// The messages of a bundle have no headroom between them, so each is kept as a copy.
    void mark_bundled() noexcept {
        bundled_ = true;
        keeps_in_place_ &= !needs_own_copy();
    }
    [[nodiscard]] bool needs_own_copy() const noexcept {
        return bundled_ && flow_->port().spares().headroom() > 0;
    }
    [[nodiscard]] KeptMessage keep() noexcept;
    /// Drops the reference to a copy that keep() has made of this message.
    void finish() noexcept {
        flow_->receiver().finish_with(copy_);
        copy_ = {};
    }

  private:
    Flow* flow_ = nullptr;
    Packet& packet_;
    Packet copy_;
    bool bundled_ = false;
};

template <class Function>
struct Handler {
    Function function = nullptr;
    void* arg = nullptr;
};

class Notifier {
  public:
    Notifier(Port& port, Scheduler& scheduler, Endpoints& endpoints) noexcept
        : port_{port}, scheduler_{scheduler}, endpoints_{endpoints} {}

    void set_message_handler(HandlerId id, Handler<Iface::MessageHandler> handler,
                             bool takes_parts) noexcept {
        on_message_[id] = handler;
        takes_parts_[id] = takes_parts;
    }
    void set_offer_handler(HandlerId id, Handler<Iface::OfferHandler> handler) noexcept {
        on_offer_[id] = handler;
    }
    void set_accept_handler(Handler<Iface::AcceptHandler> handler) noexcept {
        on_accept_ = handler;
    }
    void set_error_handler(Handler<Iface::ErrorHandler> handler) noexcept { on_error_ = handler; }

    /// Runs the accept handler, unless the user knows of the endpoint or an INTRO is to come.
    void show(Flow& flow) noexcept;
    /// The INTRO whose accept handler is running, or null.
    [[nodiscard]] const Message* intro() const noexcept { return intro_; }
    /// Runs the handlers for the oldest packet that has been received, and counts it as delivered.
    void deliver(Flow& flow, Packet& packet) noexcept;
    /// Runs the handler of a message that has been counted.
    void call_handler(HandlerId id, Delivery& message) noexcept {
        const Handler<Iface::MessageHandler> handler = on_message_[id];
        if (handler.function == nullptr) [[unlikely]]
            return refuse(message, Cause::kNoHandler, id);
        scheduler_.exit().call([&] { handler.function(handler.arg, message); });
    }
    /// The same for the body of a PART.
    void deliver_part(Delivery& message) noexcept;
    /// Runs callbacks of the flows that have a notice, and returns how many notices those were.
    /// Flows alternate, one packet each. It handles a few more than the `polled` packets of this
    /// call, so that the inboxes shrink.
    unsigned dispatch_notices(unsigned polled) noexcept;

  private:
    [[gnu::cold]] void refuse(const Delivery& message, Cause cause, HandlerId id = 0) noexcept;
    void run_accept_handler(Flow& flow) noexcept;
    void deliver_intro(Delivery& intro, wire::Type type) noexcept;
    void deliver_bundle(Delivery& message) noexcept;
    void deliver_offer(Delivery& header, HandlerId id) noexcept;
    void dispatch(Flow& flow) noexcept;

    Port& port_;
    Scheduler& scheduler_;
    Endpoints& endpoints_;
    const Message* intro_ = nullptr;
    Handler<Iface::AcceptHandler> on_accept_;
    Handler<Iface::ErrorHandler> on_error_;
    std::array<Handler<Iface::MessageHandler>, 256> on_message_;
    std::array<Handler<Iface::OfferHandler>, 256> on_offer_;
    std::bitset<256> takes_parts_;
};

}  // namespace uct_ud
