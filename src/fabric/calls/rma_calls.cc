#include "fabric/calls/transfer_calls.h"
#include "fabric/transport/rdm_endpoint.h"

namespace uct_ud::fabric {
namespace {

using std::size_t;
using std::uint64_t;

Request make_access(Kind kind, Pieces pieces, uint64_t address, uint64_t key, Word data) noexcept {
    const bool writes = kind == Kind::kWrite;
    return {.envelope = {.size = total_size(pieces),
                         .key = key,
                         .data = data.value_or(0),
                         .address = address,
                         .kind = kind,
                         .has_key = true,
                         .has_data = data.has_value()},
            .payload = writes ? pieces : Pieces{},
            .result = writes ? Pieces{} : pieces,
            .nature = FI_RMA | (writes ? FI_WRITE : FI_READ)};
}

template <Kind kKind>
ssize_t access_vector(fid_ep* ep, const iovec* pieces, void** desc, size_t count, fi_addr_t peer,
                      uint64_t address, uint64_t key, void* context, Word data = kNone,
                      Word flags = kNone) noexcept {
    if (count > kMaxPieces) return -FI_EINVAL;
    Request request = make_access(kKind, {pieces, count}, address, key, data);
    request.descriptors = desc;
    request.context = context;
    request.flags = flags.value_or(RdmEndpoint::of(ep).send_defaults());
    return RdmEndpoint::of(ep).start(peer, request);
}

template <Kind kKind>
ssize_t access_buffer(fid_ep* ep, const void* buffer, size_t size, void* desc,
                      auto... rest) noexcept {
    const iovec piece = as_piece(buffer, size);
    return access_vector<kKind>(ep, &piece, &desc, 1, rest...);
}

template <Kind kKind>
ssize_t access_message(fid_ep* ep, const fi_msg_rma* msg, uint64_t flags) noexcept {
    if (msg->rma_iov_count != 1 || msg->iov_count > kMaxPieces ||
        total_size({msg->msg_iov, msg->iov_count}) > msg->rma_iov->len) {
        return -FI_EINVAL;
    }
    const Word data = kKind == Kind::kWrite ? data_if_flagged(msg->data, flags) : kNone;
    return access_vector<kKind>(ep, msg->msg_iov, msg->desc, msg->iov_count, msg->addr,
                                msg->rma_iov->addr, msg->rma_iov->key, msg->context, data, flags);
}

ssize_t inject_write(fid_ep* ep, const void* buffer, size_t size, Word data, fi_addr_t peer,
                     uint64_t address, uint64_t key) noexcept {
    const iovec piece = as_piece(buffer, size);
    Request request = make_access(Kind::kWrite, {&piece, 1}, address, key, data);
    return RdmEndpoint::of(ep).inject(peer, request);
}

}  // namespace

// clang-format off
constinit const fi_ops_rma kRmaOps{
    .size = sizeof(fi_ops_rma),
    .read = [](auto... args) { return access_buffer<Kind::kRead>(args...); },
    .readv = [](auto... args) { return access_vector<Kind::kRead>(args...); },
    .readmsg = access_message<Kind::kRead>,
    .write = [](auto... args) { return access_buffer<Kind::kWrite>(args...); },
    .writev = [](auto... args) { return access_vector<Kind::kWrite>(args...); },
    .writemsg = access_message<Kind::kWrite>,
    .inject = [](fid_ep* ep, const void* buffer, size_t size, auto... rest) {
        return inject_write(ep, buffer, size, kNone, rest...);
    },
    .writedata = [](fid_ep* ep, const void* buffer, size_t size, void* desc, uint64_t data,
                    auto... rest) {
        return access_buffer<Kind::kWrite>(ep, buffer, size, desc, rest..., data);
    },
    .injectdata = [](auto... args) { return inject_write(args...); },
};
// clang-format on

}  // namespace uct_ud::fabric
