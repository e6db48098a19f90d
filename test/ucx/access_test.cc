// Gets, puts, keys and fences.
#include <atomic>

#include "uct_node.h"

// UCX exports this, and installs no header for it.
extern "C" ucs_status_t uct_ep_invalidate(uct_ep_h, const void* params);

namespace uct_ud::test {
namespace {

using Failures = std::vector<std::pair<uct_ep_h, ucs_status_t>>;

enum Kind { kGet, kPut };

// Each test runs for both kinds. `a` starts the accesses, between its `near` and the `far` of `b`.
class UctAccess : public UctTest, public testing::WithParamInterface<Kind> {
  protected:
    static constexpr std::size_t kSize = 300'000;

    UctAccess() { profile_a.late_polls = profile_b.late_polls = 2; }
    // The interfaces close before the memory goes.
    void TearDown() override { a.reset(), b.reset(); }

    void connect() {
        start();
        source() = data;
        local = a->register_memory(near);
        remote = b->register_memory(far);
        key = b->key_of(remote);
        ep = a->connect(*b);
        flush(ep);
    }

    static bool is_put() { return GetParam() == kPut; }
    std::string& source() { return is_put() ? near : far; }
    std::string& target() { return is_put() ? far : near; }

    // The same offset on both sides, but for `shift`.
    ucs_status_t access(Done* done, std::size_t offset = 0, std::size_t size = kSize,
                        std::int64_t shift = 0) {
        const uct_iov_t piece{&near[offset], size, local.memh, 0, 1};
        const std::uint64_t address =
            reinterpret_cast<std::uintptr_t>(&far[offset]) + static_cast<std::uint64_t>(shift);
        return (is_put() ? uct_ep_put_zcopy : uct_ep_get_zcopy)(ep, &piece, 1, address, key, done);
    }

    // Until the first byte has arrived and the last has not. Needs the background thread off.
    void start_and_interrupt(Done& done) {
        ASSERT_EQ(access(&done), UCS_INPROGRESS);
        run_until([&] { return target()[0] == data[0]; });
        ASSERT_EQ(target().back(), blank.back());
    }

    void expect_refusal(Done& done) {
        run_until([&] { return !a->failures.empty(); });
        EXPECT_EQ(done.calls, 1);
        EXPECT_EQ(done.status, UCS_ERR_IO_ERROR);
        EXPECT_EQ(std::exchange(a->failures, {}), (Failures{{ep, UCS_ERR_IO_ERROR}}));
        const std::string log = Log::take();
        EXPECT_NE(log.find(" pid " + std::to_string(getpid()) + " ("), std::string::npos) << log;
        EXPECT_NE(log.find(": it refused a get or a put"), std::string::npos) << log;
        EXPECT_TRUE(target() == blank);
    }

    static void run_alone(UctNode& node, const std::function<bool()>& done) {
        wait_until(done, [&] { node.progress(); });
    }

