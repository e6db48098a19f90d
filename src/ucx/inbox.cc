#include "ucx/inbox.h"

#include <mutex>

namespace uct_ud::ucx {
namespace {

constexpr unsigned kMostDeferredPerCall = 64;

bool has(const uct_iface_params_t& params, std::uint64_t field) noexcept {
    return (params.field_mask & field) != 0;
}

}  // namespace

Inbox::Inbox(const abi::BaseIface& base, AsyncLock& lock, Agenda& agenda,
             Connection::Set& connections, const uct_iface_params_t& params)
    : uct_recv_desc_t{release},
      base_{base},
      lock_{lock},
      agenda_{agenda},
      connections_{connections},
      headroom_{has(params, UCT_IFACE_PARAM_FIELD_RX_HEADROOM) ? params.rx_headroom : 0} {
    if (has(params, UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT) && params.am_alignment > 1) {
        alignment_mask_ = params.am_alignment - 1;
        if (has(params, UCT_IFACE_PARAM_FIELD_AM_ALIGN_OFFSET)) {
            alignment_offset_ = params.am_align_offset;
        }
        aligned_.resize(kMostMessageBytes + params.am_alignment);
    }
}

void Inbox::listen(uct_ud::Iface& iface, std::size_t most_kept) noexcept {
    iface_ = &iface;
    may_keep_ = most_kept;
    no_handler_ = base_.handlers[0].callback;
    for (HandlerId id = 0; id <= kEndOfStream; ++id) {
        routes_[id] = {this, id};
        const uct_ud::Iface::MessageHandler handler = id < kLastFragment  ? on_message
                                                      : id < kEndOfStream ? on_fragment
                                                                          : on_end_of_stream;
        iface.set_handler(id, handler, &routes_[id]);
    }
}

void Inbox::stop() noexcept {
    if (iface_ == nullptr) return;
    for (const Route& route : routes_) iface_->set_handler(route.id, [](void*, Message&) {}, {});
}

bool Inbox::must_defer(HandlerId id) const noexcept {
    if (!agenda_.in_background()) [[likely]]
        return false;
    const abi::AmHandler& handler = base_.handlers[id];
    // The application may yet set a handler before it first calls progress.
    return (handler.flags & UCT_CB_FLAG_ASYNC) == 0 || handler.callback == no_handler_ ||
           deferred_ids_[id];
}

void Inbox::defer(HandlerId id, Message& message, std::vector<std::byte> reassembled) noexcept try {
    deferred_.push_back({.id = id, .reassembled = std::move(reassembled)});
    deferred_.back().kept = message.keep();
    deferred_ids_[id] = true;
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
    const std::lock_guard guard{self.lock_};
    prefix.descriptor->release();
    ++self.may_keep_;
}

void Inbox::on_message(void* route, Message& message) noexcept {
    const auto [self, id] = *static_cast<Route*>(route);
    if (self->must_defer(id)) return self->defer(id, message);
    if (self->call_handler(id, message.data(), self->may_keep_ > 0 && message.keeps_in_place())) {
        self->lend(message.keep());
    }
}

Connection* Inbox::connection_of(const Message& message) noexcept {
    Connection* connection = Connection::of(message.endpoint(), agenda_, connections_);
    if (connection == nullptr) static_cast<void>(message.endpoint().close(CloseMode::kCancel));
    return connection;
}

void Inbox::on_fragment(void* route, Message& message) noexcept {
    const auto [self, wire_id] = *static_cast<Route*>(route);
    Connection* connection = self->connection_of(message);
    if (connection == nullptr) return;
    if (!connection->on_fragment(message.data(), wire_id != kFragment, self->reassembled_)) return;
    const auto id = static_cast<HandlerId>(wire_id - kLastFragment);
    if (self->must_defer(id)) {
        // Keeping the last fragment makes the library hold back a peer that sends too many.
        self->defer(id, message, std::exchange(self->reassembled_, {}));
    } else {
        self->call_handler(id, self->reassembled_, false);
    }
}

void Inbox::on_end_of_stream(void* route, Message& message) noexcept {
    Connection* connection = static_cast<Route*>(route)->inbox->connection_of(message);
    if (connection != nullptr) connection->on_end_of_stream();
}

unsigned Inbox::deliver_deferred() noexcept {
    unsigned count = 0;
    for (; !deferred_.empty() && count < kMostDeferredPerCall; ++count) {
        const Deferred& message = deferred_.front();
        const bool whole = message.reassembled.empty();
        if (call_handler(message.id, whole ? message.kept.data : Bytes{message.reassembled},
                         whole && may_keep_ > 0)) {
            lend(message.kept);
        } else {
            message.kept.descriptor->release();
        }
        deferred_.pop_front();
        ++delivered_;
    }
    if (deferred_.empty()) deferred_ids_.reset();
    return count;
}

}  // namespace uct_ud::ucx
