#include <boost/container/static_vector.hpp>

#include "fabric/calls/transfer_calls.h"
#include "fabric/transport/rdm_endpoint.h"

namespace uct_ud::fabric {
namespace {

using std::size_t;
using std::uint64_t;
using Elements = std::span<const fi_ioc>;

/// The arguments that all atomic calls have between them.
struct AtomicCall {
    AtomicForm form;
    Elements operands;
    Elements compare;
    Elements result;
    Word data;
    Word flags;
    bool injects = false;
};

AtomicOperation operation_of(fi_datatype datatype, fi_op op) noexcept {
    return {.op = static_cast<unsigned>(op), .datatype = static_cast<unsigned>(datatype)};
}

/// Appends the pieces and returns their bytes, or more than any operation has if they are too many.
template <class Vector>
size_t convert(Elements elements, size_t element_size, Vector& pieces) noexcept {
    size_t total = 0;
    for (const fi_ioc& piece : elements) {
        pieces.push_back({piece.addr, std::min(piece.count, kMaxAtomicSize + 1) * element_size});
        total += pieces.back().iov_len;
    }
    return total;
}

ssize_t start_atomic(fid_ep* ep, const AtomicCall& call, fi_addr_t peer, uint64_t address,
                     uint64_t key, fi_datatype datatype, fi_op op, void* context) noexcept {
    const AtomicOperation operation = operation_of(datatype, op);
    const size_t element_size = operation.element_size(call.form);
    if (element_size == 0) return -FI_EOPNOTSUPP;
    if (std::max({call.operands.size(), call.compare.size(), call.result.size()}) > kMaxPieces) {
        return -FI_EINVAL;
    }
    const bool fetches = call.form != AtomicForm::kPlain;
    boost::container::static_vector<iovec, 2 * kMaxPieces> payload;
    boost::container::static_vector<iovec, kMaxPieces> result;
    const size_t result_size = convert(call.result, element_size, result);
    const size_t size =
        op == FI_ATOMIC_READ ? result_size : convert(call.operands, element_size, payload);
    if (size > kMaxAtomicSize) return -FI_EMSGSIZE;
    if ((fetches && result_size != size) ||
        (operation.compares() && convert(call.compare, element_size, payload) != size)) {
        return -FI_EINVAL;
    }
    RdmEndpoint& endpoint = RdmEndpoint::of(ep);
    Request request{.envelope = {.size = size,
                                 .key = key,
                                 .data = call.data.value_or(0),
                                 .address = address,
                                 .kind = Kind::kAtomic,
                                 .has_key = true,
                                 .has_data = call.data.has_value(),
                                 .wants_answer = fetches,
                                 .code = Envelope::code_of(operation)},
                    .payload = {payload.data(), payload.size()},
                    .result = {result.data(), result.size()},
                    .context = context,
                    .nature = FI_ATOMIC | (fetches ? FI_READ : FI_WRITE),
                    .flags = call.flags.value_or(endpoint.send_defaults())};
    return call.injects ? endpoint.inject(peer, request) : endpoint.start(peer, request);
}

ssize_t start_atomic_message(fid_ep* ep, AtomicCall call, const fi_msg_atomic* msg,
                             uint64_t flags) noexcept {
    if (msg->rma_iov_count != 1 || msg->iov_count > kMaxPieces) return -FI_EINVAL;
    call.operands = {msg->msg_iov, msg->op == FI_ATOMIC_READ ? 0 : msg->iov_count};
    size_t count = 0;
    for (const fi_ioc& piece : call.operands) count += piece.count;
    if (count > msg->rma_iov->count) return -FI_EINVAL;
    call.data = data_if_flagged(msg->data, flags);
    call.flags = flags;
    return start_atomic(ep, call, msg->addr, msg->rma_iov->addr, msg->rma_iov->key, msg->datatype,
                        msg->op, msg->context);
}

/// For the calls that take one buffer of each kind.
ssize_t start_on_buffers(fid_ep* ep, AtomicCall call, size_t count, const void* operands,
                         const void* compare, void* result, auto... rest) noexcept {
    const std::array<fi_ioc, 3> pieces{{{const_cast<void*>(operands), count},
                                        {const_cast<void*>(compare), count},
                                        {result, count}}};
    call.operands = {&pieces[0], 1};
    if (call.form == AtomicForm::kCompare) call.compare = {&pieces[1], 1};
    if (call.form != AtomicForm::kPlain) call.result = {&pieces[2], 1};
    return start_atomic(ep, call, rest...);
}

template <AtomicForm kForm>
int most_elements(fid_ep* /*ep*/, fi_datatype datatype, fi_op op, size_t* count) noexcept {
    const size_t element_size = operation_of(datatype, op).element_size(kForm);
    if (element_size == 0) return -FI_EOPNOTSUPP;
    if (count != nullptr) *count = kMaxAtomicSize / element_size;
    return 0;
}

}  // namespace

int query_atomic(fid_domain* /*domain*/, fi_datatype datatype, fi_op op, fi_atomic_attr* attr,
                 uint64_t flags) noexcept {
    AtomicForm form = AtomicForm::kPlain;
    if (flags == FI_FETCH_ATOMIC) form = AtomicForm::kFetch;
    if (flags == FI_COMPARE_ATOMIC) form = AtomicForm::kCompare;
    if (has_any(flags, FI_TAGGED)) return -FI_EOPNOTSUPP;
    if (form == AtomicForm::kPlain && flags != 0) return -FI_EBADFLAGS;
    const size_t element_size = operation_of(datatype, op).element_size(form);
    if (element_size == 0) return -FI_EOPNOTSUPP;
    if (attr != nullptr) *attr = {.count = kMaxAtomicSize / element_size, .size = element_size};
    return 0;
}

// clang-format off
constinit const fi_ops_atomic kAtomicOps{
    .size = sizeof(fi_ops_atomic),
    .write = [](fid_ep* ep, const void* operands, size_t count, void*, auto... rest) {
        return start_on_buffers(ep, {AtomicForm::kPlain}, count, operands, nullptr, nullptr,
                                rest...);
    },
    .writev = [](fid_ep* ep, const fi_ioc* operands, void**, size_t count, auto... rest) {
        return start_atomic(ep, {AtomicForm::kPlain, {operands, count}}, rest...);
    },
    .writemsg = [](fid_ep* ep, auto... rest) {
        return start_atomic_message(ep, {AtomicForm::kPlain}, rest...);
    },
    .inject = [](fid_ep* ep, const void* operands, size_t count, auto... rest) {
        return start_on_buffers(ep, {.form = AtomicForm::kPlain, .injects = true}, count, operands,
                                nullptr, nullptr, rest..., nullptr);
    },
    .readwrite = [](fid_ep* ep, const void* operands, size_t count, void*, void* result, void*,
                    auto... rest) {
        return start_on_buffers(ep, {AtomicForm::kFetch}, count, operands, nullptr, result,
                                rest...);
    },
    .readwritev = [](fid_ep* ep, const fi_ioc* operands, void**, size_t count, fi_ioc* result,
                     void**, size_t result_count, auto... rest) {
        return start_atomic(ep, {AtomicForm::kFetch, {operands, count}, {}, {result, result_count}},
                            rest...);
    },
    .readwritemsg = [](fid_ep* ep, const fi_msg_atomic* msg, fi_ioc* result, void**,
                       size_t result_count, uint64_t flags) {
        return start_atomic_message(ep, {AtomicForm::kFetch, {}, {}, {result, result_count}}, msg,
                                    flags);
    },
    .compwrite = [](fid_ep* ep, const void* operands, size_t count, void*, const void* compare,
                    void*, void* result, void*, auto... rest) {
        return start_on_buffers(ep, {AtomicForm::kCompare}, count, operands, compare, result,
                                rest...);
    },
    .compwritev = [](fid_ep* ep, const fi_ioc* operands, void**, size_t count,
                     const fi_ioc* compare, void**, size_t compare_count, fi_ioc* result, void**,
                     size_t result_count, auto... rest) {
        return start_atomic(ep, {AtomicForm::kCompare, {operands, count}, {compare, compare_count},
                                 {result, result_count}}, rest...);
    },
    .compwritemsg = [](fid_ep* ep, const fi_msg_atomic* msg, const fi_ioc* compare, void**,
                       size_t compare_count, fi_ioc* result, void**, size_t result_count,
                       uint64_t flags) {
        return start_atomic_message(ep, {AtomicForm::kCompare, {}, {compare, compare_count},
                                         {result, result_count}}, msg, flags);
    },
    .writevalid = most_elements<AtomicForm::kPlain>,
    .readwritevalid = most_elements<AtomicForm::kFetch>,
    .compwritevalid = most_elements<AtomicForm::kCompare>,
};
// clang-format on

}  // namespace uct_ud::fabric
