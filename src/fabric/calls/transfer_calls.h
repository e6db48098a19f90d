// The tables that turn libfabric's many data transfer calls into an endpoint's two kinds of
// request.
#pragma once

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <cstdint>
#include <optional>

namespace uct_ud::fabric {

extern const fi_ops_msg kMessageOps;
extern const fi_ops_tagged kTaggedOps;
extern const fi_ops_rma kRmaOps;
extern const fi_ops_atomic kAtomicOps;

/// fi_query_atomic.
int query_atomic(fid_domain* domain, fi_datatype datatype, fi_op op, fi_atomic_attr* attr,
                 std::uint64_t flags) noexcept;

/// A tag, CQ data, or flags; absent from the calls that have none.
using Word = std::optional<std::uint64_t>;
inline constexpr std::nullopt_t kNone = std::nullopt;

[[nodiscard]] inline Word data_if_flagged(std::uint64_t data, Word flags) noexcept {
    return (flags.value_or(0) & FI_REMOTE_CQ_DATA) != 0 ? Word{data} : kNone;
}

[[nodiscard]] inline iovec as_piece(const void* buffer, std::size_t size) noexcept {
    return {const_cast<void*>(buffer), size};
}

}  // namespace uct_ud::fabric
