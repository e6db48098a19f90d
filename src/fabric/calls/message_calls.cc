#include "fabric/calls/transfer_calls.h"
#include "fabric/transport/rdm_endpoint.h"

namespace uct_ud::fabric {
namespace {

using std::size_t;
using std::uint64_t;

Request make_send(Pieces pieces, Word tag, Word data) noexcept {
    return {.envelope = {.size = total_size(pieces),
                         .key = tag.value_or(0),
                         .data = data.value_or(0),
                         .has_key = tag.has_value(),
                         .has_data = data.has_value()},
            .payload = pieces,
            .nature = FI_SEND | (tag ? FI_TAGGED : FI_MSG)};
}

// The three calls that carry most traffic are compiled whole for each combination of arguments.

[[gnu::flatten]] ssize_t inject(fid_ep* ep, const void* buffer, size_t size, fi_addr_t to, auto tag,
                                auto data) noexcept {
    const iovec piece = as_piece(buffer, size);
    Request request = make_send({&piece, 1}, tag, data);
    return RdmEndpoint::of(ep).inject(to, request);
}

ssize_t send_pieces(fid_ep* ep, Pieces pieces, void* const* desc, fi_addr_t to, Word tag, Word data,
                    void* context, Word flags) noexcept {
    Request request = make_send(pieces, tag, data);
    request.descriptors = desc;
    request.context = context;
    request.flags = flags.value_or(RdmEndpoint::of(ep).send_defaults());
    return RdmEndpoint::of(ep).start(to, request);
}

[[gnu::flatten]] ssize_t send(fid_ep* ep, const void* buffer, size_t size, void* desc, fi_addr_t to,
                              auto tag, auto data, void* context) noexcept {
    const iovec piece = as_piece(buffer, size);
    return send_pieces(ep, {&piece, 1}, &desc, to, tag, data, context, kNone);
}

ssize_t send_vector(fid_ep* ep, const iovec* pieces, void** desc, size_t count, fi_addr_t to,
                    Word tag, uint64_t data, void* context, Word flags) noexcept {
    if (count > kMaxPieces) return -FI_EINVAL;
    return send_pieces(ep, {pieces, count}, desc, to, tag, data_if_flagged(data, flags), context,
                       flags);
}

ssize_t receive_vector(fid_ep* ep, const iovec* pieces, size_t count, fi_addr_t from, Word tag,
                       uint64_t ignore, void* context, Word flags) noexcept {
    if (count > kMaxPieces) return -FI_EINVAL;
    // As a default, FI_MULTI_RECV is for untagged receives.
    const uint64_t defaults = RdmEndpoint::of(ep).receive_defaults() & ~(tag ? FI_MULTI_RECV : 0);
    ReceiveRequest request{.pieces = {pieces, pieces != nullptr ? count : 0},
                           .tagged = tag.has_value(),
                           .tag = tag.value_or(0),
                           .ignore = ignore,
                           .context = context,
                           .flags = flags.value_or(defaults)};
    return RdmEndpoint::of(ep).receive(from, request);
}

[[gnu::flatten]] ssize_t receive(fid_ep* ep, void* buffer, size_t size, fi_addr_t from, auto tag,
                                 uint64_t ignore, void* context) noexcept {
    const iovec piece{buffer, size};
    return receive_vector(ep, &piece, 1, from, tag, ignore, context, kNone);
}

}  // namespace

// clang-format off
constinit const fi_ops_msg kMessageOps{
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
    .send = [](fid_ep* ep, const void* buffer, size_t size, void* desc, fi_addr_t to,
               void* context) {
        return send(ep, buffer, size, desc, to, kNone, kNone, context);
    },
    .sendv = [](fid_ep* ep, const iovec* pieces, void** desc, size_t count, fi_addr_t to,
                void* context) {
        return send_vector(ep, pieces, desc, count, to, kNone, 0, context, kNone);
    },
    .sendmsg = [](fid_ep* ep, const fi_msg* msg, uint64_t flags) {
        return send_vector(ep, msg->msg_iov, msg->desc, msg->iov_count, msg->addr, kNone,
                           msg->data, msg->context, flags);
    },
    .inject = [](fid_ep* ep, const void* buffer, size_t size, fi_addr_t to) {
        return inject(ep, buffer, size, to, kNone, kNone);
    },
    .senddata = [](fid_ep* ep, const void* buffer, size_t size, void* desc, uint64_t data,
                   fi_addr_t to, void* context) {
        return send(ep, buffer, size, desc, to, kNone, data, context);
    },
    .injectdata = [](fid_ep* ep, const void* buffer, size_t size, uint64_t data, fi_addr_t to) {
        return inject(ep, buffer, size, to, kNone, data);
    },
};

constinit const fi_ops_tagged kTaggedOps{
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
    .send = [](fid_ep* ep, const void* buffer, size_t size, void* desc, fi_addr_t to,
               uint64_t tag, void* context) {
        return send(ep, buffer, size, desc, to, tag, kNone, context);
    },
    .sendv = [](fid_ep* ep, const iovec* pieces, void** desc, size_t count, fi_addr_t to,
                uint64_t tag, void* context) {
        return send_vector(ep, pieces, desc, count, to, tag, 0, context, kNone);
    },
    .sendmsg = [](fid_ep* ep, const fi_msg_tagged* msg, uint64_t flags) {
        return send_vector(ep, msg->msg_iov, msg->desc, msg->iov_count, msg->addr, msg->tag,
                           msg->data, msg->context, flags);
    },
    .inject = [](fid_ep* ep, const void* buffer, size_t size, fi_addr_t to, uint64_t tag) {
        return inject(ep, buffer, size, to, tag, kNone);
    },
    .senddata = [](fid_ep* ep, const void* buffer, size_t size, void* desc, uint64_t data,
                   fi_addr_t to, uint64_t tag, void* context) {
        return send(ep, buffer, size, desc, to, tag, data, context);
    },
    .injectdata = [](fid_ep* ep, const void* buffer, size_t size, uint64_t data, fi_addr_t to,
                     uint64_t tag) {
        return inject(ep, buffer, size, to, tag, data);
    },
};
// clang-format on

}  // namespace uct_ud::fabric