    const std::string data = pattern(kSize, 1);
    const std::string blank = std::string(kSize, '.');
    std::string near = blank, far = blank;
    uct_iov_t local{}, remote{};
    uct_rkey_t key = 0;
    uct_ep_h ep = nullptr;
};

INSTANTIATE_TEST_SUITE_P(, UctAccess, testing::Values(kGet, kPut),
                         [](const auto& test) { return test.param == kPut ? "Put" : "Get"; });

TEST_P(UctAccess, EverySizeMovesDespiteLossAndAFlushCoversIt) {
    connect();
    for (shmverbs::Adapter* adapter : {adapter_a, adapter_b}) {
        adapter->on_send([count = 0](const shmverbs::Datagram&) mutable {
            return ++count % 13 == 0 ? shmverbs::Fate::kDrop : shmverbs::Fate::kDeliver;
        });
    }
    EXPECT_EQ(access(nullptr, 0, 0), UCS_OK);
    std::size_t offset = 0;
    for (std::size_t size = 1; offset + size < kSize; offset += std::exchange(size, 3 * size)) {
        run_until([&] { return access(nullptr, offset, size) == UCS_INPROGRESS; });
    }
    Done flushed;
    ASSERT_EQ(uct_ep_flush(ep, 0, &flushed), UCS_INPROGRESS);
    run_until([&] { return flushed.calls == 1; });
    EXPECT_EQ(flushed.status, UCS_OK);
    EXPECT_TRUE(target() == data.substr(0, offset) + blank.substr(offset));
}

TEST_P(UctAccess, ItNeedsAKeyWithTheRightAndTheBounds) {
    connect();
    const auto refused = [&](std::size_t size, std::int64_t shift) {
        ep = a->connect(*b);
        Done done;
        ASSERT_EQ(access(&done, 0, size, shift), UCS_INPROGRESS);
        expect_refusal(done);
    };
    refused(kSize, 1);
    refused(1, -1);
    refused(1, kSize);
    refused(2, -static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(far.data())) - 1);
    b->deregister_memory(remote);
    refused(kSize, 0);
    key = b->key_of(b->register_memory(
        far, is_put() ? UCT_MD_MEM_ACCESS_REMOTE_GET : UCT_MD_MEM_ACCESS_REMOTE_PUT));
    refused(kSize, 0);
    key = a->key_of(a->register_memory(far));
    refused(kSize, 0);
}

TEST_P(UctAccess, AnEmptyPieceMayLieAnywhere) {
    connect();
    const std::array pieces{uct_iov_t{nullptr, 0, local.memh, 0, 1}, local};
    const auto address = reinterpret_cast<std::uintptr_t>(far.data());
    Done done;
    if (!is_put()) {
        EXPECT_EQ(uct_ep_get_zcopy(ep, pieces.data(), 1, address, key, &done), UCS_OK);
        return;
    }
    ASSERT_EQ(uct_ep_put_zcopy(ep, pieces.data(), 2, address, key, &done), UCS_INPROGRESS);
    run_until([&] { return done.calls == 1; });
    EXPECT_TRUE(far == data);
}

TEST_P(UctAccess, AFlushReportsARefusal) {
    connect();
    ++key;
    Done flushed;
    ASSERT_EQ(access(nullptr), UCS_INPROGRESS);
    ASSERT_EQ(uct_ep_flush(ep, 0, &flushed), UCS_INPROGRESS);
    expect_refusal(flushed);
}

TEST_P(UctAccess, DeregistrationStopsItAndItFails) {
    const Variable no_thread{"UCTUD_BACKGROUND_PROGRESS", "off"};
    const Variable window{"UCTUD_MAX_WINDOW", "32"};
    connect();
    Done done;
    ASSERT_EQ(access(&done, 0, 100'000), UCS_INPROGRESS);
    run_until([&] { return target()[0] == data[0]; });
    ASSERT_EQ(target()[99'999], '.');
    // All that is left of a put is sent, and only a reset can tell its sender.
    for (int i = 0; i < 100 && is_put(); ++i) a->progress();
    std::thread{[&] { b->deregister_memory(remote); }}.join();
    std::ranges::fill(far, '!');
    run_until([&] { return done.calls == 1; });
    EXPECT_NE(done.status, UCS_OK);
    run_until([&] { return !a->failures.empty(); });
    EXPECT_EQ(far, std::string(kSize, '!'));
    EXPECT_EQ(near.find("!!"), std::string::npos);
    EXPECT_EQ(a->failures.size(), 1U);
    EXPECT_EQ(Log::take().find("refused a get or a put") != std::string::npos, !is_put());
}

TEST_P(UctAccess, MemoryMayBeReusedAfterAResetAndADeregistration) {
    const Variable no_thread{"UCTUD_BACKGROUND_PROGRESS", "off"};
    const Variable window{"UCTUD_MAX_WINDOW", "8"};
    profile_b.late_polls = 20;
    connect();
    uct_ep_h back = b->connect(*a);
    Done done;
    start_and_interrupt(done);
    for (int i = 0; i < 10; ++i) a->progress();
    b->progress();
    require(uct_ep_invalidate(back, nullptr));
    b->deregister_memory(remote);
    std::ranges::fill(far, '!');
    run_until([&] { return !a->failures.empty(); });
    EXPECT_NE(done.status, UCS_OK);
    EXPECT_EQ(far, std::string(kSize, '!'));
    EXPECT_EQ(near.find("!!"), std::string::npos);
}

TEST_P(UctAccess, DeregistrationGivesUpOnAnInterfaceThatWaitsForIt) {
    const Variable no_thread{"UCTUD_BACKGROUND_PROGRESS", "off"};
    const Variable window{"UCTUD_MAX_WINDOW", "8"};
    connect();
    b->set_handler(1, [&](char*, std::size_t, unsigned) {
        std::thread{[&] { b->deregister_memory(remote); }}.join();
        return UCS_OK;
    });
    Done done;
    start_and_interrupt(done);
    send(ep, "deregister", 1);
    run_until([&] { return done.calls == 1; });
    EXPECT_TRUE(Log::has("which goes on"));
    EXPECT_TRUE(target() == data);
}

TEST_P(UctAccess, ItWaitsForAnEarlierMessageThatTheBackgroundHasDeferred) {
    const Variable ignored{"UCTUD_MAX_OFFERS", "1"};
    connect();
    b->set_handler(1, [&](char*, std::size_t, unsigned) {
        EXPECT_TRUE(target() == blank);
        return b->received.emplace_back(), UCS_OK;
    });
    send(ep, "first", 1);
    run_alone(*a, [&] { return uct_ep_flush(ep, 0, nullptr) == UCS_OK; });
    Done done{2};
    ASSERT_EQ(access(&done, 0, kSize / 2), UCS_INPROGRESS);
    ASSERT_EQ(access(&done, kSize / 2, kSize / 2), UCS_INPROGRESS);
    // Once this has run, the background thread has seen the accesses.
    std::atomic<bool> seen = false;
    const auto note = [](void* flag, void*, std::size_t, unsigned) {
        return *static_cast<std::atomic<bool>*>(flag) = true, UCS_OK;
    };
    require(uct_iface_set_am_handler(b->iface, 2, note, &seen, UCT_CB_FLAG_ASYNC));
    ASSERT_TRUE(b->reaches(*a)) << "its lock publishes the handler";
    require(try_send(ep, "later", 2));
    run_alone(*a, [&] { return seen.load(); });
    for (int i = 0; i < 1000; ++i) a->progress();
    EXPECT_EQ(done.count, 2);
    run_until([&] { return done.calls == 1; });
    EXPECT_EQ(b->received.size(), 1U);
    EXPECT_TRUE(target() == data);
}

TEST_P(UctAccess, ManyAreServedWhileTheTargetIsAwayThoughALaterMessageWaits) {
    const Variable window{"UCTUD_MAX_WINDOW", "4"};
    connect();
    constexpr int kCount = 30;
    Done done{kCount};
    for (std::size_t i = 0; i < kCount; ++i) {
        run_alone(*a, [&] { return access(&done, i * 10'000, 10'000) == UCS_INPROGRESS; });
    }
    run_alone(*a, [&] { return try_send(ep, "later") == UCS_OK; });
    run_alone(*a, [&] { return done.calls == 1; });
    EXPECT_EQ(done.status, UCS_OK);
    b->progress();  // TSan sees its lock, and not the order that the device gives
    EXPECT_TRUE(target() == data);
}

TEST_P(UctAccess, AFenceHoldsAllSendsUntilItHasCompleted) {
    connect();
    for (const bool whole_interface : {false, true}) {
        Done done;
        ASSERT_EQ(access(&done), UCS_INPROGRESS);
        ASSERT_EQ(try_send(ep, "before"), UCS_OK);
        require(whole_interface ? uct_iface_fence(a->iface, 0) : uct_ep_fence(ep, 0));
        EXPECT_EQ(try_send(ep, "early"), UCS_ERR_NO_RESOURCE);
        EXPECT_EQ(access(nullptr), UCS_ERR_NO_RESOURCE);
        Request request{[&] {
            EXPECT_EQ(done.calls, 1);
            return try_send(ep, "after");
        }};
        ASSERT_EQ(uct_ep_pending_add(ep, &request, 0), UCS_OK);
        run_until([&] { return b->received.size() == 2; });
        EXPECT_EQ(std::exchange(b->received, {}), (std::vector<std::string>{"before", "after"}));
    }
}

TEST_P(UctAccess, AFlushThatWaitsForItHoldsNoLaterCompletionBack) {
    const Variable no_thread{"UCTUD_BACKGROUND_PROGRESS", "off"};
    const Variable window{"UCTUD_MAX_WINDOW", "8"};
    connect();
    uct_ep_h back = b->connect(*a);
    require(uct_ep_fence(back, 0));
    Done done;
    start_and_interrupt(done);
    uct_ep_h sender = is_put() ? ep : back;
    uct_iov_t piece = is_put() ? local : remote;
    piece.length = 100;
    Done flushed;
    Done sent;
    ASSERT_EQ(uct_ep_flush(sender, 0, &flushed), UCS_INPROGRESS);
    run_until([&] { return uct_ep_am_zcopy(sender, 0, {}, 0, &piece, 1, 0, &sent) >= UCS_OK; });
    run_until([&] { return sent.calls == 1; });
    EXPECT_EQ(flushed.calls, 0);
    run_until([&] { return flushed.calls == 1 && done.calls == 1; });
}

TEST_P(UctAccess, DestroyEndsItAndSparesTheIdleEndpointOfTheTarget) {
    const Variable no_thread{"UCTUD_BACKGROUND_PROGRESS", "off"};
    const Variable window{"UCTUD_MAX_WINDOW", "8"};
    connect();
    uct_ep_h back = b->connect(*a);
    Done done;
    start_and_interrupt(done);
    cut_off(*adapter_b);
    for (int i = 0; i < 100; ++i) step();
    uct_ep_destroy(ep);
    cut_off(*adapter_b, false);
    EXPECT_EQ(done.calls, 1);
    EXPECT_EQ(done.status, UCS_ERR_CANCELED);
    std::ranges::fill(near, '!');
    flush(a->connect(*b));
    for (int i = 0; i < 100; ++i) step();
    EXPECT_EQ(near, std::string(kSize, '!'));
    EXPECT_EQ(far.find("!!"), std::string::npos);
    ASSERT_EQ(b->failures, Failures{});
    send(back, "still here");
    run_until([&] { return !a->received.empty(); });
}

TEST_P(UctAccess, ItsEndIsNoLossOfAMessageThatTheTargetSentMeanwhile) {
    const Variable no_thread{"UCTUD_BACKGROUND_PROGRESS", "off"};
    const Variable window{"UCTUD_MAX_WINDOW", "8"};
    connect();
    uct_ep_h back = b->connect(*a);
    Done done;
    start_and_interrupt(done);
    send(back, "meanwhile");
    run_until([&] { return !a->received.empty() && target()[kSize / 2] == data[kSize / 2]; });
    cut_off(*adapter_b);
    for (int i = 0; i < 100; ++i) step();
    uct_ep_destroy(ep);
    cut_off(*adapter_b, false);
    flush(a->connect(*b));
    for (int i = 0; i < 100; ++i) step();
    EXPECT_EQ(b->failures, Failures{});
}

TEST_P(UctAccess, CancelEndsOneThatIsNeverAnswered) {
    connect();
    cut_off(*adapter_b);
    Done done;
    Done canceled;
    ASSERT_EQ(access(&done), UCS_INPROGRESS);
    ASSERT_EQ(uct_ep_flush(ep, UCT_FLUSH_FLAG_CANCEL, &canceled), UCS_INPROGRESS);
    run_until([&] { return canceled.calls == 1; });
    EXPECT_EQ(done.calls, 1);
    EXPECT_EQ(done.status, UCS_ERR_CANCELED);
    EXPECT_EQ(canceled.status, UCS_OK);
    EXPECT_EQ(a->failures, Failures{});
}

TEST_P(UctAccess, ItFailsIfThePeerAcknowledgesItAndDies) {
    const Variable timeout{"UCTUD_PEER_TIMEOUT", "1s"};
    connect();
    // The access stays unanswered behind this, which the background thread of `b` defers.
    require(try_send(ep, "first"));
    run_alone(*a, [&] { return uct_ep_flush(ep, 0, nullptr) == UCS_OK; });
    Done done;
    ASSERT_EQ(access(&done), UCS_INPROGRESS);
    uct_iov_t piece = local;
    piece.length = 1;
    Done acknowledged;
    ASSERT_EQ(uct_ep_am_zcopy(ep, 0, {}, 0, &piece, 1, 0, &acknowledged), UCS_INPROGRESS);
    run_alone(*a, [&] { return acknowledged.calls == 1; });
    cut_off(*adapter_b);
    run_alone(*a, [&] { return !a->failures.empty(); });
    EXPECT_EQ(a->failures, (Failures{{ep, UCS_ERR_ENDPOINT_TIMEOUT}}));
    EXPECT_EQ(done.status, UCS_ERR_ENDPOINT_TIMEOUT);
    EXPECT_TRUE(Log::has("UCTUD_PEER_TIMEOUT"));
}

}  // namespace
}  // namespace uct_ud::test
