#include "fabric/base/atomic_operation.h"

#include <complex>
#include <concepts>
#include <cstring>
#include <optional>

namespace uct_ud::fabric {
namespace {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

template <class T>
concept Integer = requires(T value) { value ^ value; };

/// Calls `visit` with a value of the datatype, if there is one.
template <class Visit>
void with_datatype(unsigned datatype, Visit visit) noexcept {
    // clang-format off
    switch (datatype) {
        case FI_INT8: return visit(std::int8_t{});
        case FI_UINT8: return visit(std::uint8_t{});
        case FI_INT16: return visit(std::int16_t{});
        case FI_UINT16: return visit(std::uint16_t{});
        case FI_INT32: return visit(std::int32_t{});
        case FI_UINT32: return visit(std::uint32_t{});
        case FI_INT64: return visit(std::int64_t{});
        case FI_UINT64: return visit(std::uint64_t{});
        case FI_INT128: return visit(Int128{});
        case FI_UINT128: return visit(Uint128{});
        case FI_FLOAT: return visit(0.0F);
        case FI_DOUBLE: return visit(0.0);
        case FI_LONG_DOUBLE: return visit(0.0L);
        case FI_FLOAT_COMPLEX: return visit(std::complex<float>{});
        case FI_DOUBLE_COMPLEX: return visit(std::complex<double>{});
        case FI_LONG_DOUBLE_COMPLEX: return visit(std::complex<long double>{});
        default: return;
    }
    // clang-format on
}

template <class T>
bool is_defined(unsigned op) noexcept {
    if (op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP) return Integer<T>;
    if (op == FI_MIN || op == FI_MAX || (op >= FI_CSWAP_LE && op <= FI_CSWAP_GT)) {
        return std::totally_ordered<T>;
    }
    return op < FI_MSWAP;
}

/// The target's new value, or nothing to leave it alone.
template <class T>
std::optional<T> combine(unsigned op, T old, T operand, T compare) noexcept {
    const auto swap_if = [&](bool swap) { return swap ? std::optional{operand} : std::nullopt; };
    const auto truth = [](bool value) { return value ? T{1} : T{0}; };
    // clang-format off
    if constexpr (Integer<T>) {
        T wrapped{};
        switch (op) {
            case FI_SUM: __builtin_add_overflow(old, operand, &wrapped); return wrapped;
            case FI_PROD: __builtin_mul_overflow(old, operand, &wrapped); return wrapped;
            case FI_BOR: return static_cast<T>(old | operand);
            case FI_BAND: return static_cast<T>(old & operand);
            case FI_BXOR: return static_cast<T>(old ^ operand);
            case FI_MSWAP: return static_cast<T>((operand & compare) | (old & ~compare));
            default: break;
        }
    } else {
        if (op == FI_SUM) return old + operand;
        if (op == FI_PROD) return old * operand;
    }
    if constexpr (std::totally_ordered<T>) {
        switch (op) {
            case FI_MIN: return swap_if(operand < old);
            case FI_MAX: return swap_if(operand > old);
            case FI_CSWAP_LE: return swap_if(compare <= old);
            case FI_CSWAP_LT: return swap_if(compare < old);
            case FI_CSWAP_GE: return swap_if(compare >= old);
            case FI_CSWAP_GT: return swap_if(compare > old);
            default: break;
        }
    }
    switch (op) {
        case FI_LOR: return truth(old != T{} || operand != T{});
        case FI_LAND: return truth(old != T{} && operand != T{});
        case FI_LXOR: return truth((old != T{}) != (operand != T{}));
        case FI_CSWAP: return swap_if(compare == old);
        case FI_CSWAP_NE: return swap_if(compare != old);
        default: return operand;
    }
    // clang-format on
}

}  // namespace

std::size_t AtomicOperation::element_size(AtomicForm form) const noexcept {
    if (compares() != (form == AtomicForm::kCompare)) return 0;
    if (op == FI_ATOMIC_READ && form != AtomicForm::kFetch) return 0;
    std::size_t size = 0;
    with_datatype(datatype, [&]<class T>(T) { size = is_defined<T>(op) ? sizeof(T) : 0; });
    return size;
}

void AtomicOperation::apply(std::span<std::byte> target, const std::byte* operands) const noexcept {
    if (op == FI_ATOMIC_READ) return;
    with_datatype(datatype, [&]<class T>(T) {
        const auto load = [](const std::byte* from) {
            T value;
            std::memcpy(&value, from, sizeof value);
            return value;
        };
        for (std::size_t at = 0; at < target.size(); at += sizeof(T)) {
            const T compare = compares() ? load(operands + target.size() + at) : T{};
            if (const auto value = combine(op, load(&target[at]), load(operands + at), compare)) {
                std::memcpy(&target[at], &*value, sizeof(T));
            }
        }
    });
}

}  // namespace uct_ud::fabric
