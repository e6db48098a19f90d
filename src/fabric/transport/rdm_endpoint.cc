#include "fabric/transport/rdm_endpoint.h"

#include <rdma/fi_cm.h>

namespace uct_ud::fabric {
namespace {

constexpr std::uint64_t kSendFlags = kSendDefaults | FI_REMOTE_CQ_DATA | FI_MORE;
// A receive's data is always in place when it completes, so it meets any level.
// FI_REMOTE_CQ_DATA means nothing here, but MPICH 3 passes it.
constexpr std::uint64_t kReceiveFlags =
    kReceiveDefaults | FI_REMOTE_CQ_DATA | FI_MORE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE;
constexpr std::uint64_t kPeekFlags = FI_PEEK | FI_CLAIM | FI_DISCARD;

RdmEndpoint& self(fid* handle) noexcept { return from_fid<RdmEndpoint>(handle); }

constexpr fi_ops_ep kEndpointOps{
    .size = sizeof(fi_ops_ep),
    .cancel = [](fid* handle, void* context) { return self(handle).cancel(context); },
    .getopt = [](fid* handle, auto... args) { return self(handle).get_option(args...); },
    .setopt = [](fid* handle, auto... args) { return self(handle).set_option(args...); },
    .tx_ctx = kUnsupported,
    .rx_ctx = kUnsupported,
    .rx_size_left = kUnsupported,
    .tx_size_left = kUnsupported,
};

constexpr fi_ops_cm kNameOps{
    .size = sizeof(fi_ops_cm),
    .setname = kUnsupported,
    .getname = [](fid* handle, auto... args) { return self(handle).get_name(args...); },
    .getpeer = kUnsupported,
    .connect = kUnsupported,
    .listen = kUnsupported,
    .accept = kUnsupported,
    .reject = kUnsupported,
    .shutdown = kUnsupported,
    .join = kUnsupported,
};

/// 0 or a negative FI_E* number.
[[gnu::noinline]] int check_special_receive(const ReceiveRequest& request) noexcept {
    const std::uint64_t peek = request.flags & kPeekFlags;
    if (!within(request.flags, kReceiveFlags | (request.tagged ? kPeekFlags : 0)) ||
        peek == FI_DISCARD || peek == kPeekFlags) {
        return -FI_EBADFLAGS;
    }
    if (has_any(request.flags, FI_MULTI_RECV)) {
        if (request.tagged) return -FI_EBADFLAGS;
        if (request.pieces.size() != 1) return -FI_EINVAL;
    }
    return has_any(peek, FI_CLAIM) && request.context == nullptr ? -FI_EINVAL : 0;
}

/// Naming neither direction of a capability means both.
bool implies(std::uint64_t caps, std::uint64_t kinds, std::uint64_t direction,
             std::uint64_t opposite) noexcept {
    if (!has_any(caps, FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)) caps |= FI_MSG;
    return has_any(caps, kinds) && (has_any(caps, direction) || !has_any(caps, opposite));
}

}  // namespace

RdmEndpoint::RdmEndpoint(fid_domain* domain, const fi_info& info, Iface::Ptr iface,
                         void* context) noexcept
    : fid_ep{.fid = {FI_CLASS_EP, context, table(kFidOps<RdmEndpoint>)},
             .ops = table(kEndpointOps),
             .cm = table(kNameOps)},
      domain_{domain},
      directed_{has_any(info.caps, FI_DIRECTED_RECV)},
      reporters_{context == nullptr && is_open_mpi_loaded()},
      transport_{*domain_, std::move(iface), reporters_, info} {
    sending_.wanted = implies(info.caps, FI_MSG | FI_TAGGED, FI_SEND, FI_RECV) ||
                      implies(info.caps, FI_RMA | FI_ATOMIC, FI_READ | FI_WRITE,
                              FI_REMOTE_READ | FI_REMOTE_WRITE);
    receiving_.wanted = implies(info.caps, FI_MSG | FI_TAGGED, FI_RECV, FI_SEND);
    if (info.tx_attr != nullptr) sending_.defaults = info.tx_attr->op_flags;
    if (info.rx_attr != nullptr) receiving_.defaults = info.rx_attr->op_flags;
}

int RdmEndpoint::open(fid_domain* domain, const fi_info& info, fid_ep** result,
                      void* context) noexcept {
    return guarded([&] {
        auto& owner = *static_cast<Domain*>(domain);
        Config config = owner.config();
        config.thread_mode = ThreadMode::kSingle;  // The domain's lock covers the interface.
        Result<Iface::Ptr> iface = owner.worker().open_iface(config);
        if (!iface) return refuse(iface.error());
        auto made = std::make_unique<RdmEndpoint>(domain, info, std::move(*iface), context);
        if (const int error = made->listen(info)) return error;
        *result = made.release();
        return 0;
    });
}

int RdmEndpoint::listen(const fi_info& info) {
    const bool is_its_name = is_socket_format(domain_->address_format());
    auto location = Location::parse(make_name(info.src_addr, info.src_addrlen));
    if (!location) return is_its_name ? -FI_EINVAL : 0;
    if (!is_its_name && location->port() == 0) return 0;
    Result<Listener::Ptr> listener = Listener::open(location->to_string(), transport_.address());
    if (listener) {
        listener_ = std::move(*listener);
        location->set_port(listener_->port());
        location_ = location->name();
        return 0;
    }
    log(LogLevel::kWarning, listener.error().message());
    const int error = location->check_binding();
    // Programs that exchange names themselves give every endpoint on a host the same service.
    if (!is_its_name && error == -FI_EADDRINUSE) return 0;
    return error != 0 ? error : -to_errno(listener.status());
}

int RdmEndpoint::close() noexcept {
    listener_.reset();
    if (domain_->is_inherited()) return 0;
    {
        const auto lock = domain_->lock();
        transport_.disable();
        reporters_.for_each(Reporters::kEvents, [this](Reporter& reporter) {
            if (reporter.queue != nullptr) reporter.queue->detach(transport_);
            if (reporter.counter != nullptr) reporter.counter->detach(transport_);
            reporter.queue = nullptr;
            reporter.counter = nullptr;
        });
    }
    transport_.close();
    delete this;
    return 0;
}

int RdmEndpoint::bind(struct fid* object, std::uint64_t flags) noexcept {
    const auto lock = domain_->lock();
    if (transport_.enabled()) return -FI_EOPBADSTATE;
    return guarded([&] {
        switch (object->fclass) {
            case FI_CLASS_AV:
                return bind_addresses(from_fid<AddressVector>(object));
            case FI_CLASS_CQ:
                return bind_queue(from_fid<CompletionQueue>(object), flags);
            case FI_CLASS_CNTR:
                return bind_counter(from_fid<Counter>(object), flags);
            case FI_CLASS_EQ:
                return 0;
            default:
                return -FI_EINVAL;
        }
    });
}

int RdmEndpoint::bind_addresses(AddressVector& addresses) {
    if (addresses.domain() != domain_) return -FI_EDOMAIN;
    if (transport_.peers().is_bound()) return -FI_EINVAL;
    transport_.peers().bind(addresses);
    return 0;
}

int RdmEndpoint::bind_queue(CompletionQueue& queue, std::uint64_t flags) {
    const bool sends = has_any(flags, FI_TRANSMIT);
    const bool receives = has_any(flags, FI_RECV);
    if ((!sends && !receives) || !within(flags, FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)) {
        return -FI_EBADFLAGS;
    }
    if (queue.domain() != domain_) return -FI_EDOMAIN;
    if ((sends && reporters_[FI_SEND].queue != nullptr) ||
        (receives && reporters_[FI_RECV].queue != nullptr)) {
        return -FI_EINVAL;
    }
    queue.attach(transport_);
    reporters_.for_each((sends ? Reporters::kOutgoing : 0) | (receives ? Reporters::kIncoming : 0),
                        [&](Reporter& reporter) { reporter.queue = &queue; });
    const std::uint64_t implied = has_any(flags, FI_SELECTIVE_COMPLETION) ? 0 : FI_COMPLETION;
    if (sends) sending_.implied = implied;
    if (receives) receiving_.implied = implied;
    return 0;
}

int RdmEndpoint::bind_counter(Counter& counter, std::uint64_t events) {
    if (!within(events, Reporters::kEvents)) return -FI_EBADFLAGS;
    if (counter.domain() != domain_) return -FI_EDOMAIN;
    bool taken = false;
    reporters_.for_each(events, [&](Reporter& reporter) { taken |= reporter.counter != nullptr; });
    if (taken) return -FI_EINVAL;
    if (events != 0) counter.attach(transport_);
    reporters_.for_each(events, [&](Reporter& reporter) { reporter.counter = &counter; });
    return 0;
}

int RdmEndpoint::control(int command, void* argument) noexcept {
    const auto lock = domain_->lock();
    if (command == FI_ENABLE) return enable();
    if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG) return -FI_ENOSYS;
    return access_defaults(command == FI_SETOPSFLAG, *static_cast<std::uint64_t*>(argument));
}

