// Counters and poll sets.
#include "node.h"

// libfabric 2 deprecates poll sets, which programs for version 1 still use.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace fabric_test {
namespace {

std::vector<std::uint64_t> counts(const Node& node) {
    std::vector<std::uint64_t> values;
    for (fid_cntr* counter : node.counters) values.push_back(fi_cntr_read(counter));
    return values;
}

TEST(Counters, CountEachKindOfOperationWhetherOrNotItHasAnEntry) {
    const Node::Options options{
        .bind_flags = FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION,
        .counted = {FI_SEND, FI_RECV, FI_READ, FI_WRITE, FI_REMOTE_READ, FI_REMOTE_WRITE}};
    Node a{options}, b{options};
    const Window window{b, Bytes(kLarge), 1};
    const fi_addr_t to_b = a.insert(b);
    Bytes bytes(kLarge), received(8);
    b.receive(received, 1);
    check(b.receive_with(FI_PEEK, 2, &b));
    for (const std::uint64_t tag : {1U, 2U}) check(fi_tinject(a.ep, bytes.data(), 8, to_b, tag));
    check(fi_inject_write(a.ep, bytes.data(), 8, to_b, 0, 1));
    check(fi_writedata(a.ep, bytes.data(), 8, nullptr, 5, to_b, 0, 1, &a));
    check(fi_inject_atomic(a.ep, bytes.data(), 1, to_b, 0, 1, FI_INT8, FI_SUM));
    for (const std::size_t size : {kSmall, kSmall, kSmall, kLarge}) {
        check(fi_read(a.ep, bytes.data(), size, nullptr, to_b, 0, 1, &a));
    }
    check(fi_cntr_wait(a.counters[2], 4, 30'000));
    check(fi_cntr_wait(b.counters[4], 4, 30'000));  // A long read counts once it is acknowledged.
    EXPECT_EQ(counts(a), (std::vector<std::uint64_t>{2, 0, 4, 3, 0, 0}));
    EXPECT_EQ(counts(b), (std::vector<std::uint64_t>{0, 1, 0, 0, 4, 3}));
    EXPECT_EQ(fi_cntr_readerr(b.counters[1]), 0U) << "a peek is no transfer";
    a.poll();
    EXPECT_TRUE(a.events.empty());
}

TEST(Counters, TakeAFetchingAtomicForARemoteRead) {
    Node a, b{{.counted = {FI_REMOTE_READ, FI_REMOTE_WRITE, 0}}};
    const Window window{b, Bytes(8), 1};
    check(fi_mr_bind(window.mr, &b.counters[2]->fid, FI_REMOTE_WRITE));
    const fi_addr_t to_b = a.insert(b);
    std::uint64_t one = 1, old = 0;
    for (const fi_op op : {FI_SUM, FI_ATOMIC_READ}) {
        check(
            fi_fetch_atomic(a.ep, &one, 1, nullptr, &old, nullptr, to_b, 0, 1, FI_UINT64, op, &a));
    }
    check(fi_compare_atomic(a.ep, &one, 1, nullptr, &one, nullptr, &old, nullptr, to_b, 0, 1,
                            FI_UINT64, FI_CSWAP, &a));
    Network{&a, &b}.run_until([&] { return a.events.size() == 3; });
    EXPECT_EQ(counts(b), (std::vector<std::uint64_t>{3, 0, 2}));
}

TEST(Counters, HaveTheirLimitsWhereLibfabricHasFieldsForThem) {
    if (fi_version() < FI_VERSION(2, 5)) GTEST_SKIP() << "needs libfabric 2.5 at run time";
    const std::string text = fi_tostr(get_info(make_hints())->domain_attr, FI_TYPE_DOMAIN_ATTR);
    for (const std::string field : {"max_cntr_value: ", "max_err_cntr_value: "}) {
        EXPECT_NE(text.find(field + std::to_string(UINT64_MAX)), std::string::npos) << text;
    }
}

TEST(Counters, AWaitEndsAtItsThresholdItsTimeoutOrAnError) {
    const WithoutThreads polled;
    Node a{{.counted = {FI_WRITE}}};
    fid_cntr* counter = a.counters[0];
    check(fi_cntr_set(counter, 5));
    check(fi_cntr_add(counter, 2));
    check(fi_cntr_seterr(counter, 3));
    check(fi_cntr_adderr(counter, 1));
    EXPECT_EQ(fi_cntr_wait(counter, 7, -1), 0);
    EXPECT_EQ(fi_cntr_wait(counter, 8, 0), -FI_ETIMEDOUT);
    check(fi_inject_write(a.ep, &a, 1, a.insert(a), 0, 99));
    EXPECT_EQ(fi_cntr_wait(counter, 8, 30'000), -FI_EAVAIL);
    EXPECT_EQ(fi_cntr_read(counter), 7U);
    EXPECT_EQ(fi_cntr_readerr(counter), 5U);
    EXPECT_EQ(fi_close(&counter->fid), -FI_EBUSY);
}

TEST(Counters, OfARegionCountOnlyTheWritesToIt) {
    Node a{{.counted = {0}}};
    const Window counted{a, Bytes(8), 1}, other{a, Bytes(8), 2};
    check(fi_mr_bind(counted.mr, &a.counters[0]->fid, FI_REMOTE_WRITE));
    const fi_addr_t self = a.insert(a);
    for (const std::uint64_t key : {1U, 2U, 1U}) {
        check(fi_write(a.ep, &self, 8, nullptr, self, 0, key, &a));
        EXPECT_EQ(Network{&a}.next(a).err, 0);
    }
    EXPECT_EQ(fi_cntr_read(a.counters[0]), 2U);
    EXPECT_EQ(fi_close(&a.counters[0]->fid), -FI_EBUSY);
}

TEST(PollSet, DrivesItsMembersAndNamesThoseWithNews) {
    const WithoutThreads polled;
    Node a{{.counted = {FI_RECV}}}, stranger;
    fi_poll_attr attr{};
    fid_poll* set = nullptr;
    std::array<void*, 3> contexts{};
    a.cq->fid.context = &a.cq;
    a.counters[0]->fid.context = &a.counters;
    check(fi_poll_open(a.domain, &attr, &set));
    check(fi_poll_add(set, &a.cq->fid, 0));
    check(fi_poll_add(set, &a.counters[0]->fid, 0));
    EXPECT_EQ(fi_poll_add(set, &stranger.cq->fid, 0), -FI_EDOMAIN);
    EXPECT_EQ(fi_poll(set, contexts.data(), 3), 0);

    Bytes received;
    a.receive(received, 1);
    check(fi_tinject(a.ep, nullptr, 0, a.insert(a), 1));
    Network{}.run_until([&] { return fi_poll(set, contexts.data(), 3) == 2; });
    EXPECT_EQ(contexts, (std::array<void*, 3>{&a.cq, &a.counters}));
    EXPECT_EQ(fi_cntr_read(a.counters[0]), 1U);
    EXPECT_EQ(fi_poll(set, contexts.data(), 3), 1);
    check(fi_poll_del(set, &a.cq->fid, 0));
    EXPECT_EQ(fi_poll(set, contexts.data(), 3), 0);

    a.close_endpoint();
    EXPECT_EQ(fi_close(&a.counters[0]->fid), -FI_EBUSY);
    check(fi_close(&set->fid));
}

}  // namespace
}  // namespace fabric_test
