// The arithmetic of libfabric's atomic operations.
#pragma once

#include <rdma/fi_domain.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace uct_ud::fabric {

/// The three families of calls: fi_atomic, fi_fetch_atomic and fi_compare_atomic.
enum class AtomicForm : std::uint8_t { kPlain, kFetch, kCompare };

/// An fi_op on an fi_datatype. They are plain numbers, as they may come from a peer.
struct AtomicOperation {
    [[nodiscard]] bool compares() const noexcept { return op >= FI_CSWAP; }
    /// The arrays that go with it: none for a read, else the operands and then what to compare.
    [[nodiscard]] std::size_t arrays() const noexcept {
        if (op == FI_ATOMIC_READ) return 0;
        return compares() ? 2 : 1;
    }
    /// The size of an element, or 0 if there is no such operation in this form.
    [[nodiscard]] std::size_t element_size(AtomicForm form) const noexcept;
    /// Requires a valid operation, whole elements, and arrays() times their bytes in `operands`.
    /// Nothing need be aligned.
    void apply(std::span<std::byte> target, const std::byte* operands) const noexcept;

    unsigned op = 0;
    unsigned datatype = 0;
};

}  // namespace uct_ud::fabric
