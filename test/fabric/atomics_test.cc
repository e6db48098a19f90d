// Atomic operations on a peer's memory.
#include <complex>
#include <cstring>

#include "node.h"

namespace fabric_test {
namespace {

class Atomics : public Pair {
  protected:
    /// Applies `op` at an odd address, and returns the new value after checking the old one.
    template <class T>
    T apply(fi_datatype datatype, fi_op op, T initial, T operand, T compare = {}) {
        std::memcpy(&window.bytes[1], &initial, sizeof initial);
        T old{};
        check(op >= FI_CSWAP ? fi_compare_atomic(a.ep, &operand, 1, nullptr, &compare, nullptr,
                                                 &old, nullptr, to_b, 1, 1, datatype, op, &a)
                             : fi_fetch_atomic(a.ep, &operand, 1, nullptr, &old, nullptr, to_b, 1,
                                               1, datatype, op, &a));
        const Event event = net.next(a);
        EXPECT_EQ(event.err, 0);
        EXPECT_EQ(event.flags, FI_ATOMIC | FI_READ);
        EXPECT_TRUE(old == initial) << "operation " << op;
        T result;
        std::memcpy(&result, &window.bytes[1], sizeof result);
        return result;
    }

    Window window{b, Bytes(8192), 1};
};

TEST_F(Atomics, EachOperationGivesTheManualsResult) {
    struct Case {
        fi_op op;
        std::int32_t operand, compare, result;
    };
    // The target holds 12.
    for (const auto& [op, operand, compare, result] : std::initializer_list<Case>{
             {FI_MIN, -5, 0, -5},        {FI_MIN, 20, 0, 12},      {FI_MAX, -5, 0, 12},
             {FI_MAX, 20, 0, 20},        {FI_SUM, -5, 0, 7},       {FI_PROD, -5, 0, -60},
             {FI_LOR, 0, 0, 1},          {FI_LAND, 0, 0, 0},       {FI_LAND, 3, 0, 1},
             {FI_LXOR, 3, 0, 0},         {FI_LXOR, 0, 0, 1},       {FI_BOR, 6, 0, 14},
             {FI_BAND, 6, 0, 4},         {FI_BXOR, 6, 0, 10},      {FI_ATOMIC_READ, 6, 0, 12},
             {FI_ATOMIC_WRITE, 6, 0, 6}, {FI_CSWAP, 6, 12, 6},     {FI_CSWAP, 6, 11, 12},
             {FI_CSWAP_NE, 6, 12, 12},   {FI_CSWAP_NE, 6, 11, 6},  {FI_CSWAP_LE, 6, 12, 6},
             {FI_CSWAP_LE, 6, 13, 12},   {FI_CSWAP_LT, 6, 12, 12}, {FI_CSWAP_LT, 6, 11, 6},
             {FI_CSWAP_GE, 6, 12, 6},    {FI_CSWAP_GE, 6, 11, 12}, {FI_CSWAP_GT, 6, 12, 12},
             {FI_CSWAP_GT, 6, 13, 6},    {FI_MSWAP, 3, 6, 10}}) {
        EXPECT_EQ(apply(FI_INT32, op, 12, operand, compare), result) << "operation " << op;
    }
}

TEST_F(Atomics, EachDatatypeHasItsOwnWidthAndSign) {
    const auto expect_integer = [&]<class T>(fi_datatype datatype, T minus_one) {
        EXPECT_TRUE(apply<T>(datatype, FI_SUM, minus_one, 2) == 1) << datatype;
        EXPECT_TRUE(apply<T>(datatype, FI_MAX, minus_one, 2) == std::max<T>(minus_one, 2));
    };
    expect_integer(FI_INT8, std::int8_t{-1});
    expect_integer(FI_UINT8, std::uint8_t{UINT8_MAX});
    expect_integer(FI_INT16, std::int16_t{-1});
    expect_integer(FI_UINT16, std::uint16_t{UINT16_MAX});
    expect_integer(FI_UINT32, UINT32_MAX);
    expect_integer(FI_INT64, std::int64_t{-1});
    expect_integer(FI_UINT64, UINT64_MAX);
    expect_integer(FI_INT128, ~__int128_t{});
    expect_integer(FI_UINT128, ~__uint128_t{});
    EXPECT_EQ(apply(FI_INT32, FI_SUM, INT32_MAX, 1), INT32_MIN);
    const auto expect_real = [&]<class T>(fi_datatype real, fi_datatype complex, T half) {
        EXPECT_EQ(apply<T>(real, FI_PROD, half, 3), 3 * half);
        EXPECT_EQ(apply<std::complex<T>>(complex, FI_PROD, {0, half}, {0, 2}), std::complex<T>{-1});
    };
    expect_real(FI_FLOAT, FI_FLOAT_COMPLEX, 0.5F);
    expect_real(FI_DOUBLE, FI_DOUBLE_COMPLEX, 0.5);
    expect_real(FI_LONG_DOUBLE, FI_LONG_DOUBLE_COMPLEX, 0.5L);
}

TEST_F(Atomics, EveryCallWorksOnTheLongestArray) {
    constexpr std::size_t kCount = 2048;
    using Array = std::vector<std::uint16_t>;
    Array ones(kCount, 1), compare(kCount), result(kCount);
    const auto split = [](Array& array, std::size_t at) {
        return std::array<fi_ioc, 2>{{{&array[0], at}, {&array[at], kCount - at}}};
    };
    const auto operands = split(ones, 5);
    const auto compared = split(compare, 700);
    auto results = split(result, 2000);
    const fi_rma_ioc remote{0, kCount, 1};
    fi_msg_atomic message{operands.data(), nullptr, 2, to_b, &remote, 1, FI_UINT16, FI_SUM, &a, 9};
    const auto expect = [&](ssize_t outcome, std::uint16_t fetched) {
        check(outcome);
        EXPECT_EQ(net.next(a).err, 0);
        EXPECT_TRUE(result == Array(kCount, fetched)) << fetched;
    };
    expect(fi_atomic(a.ep, ones.data(), kCount, nullptr, to_b, 0, 1, FI_UINT16, FI_SUM, &a), 0);
    expect(fi_atomicv(a.ep, operands.data(), nullptr, 2, to_b, 0, 1, FI_UINT16, FI_SUM, &a), 0);
    expect(fi_atomicmsg(a.ep, &message, FI_REMOTE_CQ_DATA), 0);
    EXPECT_EQ(net.next(b).data, 9U);
    expect(fi_fetch_atomicv(a.ep, operands.data(), nullptr, 2, results.data(), nullptr, 2, to_b, 0,
                            1, FI_UINT16, FI_SUM, &a),
           3);
    expect(fi_fetch_atomicmsg(a.ep, &message, results.data(), nullptr, 2, 0), 4);
    std::ranges::fill(compare, 5);
    expect(fi_compare_atomicv(a.ep, operands.data(), nullptr, 2, compared.data(), nullptr, 2,
                              results.data(), nullptr, 2, to_b, 0, 1, FI_UINT16, FI_CSWAP, &a),
           5);
    message.op = FI_CSWAP;
    expect(fi_compare_atomicmsg(a.ep, &message, compared.data(), nullptr, 2, results.data(),
                                nullptr, 2, 0),
           1);
}

TEST_F(Atomics, FromSeveralPeersAreEachAppliedOnce) {
    constexpr std::uint64_t kEach = 3000, kOne = 1;
    Node c;
    const fi_addr_t c_to_b = c.insert(b);
    for (std::uint64_t i = 0; i < kEach; ++i) {
        for (const auto& sender : {std::pair{a.ep, to_b}, {c.ep, c_to_b}}) {
            net.run_until([&] {
                return fi_inject_atomic(sender.first, &kOne, 1, sender.second, 0, 1, FI_UINT64,
                                        FI_SUM) == 0;
            });
        }
    }
    net.exchange(a, b);
    Network{&b, &c}.exchange(c, b);
    std::uint64_t sum = 0;
    std::memcpy(&sum, window.bytes.data(), sizeof sum);
    EXPECT_EQ(sum, 2 * kEach);
}

TEST_F(Atomics, NeedTheRightToDoAllThatTheyDo) {
    const Window readable{b, Bytes(8), 2, FI_REMOTE_READ},
        writable{b, Bytes(8), 3, FI_REMOTE_WRITE};
    std::uint64_t value = 1, old = 0;
    const auto fetch = [&](std::uint64_t key, fi_op op, std::uint64_t address = 0) {
        check(fi_fetch_atomic(a.ep, &value, 1, nullptr, &old, nullptr, to_b, address, key,
                              FI_UINT64, op, &a));
        return net.next(a).err;
    };
    EXPECT_EQ(fetch(2, FI_ATOMIC_READ), 0);
    EXPECT_EQ(fetch(2, FI_ATOMIC_READ, 1), FI_EFAULT);
    EXPECT_EQ(fetch(2, FI_SUM), FI_EACCES);
    EXPECT_EQ(fetch(3, FI_SUM), FI_EACCES);
    EXPECT_EQ(readable.bytes, Bytes(8));
    EXPECT_EQ(writable.bytes, Bytes(8));
}

TEST_F(Atomics, MayHaveNoElementsInTheMostPieces) {
    std::uint64_t unused = 0;
    std::array<fi_ioc, 4> none;
    none.fill({&unused, 0});
    check(fi_compare_atomicv(a.ep, none.data(), nullptr, none.size(), none.data(), nullptr,
                             none.size(), none.data(), nullptr, none.size(), to_b, 0, 1, FI_UINT64,
                             FI_CSWAP, &a));
    EXPECT_EQ(net.next(a).err, 0);
}

TEST_F(Atomics, TheQueriesAgreeWithTheCalls) {
    std::size_t count = 0;
    fi_atomic_attr attr{};
    EXPECT_EQ(fi_atomicvalid(a.ep, FI_DOUBLE, FI_BOR, &count), -FI_EOPNOTSUPP);
    EXPECT_EQ(fi_atomicvalid(a.ep, FI_INT8, FI_ATOMIC_READ, &count), -FI_EOPNOTSUPP);
    EXPECT_EQ(fi_fetch_atomicvalid(a.ep, FI_FLOAT_COMPLEX, FI_MIN, &count), -FI_EOPNOTSUPP);
    EXPECT_EQ(fi_compare_atomicvalid(a.ep, FI_INT8, FI_SUM, &count), -FI_EOPNOTSUPP);
    EXPECT_EQ(fi_query_atomic(a.domain, FI_INT8, FI_CSWAP, &attr, FI_FETCH_ATOMIC), -FI_EOPNOTSUPP);
    EXPECT_EQ(fi_atomic(a.ep, &a, 1, nullptr, to_b, 0, 1, FI_DOUBLE, FI_BOR, &a), -FI_EOPNOTSUPP);
    check(fi_atomicvalid(a.ep, FI_DOUBLE, FI_SUM, &count));
    check(fi_query_atomic(a.domain, FI_DOUBLE, FI_CSWAP, &attr, FI_COMPARE_ATOMIC));
    EXPECT_EQ(attr.count, count);
    EXPECT_EQ(attr.size, sizeof(double));
    for (const std::size_t too_many : {count + 1, SIZE_MAX / 4 + 2}) {
        EXPECT_EQ(fi_atomic(a.ep, &a, too_many, nullptr, to_b, 0, 1, FI_DOUBLE, FI_SUM, &a),
                  -FI_EMSGSIZE);
    }
}

}  // namespace
}  // namespace fabric_test