int RdmEndpoint::enable() noexcept {
    if (!transport_.peers().is_bound()) return -FI_ENOAV;
    const auto is_reported = [this](std::uint64_t events) {
        bool any = false;
        reporters_.for_each(events, [&](const Reporter& reporter) {
            any |= reporter.queue != nullptr || reporter.counter != nullptr;
        });
        return any;
    };
    if ((sending_.wanted && !is_reported(Reporters::kOutgoing)) ||
        (receiving_.wanted && !is_reported(FI_RECV))) {
        return -FI_ENOCQ;
    }
    transport_.enable();
    return 0;
}

int RdmEndpoint::access_defaults(bool set, std::uint64_t& flags) noexcept {
    const std::uint64_t side = flags & (FI_TRANSMIT | FI_RECV);
    if (side != FI_TRANSMIT && side != FI_RECV) return -FI_EINVAL;
    std::uint64_t& defaults = (side == FI_TRANSMIT ? sending_ : receiving_).defaults;
    if (!set) {
        flags = defaults;
        return 0;
    }
    const std::uint64_t allowed = side == FI_TRANSMIT ? kSendDefaults : kReceiveDefaults;
    if ((flags & ~(side | allowed)) != 0) return -FI_EBADFLAGS;
    defaults = flags & allowed;
    return 0;
}

