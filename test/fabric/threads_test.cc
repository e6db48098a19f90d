// Many threads at once. These mean most under ThreadSanitizer.
#include <atomic>
#include <fstream>
#include <latch>
#include <thread>

#include "node.h"

namespace fabric_test {
namespace {

constexpr std::size_t kThreads = 16;

void at_once(std::size_t count, const std::function<void(std::size_t)>& work) {
    std::latch start{static_cast<std::ptrdiff_t>(count)};
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (std::size_t i = 0; i < count; ++i) {
        threads.emplace_back([&, i] {
            start.arrive_and_wait();
            EXPECT_NO_THROW(work(i));
        });
    }
}

bool is_read_only(const void* pointer) {
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    std::ifstream maps{"/proc/self/maps"};
    std::uintptr_t start = 0, end = 0;
    char dash = 0;
    std::string access, rest;
    while (maps >> std::hex >> start >> dash >> end >> access && std::getline(maps, rest)) {
        if (address >= start && address < end) return access[1] == '-';
    }
    return false;
}

TEST(Threads, DiscoverOpenAndCloseAtOnce) {
    const Setting any_device{"UCTUD_DEVICE", nullptr};  // Listed, but never opened.
    at_once(kThreads, [](std::size_t) {
        for (int round = 0; round < 5; ++round) {
            const Info info = get_info(make_hints());
            ASSERT_TRUE(info);
            fid_fabric* fabric = nullptr;
            fid_domain* domain = nullptr;
            check(fi_fabric(info->fabric_attr, &fabric, nullptr));
            check(fi_domain(fabric, info.get(), &domain, nullptr));
            check(fi_close(&domain->fid));
            check(fi_close(&fabric->fid));
        }
    });
}

TEST(Threads, CreateEndpointsOnOneDomainAtOnce) {
    const Setting few_tx{"UCTUD_TX_BUFFERS", "256"};
    const Setting few_rx{"UCTUD_RX_SPARE_BUFFERS", "256"};
    Node node;
    at_once(kThreads, [&](std::size_t self) {
        fid_ep* ep = nullptr;
        check(fi_endpoint(node.domain, node.info.get(), &ep, nullptr));
        check(fi_ep_bind(ep, &node.av->fid, 0));
        check(fi_ep_bind(ep, &node.cq->fid, FI_TRANSMIT | FI_RECV));
        check(fi_enable(ep));
        check(fi_tinject(ep, nullptr, 0, node.insert(node), self));
        EXPECT_EQ(fi_cq_read(node.cq, nullptr, 0), -FI_EAGAIN);
        check(fi_close(&ep->fid));
    });
}

TEST(Threads, CannotWriteAnOperationsTable) {
    const Node node;
    for (const void* table : std::initializer_list<const void*>{
             node.fabric->fid.ops, node.fabric->ops, node.domain->fid.ops, node.domain->ops,
             node.domain->mr, node.av->fid.ops, node.av->ops, node.cq->fid.ops, node.cq->ops,
             node.ep->fid.ops, node.ep->ops, node.ep->cm, node.ep->msg, node.ep->tagged,
             node.ep->rma, node.ep->atomic, node.ep->collective}) {
        EXPECT_TRUE(is_read_only(table));
    }
    EXPECT_FALSE(is_read_only(node.ep));
}

TEST(Threads, ShareOneEndpointAndItsQueue) {
    Node a, b;
    const fi_addr_t to_b = a.insert(b);
    // Whichever thread reads a completion raises the flag that is its context.
    const auto drain = [](Node& node) {
        fi_cq_tagged_entry entry{};
        while (fi_cq_read(node.cq, &entry, 1) == 1) {
            *static_cast<std::atomic<bool>*>(entry.op_context) = true;
        }
    };
    at_once(4, [&](std::size_t self) {
        for (std::size_t round = 0; round < 15; ++round) {
            const std::size_t size = kSizes[round % 3];
            Bytes sent = pattern(size, self + round), received(size);
            std::atomic<bool> has_left{false}, has_arrived{false};
            check(fi_tsend(a.ep, sent.data(), size, nullptr, to_b, self, &has_left));
            check(fi_trecv(b.ep, received.data(), size, nullptr, FI_ADDR_UNSPEC, self, 0,
                           &has_arrived));
            Network{}.run_until([&] {
                drain(a);
                drain(b);
                return has_left && has_arrived;
            });
            EXPECT_TRUE(received == sent);
        }
    });
}

TEST(Threads, TakeTheLockFromItsOwnerWithoutLosingAnUpdate) {
    constexpr std::uint64_t kVisits = 200;
    const Node node{{.counted = {FI_SEND}}};
    std::atomic<bool> done{false};
    std::uint64_t own_adds = 0;
    at_once(2, [&](std::size_t self) {
        for (; self == 0 && !done; ++own_adds) check(fi_cntr_add(node.counters[0], 1));
        for (std::uint64_t i = 0; self == 1 && i < kVisits; ++i) {
            // Long enough for the other thread to get its bias back.
            std::this_thread::sleep_for(std::chrono::microseconds{200});
            check(fi_cntr_add(node.counters[0], 1));
        }
        done = true;
    });
    EXPECT_EQ(fi_cntr_read(node.counters[0]), own_adds + kVisits);
}

TEST(Threads, SleepOnOneCounterAndEachWakeAtTheirOwnThreshold) {
    constexpr std::size_t kSleepers = 4;
    Node a, b{{.counted = {FI_REMOTE_WRITE}}};
    const Window window{b, Bytes(8), 1};
    const fi_addr_t to_b = a.insert(b);
    at_once(kSleepers, [&](std::size_t self) {
        check(fi_cntr_wait(b.counters[0], self, 30'000));
        check(fi_inject_write(a.ep, &self, sizeof self, to_b, 0, 1));
        check(fi_cntr_wait(b.counters[0], kSleepers, 30'000));
    });
    EXPECT_EQ(window.bytes[0], std::byte{kSleepers - 1});
}

}  // namespace
}  // namespace fabric_test
