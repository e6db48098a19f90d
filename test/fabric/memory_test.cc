// Running out of memory.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>

#include "node.h"

namespace {

/// Allocations of at least this size fail on this thread.
thread_local std::size_t failing_size = SIZE_MAX;
/// So do all that would not throw, which are the library's rather than the provider's.
thread_local bool failing_nothrow = false;
/// And all after this many more.
thread_local std::size_t allocations_left = SIZE_MAX;

void* allocate(std::size_t size) {
    if (size >= failing_size || allocations_left == 0) return nullptr;
    --allocations_left;
    return std::malloc(size);
}

}  // namespace

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
    return failing_nothrow ? nullptr : allocate(size);
}
void* operator new(std::size_t size) {
    if (void* memory = allocate(size)) return memory;
    throw std::bad_alloc{};
}
void* operator new[](std::size_t size, const std::nothrow_t& tag) noexcept {
    return operator new(size, tag);
}
void* operator new[](std::size_t size) { return operator new(size); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t size) noexcept {
    if (memory != nullptr) explicit_bzero(memory, size);  // So that a use after free shows.
    std::free(memory);
}
void operator delete[](void* memory) noexcept { std::free(memory); }
void operator delete[](void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

namespace fabric_test {
namespace {

template <class Call>
auto without_memory(Call call, std::size_t from_size = 0) {
    failing_size = from_size;
    const auto result = call();
    failing_size = SIZE_MAX;
    return result;
}

/// Only the calling thread runs out.
using NoMemory = PolledPair;

TEST_F(NoMemory, FailsACallAndLeavesTheEndpointWorking) {
    Bytes bytes(kLarge);
    fi_cq_attr attr{};
    fid_cq* cq = nullptr;
    fid_ep* ep = nullptr;
    const auto send = [&] { return fi_send(a.ep, bytes.data(), kLarge, nullptr, to_b, &a); };
    EXPECT_EQ(without_memory(send), -FI_ENOMEM);
    check(a.receive_with(0, 2, &a, nullptr, to_b));  // Connects.
    EXPECT_EQ(without_memory(send), -FI_ENOMEM);
    EXPECT_EQ(without_memory([&] { return a.receive_with(0, 1, &a); }), -FI_ENOMEM);
    EXPECT_EQ(without_memory([&] { return fi_cq_open(a.domain, &attr, &cq, &a); }), -FI_ENOMEM);
    EXPECT_EQ(without_memory([&] { return fi_endpoint(a.domain, a.info.get(), &ep, &a); }),
              -FI_ENOMEM);
    net.exchange(a, b);
    EXPECT_TRUE(a.events.empty());
}

TEST_F(NoMemory, ForAnUnexpectedMessageFailsBothSides) {
    net.exchange(a, b);
    Bytes sent = pattern(60'000), waiting;
    b.receive(waiting, 2, to_a);
    a.send(to_b, sent, 1, FI_DELIVERY_COMPLETE);
    Network{&a}.run_until([&] {
        return without_memory([&] { return fi_cq_read(b.cq, nullptr, 0); }, 60'000) == -FI_EAVAIL;
    });
    EXPECT_EQ(net.next(b).err, FI_ENOMEM);
    EXPECT_EQ(net.next(a).err, FI_ECONNRESET);
}

TEST_F(NoMemory, EvenToCancelAConnectionStillFailsEachOfItsSends) {
    constexpr std::size_t kOffers = 8;
    net.exchange(a, b);
    Bytes offered = pattern(kLarge), unexpected = pattern(kMedium);
    for (std::size_t i = 0; i < kOffers; ++i) a.send(to_b, offered, 1);
    net.exchange(a, b);
    b.send(to_a, unexpected, 1, FI_DELIVERY_COMPLETE);
    Network{&b}.run_until([&] {
        failing_nothrow = true;
        without_memory([&] { return fi_cq_read(a.cq, nullptr, 0); }, kMedium);
        failing_nothrow = false;
        return !b.events.empty();
    });
    net.run_until([&] { return a.events.size() >= kOffers; });
    EXPECT_EQ(std::ranges::count(a.events, &offered, &Event::op_context), kOffers);
    EXPECT_EQ(std::ranges::count(a.events, 0, &Event::err), 0);
    net.run_until([&] { return fi_inject(a.ep, nullptr, 0, to_b) == -FI_ENOMEM; });
}

TEST_F(NoMemory, ForACompletionOverrunsTheQueueAfterWhatItHolds) {
    constexpr int kPeeks = 100;
    without_memory([&] {
        for (int i = 0; i < kPeeks; ++i) a.receive_with(FI_PEEK, 1, &a);
        return 0;
    });
    a.poll();
    ASSERT_GT(a.events.size(), 1U);
    EXPECT_EQ(a.events.front().err, FI_ENOMSG);
    EXPECT_EQ(a.events.back().err, FI_EOVERRUN);
}

// Among so many connects the library puts off making the state that closing an endpoint needs.
TEST(NoMemoryInAConnectionStorm, LeavesNoEndpointThatCrashesWhenItFails) {
    constexpr std::size_t kDeadPeers = 150;
    const Setting timeout{"UCTUD_PEER_TIMEOUT", "50ms"};
    const Setting keepalive{"UCTUD_KEEPALIVE", "auto"};
    const WithoutThreads polled;
    Node a;
    std::vector<fi_addr_t> peers;
    while (peers.size() < kDeadPeers) peers.push_back(a.insert(Node{}));

    Bytes buffer(1);
    std::size_t refusals = 0;
    for (const fi_addr_t peer : peers) {
        for (std::size_t allowed = 0;; ++allowed, ++refusals) {
            allocations_left = allowed;
            const ssize_t result = a.receive_with(0, 1, &a, &buffer, peer);
            allocations_left = SIZE_MAX;
            if (result == 0) break;
            ASSERT_EQ(result, -FI_ENOMEM);
        }
    }
    EXPECT_GE(refusals, kDeadPeers);
    Network{&a}.run_until([&] { return a.events.size() == kDeadPeers; });
    EXPECT_EQ(std::ranges::count(a.events, 0, &Event::err), 0);
}

using SteadyState = PolledPair;

TEST_F(SteadyState, AllocatesNothingForMessagesOrAccesses) {
    Window window{b, Bytes(kLarge), 1};
    Bytes sent = pattern(kLarge), received(kLarge);
    const auto await = [&](std::size_t completions) {
        for (fi_cq_tagged_entry entry; completions > 0;) {
            for (fid_cq* cq : {a.cq, b.cq}) completions -= fi_cq_read(cq, &entry, 1) == 1;
        }
    };
    const auto round = [&] {
        for (const std::size_t size : kSizes) {
            // The first is unexpected, and is passed over.
            for (const std::uint64_t tag : {1U, 2U}) {
                check(fi_tsend(a.ep, sent.data(), size, nullptr, to_b, tag, &a));
            }
            check(fi_trecv(b.ep, received.data(), size, nullptr, to_a, 2, 0, &b));
            await(size == kLarge ? 2 : 3);
            check(fi_trecv(b.ep, received.data(), size, nullptr, to_a, 1, 0, &b));
            await(size == kLarge ? 2 : 1);
            check(fi_write(a.ep, sent.data(), size, nullptr, to_b, 0, 1, &a));
            check(fi_read(a.ep, received.data(), size, nullptr, to_b, 0, 1, &a));
            await(2);
        }
    };
    constexpr std::size_t kRounds = 20;
    for (std::size_t i = 0; i < kRounds; ++i) round();
    const std::size_t before = allocations_left;
    for (std::size_t i = 0; i < kRounds; ++i) round();
    // Of 12 operations a round. The library may still grow a cache when it resends.
    EXPECT_LT(before - allocations_left, kRounds);
}

}  // namespace
}  // namespace fabric_test