int RdmEndpoint::get_name(void* name, std::size_t* size) noexcept {
    const auto lock = domain_->lock();
    const std::uint32_t format = domain_->address_format();
    const Name own = is_socket_format(format) ? location_ : make_name(transport_.address());
    return give_name(own, format, name, size) ? 0 : -FI_ETOOSMALL;
}

int RdmEndpoint::get_option(int level, int name, void* value, std::size_t* size) noexcept {
    if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV) return -FI_ENOPROTOOPT;
    if (std::exchange(*size, sizeof(std::size_t)) < sizeof(std::size_t)) return -FI_ETOOSMALL;
    const auto lock = domain_->lock();
    *static_cast<std::size_t*>(value) = transport_.matcher().least_room();
    return 0;
}

int RdmEndpoint::set_option(int level, int name, const void* value, std::size_t size) noexcept {
    if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV) return -FI_ENOPROTOOPT;
    if (size != sizeof(std::size_t)) return -FI_EINVAL;
    const auto lock = domain_->lock();
    transport_.matcher().set_least_room(*static_cast<const std::size_t*>(value));
    return 0;
}

ssize_t RdmEndpoint::cancel(void* context) noexcept {
    const auto lock = domain_->lock();
    if (context != nullptr) transport_.matcher().cancel(context);
    return 0;
}

ssize_t RdmEndpoint::start(fi_addr_t destination, Request& request) noexcept {
    if (!within(request.flags, kSendFlags)) [[unlikely]]
        return -FI_EBADFLAGS;
    request.flags |= sending_.implied;
    return submit(destination, request);
}

ssize_t RdmEndpoint::submit(fi_addr_t destination, const Request& request) noexcept {
    const bool copies = has_any(request.flags, FI_INJECT) && !request.payload.empty();
    if (request.envelope.size > (copies ? kInjectSize : kMaxMessageSize)) return -FI_EMSGSIZE;
    if (!sending_.wanted) return -FI_EOPNOTSUPP;
    const std::lock_guard lock{domain_->worker()};
    if (!transport_.enabled()) return -FI_EOPBADSTATE;
    return guarded([&] { return transport_.submit(destination, request); });
}

ssize_t RdmEndpoint::receive(fi_addr_t source, ReceiveRequest& request) noexcept {
    if (!within(request.flags, FI_COMPLETION)) [[unlikely]] {
        if (const int error = check_special_receive(request)) return error;
    }
    if (!receiving_.wanted) return -FI_EOPNOTSUPP;
    request.flags |= receiving_.implied;
    const std::lock_guard lock{domain_->worker()};
    if (!transport_.enabled()) return -FI_EOPBADSTATE;
    return guarded(
        [&] { return transport_.receive(directed_ ? source : FI_ADDR_UNSPEC, request); });
}

}  // namespace uct_ud::fabric
