#include "fabric/rdm_endpoint.h"

#include <rdma/fi_cm.h>

#include "fabric/attributes.h"
#include "fabric/info.h"
#include "fabric/object.h"
#include "fabric/provider.h"
#include "fabric/transfer_calls.h"

namespace uct_ud::fabric {
namespace {

constexpr std::uint64_t kSendFlags = kSendDefaults | FI_REMOTE_CQ_DATA | FI_MORE;
// A receive's data is always in place when it completes, so it meets any level.
constexpr std::uint64_t kReceiveFlags =
    kReceiveDefaults | FI_MORE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE;
constexpr std::uint64_t kPeekFlags = FI_PEEK | FI_CLAIM | FI_DISCARD;

RdmEndpoint& self(fid* handle) noexcept { return from_fid<RdmEndpoint>(handle); }

constexpr fi_ops kEndpointFidOps{
    .size = sizeof(fi_ops),
    .close = [](fid* handle) { return self(handle).close(); },
    .bind = [](fid* handle, auto... args) { return self(handle).bind(args...); },
    .control = [](fid* handle, auto... args) { return self(handle).control(args...); },
    .ops_open = kUnsupported,
    .tostr = nullptr,
    .ops_set = kUnsupported,
};

constexpr fi_ops_ep kEndpointOps{
    .size = sizeof(fi_ops_ep),
    .cancel = [](fid* handle, void* context) { return self(handle).cancel(context); },
    .getopt = [](auto...) { return -FI_ENOPROTOOPT; },
    .setopt = [](auto...) { return -FI_ENOPROTOOPT; },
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

bool are_peek_flags_valid(const ReceiveRequest& request) noexcept {
    const std::uint64_t flags = request.flags & kPeekFlags;
    return flags == 0 || (request.tagged && flags != FI_DISCARD && flags != kPeekFlags);
}

}  // namespace

RdmEndpoint::RdmEndpoint(fid_domain* domain, const fi_info& info, Iface::Ptr iface,
                         void* context) noexcept
    : fid_ep{.fid = {FI_CLASS_EP, context, table(kEndpointFidOps)},
             .ops = table(kEndpointOps),
             .cm = table(kNameOps)},
      domain_{domain},
      directed_{(info.caps & FI_DIRECTED_RECV) != 0},
      transport_{std::move(iface), context} {
    install_transfer_calls(*this);
    // Naming neither direction means both.
    sending_.wanted = (info.caps & (FI_SEND | FI_RECV)) != FI_RECV;
    receiving_.wanted = (info.caps & (FI_SEND | FI_RECV)) != FI_SEND;
    if (info.tx_attr != nullptr) sending_.defaults = info.tx_attr->op_flags;
    if (info.rx_attr != nullptr) receiving_.defaults = info.rx_attr->op_flags;
}

int RdmEndpoint::open(fid_domain* domain, fi_info* info, fid_ep** result, void* context) noexcept
    try {
    if (info == nullptr || !can_provide(*info)) return -FI_EINVAL;
    Result<Iface::Ptr> iface = Iface::open(static_cast<Domain*>(domain)->config());
    if (!iface) return refuse(iface.error());
    *result = new RdmEndpoint{domain, *info, std::move(*iface), context};
    return 0;
} catch (const std::bad_alloc&) {
    return -FI_ENOMEM;
}

int RdmEndpoint::close() noexcept {
    {
        const auto lock = domain_->lock();
        if (addresses_ != nullptr) addresses_->detach(transport_);
        for (Reporter* reporter : {&transport_.sends(), &transport_.receives()}) {
            if (reporter->queue != nullptr) reporter->queue->detach(transport_);
            reporter->queue = nullptr;
        }
    }
    // Nothing else can reach it now, so it lingers without holding up the domain.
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
            case FI_CLASS_EQ:
                return 0;
            default:
                return -FI_EINVAL;
        }
    });
}

int RdmEndpoint::bind_addresses(AddressVector& addresses) {
    if (addresses.domain() != domain_) return -FI_EDOMAIN;
    if (addresses_ != nullptr) return -FI_EINVAL;
    addresses.attach(transport_);
    addresses_ = &addresses;
    return 0;
}

int RdmEndpoint::bind_queue(CompletionQueue& queue, std::uint64_t flags) {
    const bool sends = (flags & FI_TRANSMIT) != 0;
    const bool receives = (flags & FI_RECV) != 0;
    if ((!sends && !receives) ||
        (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)) != 0) {
        return -FI_EBADFLAGS;
    }
    if (queue.domain() != domain_) return -FI_EDOMAIN;
    if ((sends && transport_.sends().queue != nullptr) ||
        (receives && transport_.receives().queue != nullptr)) {
        return -FI_EINVAL;
    }
    queue.attach(transport_);
    const std::uint64_t implied = (flags & FI_SELECTIVE_COMPLETION) != 0 ? 0 : FI_COMPLETION;
    if (sends) {
        transport_.sends().queue = &queue;
        sending_.implied = implied;
    }
    if (receives) {
        transport_.receives().queue = &queue;
        receiving_.implied = implied;
    }
    return 0;
}

int RdmEndpoint::control(int command, void* argument) noexcept {
    const auto lock = domain_->lock();
    if (command == FI_ENABLE) return enable();
    if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG) return -FI_ENOSYS;
    return access_defaults(command == FI_SETOPSFLAG, *static_cast<std::uint64_t*>(argument));
}

int RdmEndpoint::enable() noexcept {
    if (addresses_ == nullptr) return -FI_ENOAV;
    if ((sending_.wanted && transport_.sends().queue == nullptr) ||
        (receiving_.wanted && transport_.receives().queue == nullptr)) {
        return -FI_ENOCQ;
    }
    transport_.enable(*addresses_);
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
    const bool fits = *size >= kNameSize;
    copy_name(transport_.address(), name, size);
    return fits ? 0 : -FI_ETOOSMALL;
}

ssize_t RdmEndpoint::cancel(void* context) noexcept {
    const auto lock = domain_->lock();
    if (context != nullptr) transport_.cancel(context);
    return 0;
}

ssize_t RdmEndpoint::send(fi_addr_t destination, SendRequest& request) noexcept {
    if ((request.flags & ~kSendFlags) != 0) return -FI_EBADFLAGS;
    request.flags |= sending_.implied;
    return submit(destination, request);
}

ssize_t RdmEndpoint::submit(fi_addr_t destination, const SendRequest& request) noexcept {
    const std::size_t limit = (request.flags & FI_INJECT) != 0 ? kInjectSize : kMaxMessageSize;
    if (request.envelope.size > limit) return -FI_EMSGSIZE;
    if (!sending_.wanted) return -FI_EOPNOTSUPP;
    const auto lock = domain_->lock();
    if (!transport_.enabled()) return -FI_EOPBADSTATE;
    return guarded([&] { return transport_.send(destination, request); });
}

ssize_t RdmEndpoint::receive(fi_addr_t source, ReceiveRequest& request) noexcept {
    if ((request.flags & ~(kReceiveFlags | kPeekFlags)) != 0 || !are_peek_flags_valid(request)) {
        return -FI_EBADFLAGS;
    }
    if ((request.flags & FI_CLAIM) != 0 && request.context == nullptr) return -FI_EINVAL;
    if (!receiving_.wanted) return -FI_EOPNOTSUPP;
    request.flags |= receiving_.implied;
    const auto lock = domain_->lock();
    if (!transport_.enabled()) return -FI_EOPBADSTATE;
    return guarded(
        [&] { return transport_.receive(directed_ ? source : FI_ADDR_UNSPEC, request); });
}

}  // namespace uct_ud::fabric
