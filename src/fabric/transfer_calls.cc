#include "fabric/transfer_calls.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <optional>

#include "fabric/object.h"
#include "fabric/rdm_endpoint.h"

namespace uct_ud::fabric {
namespace {

using std::size_t;
using std::uint64_t;
/// A tag, CQ data, or flags; absent from the calls that have none.
using Word = std::optional<uint64_t>;
constexpr Word kNone;

RdmEndpoint& endpoint_of(fid_ep* ep) noexcept { return static_cast<RdmEndpoint&>(*ep); }

SendRequest make_send(const void* buffer, size_t size, Word tag, Word data) noexcept {
    return {.envelope = {.tag = tag.value_or(0),
                         .data = data.value_or(0),
                         .size = size,
                         .tagged = tag.has_value(),
                         .has_data = data.has_value()},
            .payload = static_cast<const std::byte*>(buffer)};
}

ssize_t inject(fid_ep* ep, const void* buffer, size_t size, fi_addr_t to, Word tag,
               Word data) noexcept {
    SendRequest request = make_send(buffer, size, tag, data);
    request.flags = FI_INJECT;
    return endpoint_of(ep).submit(to, request);
}

ssize_t send(fid_ep* ep, const void* buffer, size_t size, fi_addr_t to, Word tag, Word data,
             void* context, Word flags = kNone) noexcept {
    SendRequest request = make_send(buffer, size, tag, data);
    request.context = context;
    request.flags = flags.value_or(endpoint_of(ep).send_defaults());
    return endpoint_of(ep).send(to, request);
}

ssize_t send_vector(fid_ep* ep, const iovec* pieces, size_t count, fi_addr_t to, Word tag,
                    uint64_t data, void* context, Word flags) noexcept {
    if (count > 1) return -FI_EINVAL;
    const iovec piece = count == 1 ? *pieces : iovec{};
    const bool has_data = (flags.value_or(0) & FI_REMOTE_CQ_DATA) != 0;
    return send(ep, piece.iov_base, piece.iov_len, to, tag, has_data ? Word{data} : kNone, context,
                flags);
}

ssize_t receive(fid_ep* ep, void* buffer, size_t size, fi_addr_t from, Word tag, uint64_t ignore,
                void* context, Word flags = kNone) noexcept {
    ReceiveRequest request{.buffer = {static_cast<std::byte*>(buffer), size},
                           .tagged = tag.has_value(),
                           .tag = tag.value_or(0),
                           .ignore = ignore,
                           .context = context,
                           .flags = flags.value_or(endpoint_of(ep).receive_defaults())};
    return endpoint_of(ep).receive(from, request);
}

ssize_t receive_vector(fid_ep* ep, const iovec* pieces, size_t count, fi_addr_t from, Word tag,
                       uint64_t ignore, void* context, Word flags) noexcept {
    if (count > 1) return -FI_EINVAL;
    const iovec piece = count == 1 && pieces != nullptr ? *pieces : iovec{};
    return receive(ep, piece.iov_base, piece.iov_len, from, tag, ignore, context, flags);
}

// clang-format off
constexpr fi_ops_msg kMessageOps{
    .size = sizeof(fi_ops_msg),
    .recv = [](fid_ep* ep, void* buffer, size_t size, void*, fi_addr_t from, void* context) {
        return receive(ep, buffer, size, from, kNone, 0, context);
    },
    .recvv = [](fid_ep* ep, const iovec* pieces, void**, size_t count, fi_addr_t from,
                void* context) {
        return receive_vector(ep, pieces, count, from, kNone, 0, context, kNone);
    },
    .recvmsg = [](fid_ep* ep, const fi_msg* msg, uint64_t flags) {
        return receive_vector(ep, msg->msg_iov, msg->iov_count, msg->addr, kNone, 0, msg->context,
                              flags);
    },
    .send = [](fid_ep* ep, const void* buffer, size_t size, void*, fi_addr_t to, void* context) {
        return send(ep, buffer, size, to, kNone, kNone, context);
    },
    .sendv = [](fid_ep* ep, const iovec* pieces, void**, size_t count, fi_addr_t to,
                void* context) {
        return send_vector(ep, pieces, count, to, kNone, 0, context, kNone);
    },
    .sendmsg = [](fid_ep* ep, const fi_msg* msg, uint64_t flags) {
        return send_vector(ep, msg->msg_iov, msg->iov_count, msg->addr, kNone, msg->data,
                           msg->context, flags);
    },
    .inject = [](fid_ep* ep, const void* buffer, size_t size, fi_addr_t to) {
        return inject(ep, buffer, size, to, kNone, kNone);
    },
    .senddata = [](fid_ep* ep, const void* buffer, size_t size, void*, uint64_t data, fi_addr_t to,
                   void* context) {
        return send(ep, buffer, size, to, kNone, data, context);
    },
    .injectdata = [](fid_ep* ep, const void* buffer, size_t size, uint64_t data, fi_addr_t to) {
        return inject(ep, buffer, size, to, kNone, data);
    },
};

constexpr fi_ops_tagged kTaggedOps{
    .size = sizeof(fi_ops_tagged),
    .recv = [](fid_ep* ep, void* buffer, size_t size, void*, fi_addr_t from, uint64_t tag,
               uint64_t ignore, void* context) {
        return receive(ep, buffer, size, from, tag, ignore, context);
    },
    .recvv = [](fid_ep* ep, const iovec* pieces, void**, size_t count, fi_addr_t from, uint64_t tag,
                uint64_t ignore, void* context) {
        return receive_vector(ep, pieces, count, from, tag, ignore, context, kNone);
    },
    .recvmsg = [](fid_ep* ep, const fi_msg_tagged* msg, uint64_t flags) {
        return receive_vector(ep, msg->msg_iov, msg->iov_count, msg->addr, msg->tag, msg->ignore,
                              msg->context, flags);
    },
    .send = [](fid_ep* ep, const void* buffer, size_t size, void*, fi_addr_t to, uint64_t tag,
               void* context) {
        return send(ep, buffer, size, to, tag, kNone, context);
    },
    .sendv = [](fid_ep* ep, const iovec* pieces, void**, size_t count, fi_addr_t to, uint64_t tag,
                void* context) {
        return send_vector(ep, pieces, count, to, tag, 0, context, kNone);
    },
    .sendmsg = [](fid_ep* ep, const fi_msg_tagged* msg, uint64_t flags) {
        return send_vector(ep, msg->msg_iov, msg->iov_count, msg->addr, msg->tag, msg->data,
                           msg->context, flags);
    },
    .inject = [](fid_ep* ep, const void* buffer, size_t size, fi_addr_t to, uint64_t tag) {
        return inject(ep, buffer, size, to, tag, kNone);
    },
    .senddata = [](fid_ep* ep, const void* buffer, size_t size, void*, uint64_t data, fi_addr_t to,
                   uint64_t tag, void* context) {
        return send(ep, buffer, size, to, tag, data, context);
    },
    .injectdata = [](fid_ep* ep, const void* buffer, size_t size, uint64_t data, fi_addr_t to,
                     uint64_t tag) {
        return inject(ep, buffer, size, to, tag, data);
    },
};
// clang-format on

constexpr Unsupported kNo;
constexpr fi_ops_rma kRmaOps{sizeof(fi_ops_rma), kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo};
constexpr fi_ops_atomic kAtomicOps{
    sizeof(fi_ops_atomic), kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo};
constexpr fi_ops_collective kCollectiveOps{
    sizeof(fi_ops_collective), kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo, kNo};

}  // namespace

void install_transfer_calls(fid_ep& endpoint) noexcept {
    endpoint.msg = table(kMessageOps);
    endpoint.tagged = table(kTaggedOps);
    endpoint.rma = table(kRmaOps);
    endpoint.atomic = table(kAtomicOps);
    endpoint.collective = table(kCollectiveOps);
}

}  // namespace uct_ud::fabric
