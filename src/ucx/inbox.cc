#include "ucx/inbox.h"

#include <mutex>

namespace uct_ud::ucx {
namespace {

constexpr unsigned kMostDeferredPerCall = 64;

bool has(const uct_iface_params_t& params, std::uint64_t field) noexcept {
    return (params.field_mask & field) != 0;
}

}  // namespace

Inbox::Inbox(const abi::BaseIface& base, Context& context, const uct_iface_params_t& params)
    : uct_recv_desc_t{release},
      base_{base},
      context_{context},
      headroom_{has(params, UCT_IFACE_PARAM_FIELD_RX_HEADROOM) ? params.rx_headroom : 0} {
    if (has(params, UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT) && params.am_alignment > 1) {
        alignment_mask_ = params.am_alignment - 1;
        if (has(params, UCT_IFACE_PARAM_FIELD_AM_ALIGN_OFFSET)) {
            alignment_offset_ = params.am_align_offset;
        }
    }
}

void Inbox::listen(std::size_t most_kept) {
    uct_ud::Iface& iface = *context_.library;
    may_keep_ = most_kept;
    packet_bytes_ = std::min(iface.capabilities().max_message, context_.sizes.message);
    if (alignment_mask_ != 0) aligned_.resize(context_.sizes.message + alignment_mask_);
    no_handler_ = base_.handlers[0].callback;
    for (HandlerId id = 0; id <= kAnswer; ++id) {
        routes_[id] = {this, id};
        if (id == kPut || id == kAnswer) {
            iface.set_offer_handler(id, on_offer, &routes_[id]);
        } else {
            iface.set_handler(id, id < UCT_AM_ID_MAX ? on_message : on_own_message, &routes_[id]);
        }
    }
}

void Inbox::stop() noexcept {
    for (const Route& route : routes_) {
        context_.library->set_handler(route.id, [](void*, Message&) {}, {});
        context_.library->set_offer_handler(
            route.id, [](void*, Message&, Offer& offer) { offer.decline(); }, {});
    }
}

bool Inbox::must_defer(HandlerId id) const noexcept {
    if (!context_.agenda.in_background()) [[likely]]
        return false;
    const abi::AmHandler& handler = base_.handlers[id];
    // The application may yet set a handler before it first calls progress.
    return (handler.flags & UCT_CB_FLAG_ASYNC) == 0 || handler.callback == no_handler_ ||
           deferred_ids_[id];
}

void Inbox::defer(HandlerId id, Message& message) noexcept try {
    deferred_.push_back({.id = id});
    deferred_.back().kept = message.keep();
    deferred_ids_[id] = true;
    ++context_.deferred;
} catch (const std::bad_alloc&) {
    if (Connection* connection = connection_of(message)) {
        connection->abort({Status::kNoMemory, "out of memory for a message that has to wait"});
    }
}

inline bool Inbox::call_handler(HandlerId id, Bytes data, bool may_keep) noexcept {
    auto* start = const_cast<std::byte*>(data.data());
    const auto excess = [this](const std::byte* at) {
        return (reinterpret_cast<std::uintptr_t>(at) + alignment_offset_) & alignment_mask_;
    };
    if (excess(start) != 0) [[unlikely]] {
        start = aligned_.data() + (-excess(aligned_.data()) & alignment_mask_);
        std::ranges::copy(data, start);
        may_keep = false;
    }
    const abi::AmHandler& handler = base_.handlers[id];
    const unsigned flags = may_keep ? UCT_CB_PARAM_FLAG_DESC : 0;
    return handler.callback(handler.arg, start, data.size(), flags) == UCS_INPROGRESS && may_keep;
}

void Inbox::lend(const KeptMessage& message) noexcept {
    const Prefix prefix{message.descriptor, this};
    std::memcpy(const_cast<std::byte*>(message.data.data()) - room(), &prefix, sizeof prefix);
    --may_keep_;
}

void Inbox::release(uct_recv_desc_t* releaser, void* headroom) noexcept {
    auto& self = *static_cast<Inbox*>(releaser);
    Prefix prefix{};
    std::memcpy(&prefix, static_cast<std::byte*>(headroom) - sizeof prefix, sizeof prefix);
    const std::lock_guard guard{self.context_.lock};
    prefix.descriptor->release();
    ++self.may_keep_;
}

void Inbox::on_message(void* route, Message& message) noexcept {
    const auto [self, id] = *static_cast<Route*>(route);
    bool may_keep = self->may_keep_ > 0 && message.keeps_in_place();
    if (message.data().size() > self->packet_bytes_) [[unlikely]] {
        if (message.data().size() > self->context_.sizes.message)
            return on_own_message(route, message);
        may_keep = false;
    }
    if (self->must_defer(id)) return self->defer(id, message);
    if (self->call_handler(id, message.data(), may_keep)) self->lend(message.keep());
}

Connection* Inbox::connection_of(const Message& message) noexcept {
    Connection* connection = Connection::of(message.endpoint(), context_);
    if (connection == nullptr) static_cast<void>(message.endpoint().close(CloseMode::kCancel));
    return connection;
}

// Also for one of the user's that is too long.
[[gnu::noinline]] void Inbox::on_own_message(void* route, Message& message) noexcept {
    const auto [self, id] = *static_cast<Route*>(route);
    Connection* connection = self->connection_of(message);
    if (connection == nullptr) return;
    if (id == kGet) return connection->on_access(message.data(), nullptr);
    id == kEndOfStream ? connection->on_end_of_stream() : connection->abort(foreign_peer());
}

void Inbox::on_offer(void* route, Message& header, Offer& offer) noexcept {
    const auto [self, id] = *static_cast<Route*>(route);
    Connection* connection = self->connection_of(header);
    if (connection == nullptr) return offer.decline();
    id == kPut ? connection->on_access(header.data(), &offer) : connection->on_answer(offer);
}

unsigned Inbox::deliver_deferred() noexcept {
    unsigned count = 0;
    for (; !deferred_.empty() && count < kMostDeferredPerCall; ++count) {
        const auto& [id, kept] = deferred_.front();
        if (call_handler(id, kept.data, may_keep_ > 0 && kept.data.size() <= packet_bytes_)) {
            lend(kept);
        } else {
            kept.descriptor->release();
        }
        deferred_.pop_front();
        ++context_.delivered;
    }
    if (deferred_.empty()) deferred_ids_.reset();
    return count;
}

}  // namespace uct_ud::ucx
