// How endpoints connect, close and fail.
#include <sys/resource.h>

#include "uct_node.h"
#include "ucx/private_abi.h"

// UCX exports these, and installs no header for them.
extern "C" ucs_status_t uct_ep_invalidate(uct_ep_h, const void* params);
extern "C" int uct_iface_is_reachable_v2(uct_iface_h, const uct_ud::ucx::abi::PeerQuery*);
extern "C" int uct_ep_is_connected(uct_ep_h, const uct_ud::ucx::abi::ConnectedQuery*);

namespace uct_ud::test {
namespace {

using Failures = std::vector<std::pair<uct_ep_h, ucs_status_t>>;

class UctConnections : public UctTest {
  protected:
    // Both directions share one connection, in either mode.
    std::pair<uct_ep_h, uct_ep_h> connect_both(bool paired) {
        const auto both = paired ? a->pair_with(*b) : std::pair{a->connect(*b), b->connect(*a)};
        flush(both.first);
        flush(both.second);
        return both;
    }

    void expect_delivery(uct_ep_h ep, UctNode& receiver, bool forget = true) {
        if (forget) receiver.received.clear();
        send(ep, "still here");
        flush(ep);
        run_until([&] { return std::ranges::count(receiver.received, "still here") > 0; });
        EXPECT_EQ(receiver.received.back(), "still here");
    }

    void run_for(std::chrono::milliseconds time) {
        run_until([end = std::chrono::steady_clock::now() + time] {
            return std::chrono::steady_clock::now() > end;
        });
    }
};

// UCX's UD takes a crossing request for an ACK, and reuses a buffer that the adapter has yet to
// read.
TEST_F(UctConnections, ACrossedConnectWithLateDmaCorruptsNothing) {
    start();
    std::string payload = pattern(3000, 1);
    const uct_iov_t region = a->register_memory(payload);
    adapter_a->stall();
    uct_ep_h from_a = a->connect(*b);
    uct_ep_h from_b = b->connect(*a);
    Done done;
    ASSERT_EQ(uct_ep_am_zcopy(from_a, 0, nullptr, 0, &region, 1, 0, &done), UCS_INPROGRESS);
    for (std::size_t i = 0; i < 8; ++i) {
        send(from_a, pattern(2000, i));
        send(from_b, pattern(2000, i));
    }
    run_for(20ms);
    EXPECT_EQ(done.calls, 0);
    for (int sends = 0; sends < 30; ++sends) {
        if (adapter_a->stalled_sends() > 0) adapter_a->release();
        step();
    }
    adapter_a->resume();
    run_until([&] { return done.calls == 1; });
    std::ranges::fill(payload, 0);
    run_until([&] { return a->received.size() == 8 && b->received.size() == 9; });
    EXPECT_EQ(b->received[0], pattern(3000, 1));
    for (std::size_t i = 0; i < 8; ++i) {
        EXPECT_EQ(a->received[i], pattern(2000, i));
        EXPECT_EQ(b->received[i + 1], pattern(2000, i));
    }
}

TEST_F(UctConnections, AnEndpointClosesAloneAndDeliversWhatItAccepted) {
    start();
    for (const bool paired : {false, true}) {
        const auto [from_a, from_b] = connect_both(paired);
        b->received.clear();
        const std::size_t sent = fill(from_a);
        uct_ep_destroy(from_a);
        run_until([&] { return b->received.size() == sent; });
        run_for(5ms);
        expect_delivery(from_b, *a);
        uct_ep_destroy(from_b);
    }
    EXPECT_EQ(a->failures, Failures{});
    EXPECT_EQ(b->failures, Failures{});
}

TEST_F(UctConnections, AnInterfaceClosesAfterTheLastFragmentThatItAccepted) {
    const Variable window{"UCTUD_MAX_WINDOW", "4"};
    profile_a.mtu = 256;
    start();
    uct_ep_h ep = connect_both(false).first;
    std::string message = pattern(a->attributes.cap.am.max_short, 1);
    const uct_iov_t piece{.buffer = message.data(), .length = message.size(), .count = 1};
    ASSERT_EQ(uct_ep_am_short_iov(ep, 0, &piece, 1), UCS_OK);
    a.reset();
    run_until([&] { return !b->received.empty(); });
    EXPECT_TRUE(b->received == std::vector{message});
}

TEST_F(UctConnections, ClosedEndpointsGiveTheirConnectionsBack) {
    const Variable limit{"UCTUD_MAX_ENDPOINTS", "64"};
    start();
    for (int round = 0; round < 400; ++round) {
        const auto [from_a, from_b] = connect_both(round % 2 == 0);
        uct_ep_destroy(round % 3 == 0 ? from_a : from_b);
        if (round % 5 == 0) step();
        uct_ep_destroy(round % 3 == 0 ? from_b : from_a);
    }
    EXPECT_EQ(a->failures, Failures{});
    EXPECT_EQ(b->failures, Failures{});
}

TEST_F(UctConnections, CancelSparesTheEndpointOfALivePeer) {
    start();
    const auto [from_a, from_b] = connect_both(false);
    send(from_a, "unflushed");
    EXPECT_EQ(uct_ep_flush(from_a, UCT_FLUSH_FLAG_CANCEL, nullptr), UCS_OK);
    EXPECT_EQ(try_send(from_a, "late"), UCS_ERR_CANCELED);
    uct_ep_destroy(from_a);
    expect_delivery(from_b, *a);
    EXPECT_EQ(b->failures, Failures{});
}

TEST_F(UctConnections, CancelReturnsBuffersThatADeadPeerWillNeverAcknowledge) {
    start();
    uct_ep_h ep = connect_both(false).first;
    std::string payload = pattern(3000, 1);
    const uct_iov_t region = a->register_memory(payload);
    cut_off(*adapter_a);
    Done sent;
    Done canceled;
    ASSERT_EQ(uct_ep_am_zcopy(ep, 0, nullptr, 0, &region, 1, 0, &sent), UCS_INPROGRESS);
    ASSERT_EQ(uct_ep_flush(ep, UCT_FLUSH_FLAG_CANCEL, &canceled), UCS_INPROGRESS);
    run_until([&] { return canceled.calls == 1; });
    EXPECT_EQ(sent.calls, 1);
    EXPECT_EQ(sent.status, UCS_ERR_CANCELED);
    EXPECT_EQ(canceled.status, UCS_OK);
    EXPECT_EQ(uct_iface_flush(a->iface, 0, nullptr), UCS_OK);
    EXPECT_EQ(a->failures, Failures{});
}

TEST_F(UctConnections, DestroyEndsOutstandingOperationsBeforeItReturns) {
    const Variable timeout{"UCTUD_PEER_TIMEOUT", "1s"};
    start();
    uct_ep_h ep = connect_both(false).first;
    std::string payload = pattern(3000, 1);
    const uct_iov_t region = a->register_memory(payload);
    adapter_a->stall();
    auto done = std::make_unique<Done>(2);
    ASSERT_EQ(uct_ep_am_zcopy(ep, 0, nullptr, 0, &region, 1, 0, done.get()), UCS_INPROGRESS);
    ASSERT_EQ(uct_ep_flush(ep, 0, done.get()), UCS_INPROGRESS);
    uct_ep_destroy(ep);
    EXPECT_EQ(done->calls, 1);
    EXPECT_EQ(done->status, UCS_ERR_CANCELED);
    EXPECT_TRUE(Log::has("the queue pair was reset"));
    done.reset();
    std::ranges::fill(payload, 0);
    a->deregister_memory(region);
    adapter_a->resume();
    run_for(5ms);
    EXPECT_TRUE(b->received.empty());
}

TEST_F(UctConnections, ThePeerNeverGetsWhatIsWrittenAfterADestroy) {
    profile_a.late_polls = 3;
    start();
    uct_ep_h ep = connect_both(false).first;
    const std::string sent = pattern(a->attributes.cap.am.max_zcopy, 1);
    std::string payload = sent;
    const uct_iov_t region = a->register_memory(payload);
    Done done{4};
    for (int i = 0; i < 4; ++i) {
        ASSERT_EQ(uct_ep_am_zcopy(ep, 0, nullptr, 0, &region, 1, 0, &done), UCS_INPROGRESS);
    }
    uct_ep_destroy(ep);
    ASSERT_EQ(done.calls, 1);
    std::ranges::fill(payload, 0);
    expect_delivery(a->connect(*b), *b, false);
    b->received.pop_back();
    EXPECT_TRUE(b->received == std::vector(b->received.size(), sent));
}

TEST_F(UctConnections, AnIdleEndpointOutlivesAResetByItsPeer) {
    start();
    const auto [from_a, from_b] = connect_both(false);
    ASSERT_EQ(uct_ep_invalidate(from_a, nullptr), UCS_OK);
    // The answer to a later connection comes behind the reset.
    flush(a->connect(*b));
    b->progress();
    expect_delivery(from_b, *a);
    EXPECT_EQ(b->failures, Failures{});
}

TEST_F(UctConnections, AnOutageThatLosesNothingIsInvisible) {
    const Variable timeout{"UCTUD_PEER_TIMEOUT", "200ms"};
    start();
    const auto [from_a, from_b] = connect_both(false);
    run_for(50ms);
    cut_off(*adapter_a);
    cut_off(*adapter_b);
    uct_ep_h unanswered = a->connect(*b);
    flush(unanswered);
    run_for(500ms);
    cut_off(*adapter_a, false);
    cut_off(*adapter_b, false);
    expect_delivery(from_a, *b);
    expect_delivery(from_b, *a);
    expect_delivery(unanswered, *b);
    EXPECT_EQ(a->failures, Failures{});
    EXPECT_EQ(b->failures, Failures{});
}

TEST_F(UctConnections, AKeepaliveThatTheUserSetsFindsASilentPeer) {
    const Variable timeout{"UCTUD_PEER_TIMEOUT", "1s"};
    const Variable keepalive{"UCTUD_KEEPALIVE", "100ms"};
    start();
    uct_ep_h ep = a->connect(*b);
    flush(ep);
    cut_off(*adapter_b);
    run_until([&] { return !a->failures.empty(); });
    EXPECT_EQ(a->failures, (Failures{{ep, UCS_ERR_ENDPOINT_TIMEOUT}}));
    EXPECT_TRUE(Log::has("UCTUD_PEER_TIMEOUT"));
}

using UctConnectionsDeathTest = UctConnections;

TEST_F(UctConnectionsDeathTest, ALossThatNobodyHandlesEndsTheProcess) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    const Variable timeout{"UCTUD_PEER_TIMEOUT", "200ms"};
    const auto lose_a_message = [] {
        const rlimit no_core{};
        setrlimit(RLIMIT_CORE, &no_core);
        UctNode sender{"lo", {.handles_errors = false}};
        UctNode gone{"lo"};
        gone.close();
        uct_ep_h ep = sender.connect(gone);
        require(try_send(ep, "lost"));
        wait_until([&] { return !sender.failures.empty(); }, [&] { sender.progress(); });
    };
    EXPECT_DEATH(lose_a_message(),
                 "aborting, as messages were lost.*peer pid [0-9]+ at udp 127.0.0.1");
}

TEST_F(UctConnections, ASilentPeerFailsOperationsAndThenCallsTheErrorHandler) {
    const Variable timeout{"UCTUD_PEER_TIMEOUT", "1s"};
    start();
    uct_ep_h ep = a->connect(*b);
    Done alive;
    ASSERT_EQ(uct_ep_check(ep, 0, &alive), UCS_INPROGRESS);
    run_until([&] { return alive.calls == 1; });
    EXPECT_EQ(alive.status, UCS_OK);
    cut_off(*adapter_b);
    Done dead;
    ASSERT_EQ(uct_ep_check(ep, 0, &dead), UCS_INPROGRESS);
    fill(ep);
    Request request{[] { return ADD_FAILURE(), UCS_OK; }};
    ASSERT_EQ(uct_ep_pending_add(ep, &request, 0), UCS_OK);
    wait_until([&] { return !a->failures.empty(); }, [&] { a->progress(); });
    EXPECT_EQ(a->failures, (Failures{{ep, UCS_ERR_ENDPOINT_TIMEOUT}}));
    EXPECT_EQ(dead.status, UCS_ERR_ENDPOINT_TIMEOUT);
    EXPECT_TRUE(Log::has("UCTUD_PEER_TIMEOUT"));
    EXPECT_EQ(try_send(ep, "late"), UCS_ERR_ENDPOINT_TIMEOUT);
    uct_ep_pending_purge(ep, nullptr, nullptr);
}

TEST_F(UctConnections, APeerThatLeavesInOrderIsAnErrorOnlyIfWeGoOn) {
    start();
    uct_ep_h ep = connect_both(false).first;
    expect_delivery(ep, *b);
    b.reset();
    run_for(20ms);
    EXPECT_EQ(uct_ep_flush(ep, 0, nullptr), UCS_OK);
    EXPECT_EQ(a->failures, Failures{});
    EXPECT_EQ(try_send(ep, "late"), UCS_ERR_NO_RESOURCE);
    run_until([&] { return !a->failures.empty(); });
    EXPECT_EQ(a->failures, (Failures{{ep, UCS_ERR_CONNECTION_RESET}}));
}

TEST_F(UctConnections, OneCheckFindsThatThePeerHasJustLeft) {
    start({.async_mode = UCS_ASYNC_MODE_POLL});
    uct_ep_h ep = connect_both(false).first;
    adapter_a->stall();
    ASSERT_EQ(uct_ep_check(ep, 0, nullptr), UCS_OK);
    b.reset();
    adapter_a->resume();
    run_until([&] { return !a->failures.empty(); });
    EXPECT_EQ(a->failures, (Failures{{ep, UCS_ERR_CONNECTION_RESET}}));
}

TEST_F(UctConnections, ACheckOfAPeerThatHasLeftIsTakenAndFailsInProgress) {
    start();
    uct_ep_h ep = connect_both(false).first;
    b.reset();
    run_for(20ms);
    EXPECT_EQ(uct_ep_check(ep, 0, nullptr), UCS_OK);
    EXPECT_EQ(try_send(ep, "late"), UCS_OK);
    run_until([&] { return !a->failures.empty(); });
    EXPECT_EQ(a->failures, (Failures{{ep, UCS_ERR_CONNECTION_RESET}}));
}

TEST_F(UctConnections, AnInvalidatedEndpointFails) {
    start();
    uct_ep_h ep = connect_both(false).first;
    ASSERT_EQ(uct_ep_invalidate(ep, nullptr), UCS_OK);
    run_until([&] { return !a->failures.empty(); });
    EXPECT_EQ(a->failures, (Failures{{ep, UCS_ERR_ENDPOINT_TIMEOUT}}));
    EXPECT_EQ(Log::take(), "");
}

#if UCT_VERNO_MINOR >= 16
TEST_F(UctConnections, AnEndpointKnowsWhichInterfaceItIsConnectedTo) {
    start();
    uct_ep_h ep = a->connect(*b);
    for (const UctNode* node : {a.get(), b.get()}) {
        std::vector<char> bytes(node->attributes.iface_addr_len);
        auto* address = reinterpret_cast<uct_iface_addr_t*>(bytes.data());
        require(uct_iface_get_address(node->iface, address));
        const ucx::abi::ConnectedQuery query{.field_mask = ucx::abi::ConnectedQuery::kIface,
                                             .iface = address};
        EXPECT_EQ(uct_ep_is_connected(ep, &query) != 0, node == b.get());
    }
}
#endif

#if UCT_VERNO_MINOR >= 15
TEST_F(UctConnections, AnAddressOfAnotherSizeIsNotReachable) {
    using Query = ucx::abi::PeerQuery;
    start();
    std::vector<char> device(b->attributes.device_addr_len);
    std::vector<char> iface(b->attributes.iface_addr_len);
    require(uct_iface_get_device_address(b->iface,
                                         reinterpret_cast<uct_device_addr_t*>(device.data())));
    require(uct_iface_get_address(b->iface, reinterpret_cast<uct_iface_addr_t*>(iface.data())));
    const auto reaches = [&](std::size_t device_size, std::size_t iface_size) {
        const Query query{.field_mask = std::uint64_t{Query::kDevice | Query::kIface} |
                                        Query::kDeviceSize | Query::kIfaceSize,
                          .device = reinterpret_cast<uct_device_addr_t*>(device.data()),
                          .iface = reinterpret_cast<uct_iface_addr_t*>(iface.data()),
                          .device_size = device_size,
                          .iface_size = iface_size};
        return uct_iface_is_reachable_v2(a->iface, &query) != 0;
    };
    EXPECT_TRUE(reaches(device.size(), iface.size()));
    EXPECT_FALSE(reaches(6, iface.size()));
    EXPECT_FALSE(reaches(device.size(), 2));
}
#endif

TEST_F(UctConnections, CheckFindsThatAPairedEndpointIsGone) {
    start();
    const auto [from_a, from_b] = connect_both(true);
    EXPECT_EQ(uct_ep_check(from_a, 0, nullptr), UCS_OK);
    uct_ep_destroy(from_b);
    run_until([&, ep = from_a] { return uct_ep_check(ep, 0, nullptr), !a->failures.empty(); });
    EXPECT_EQ(a->failures, (Failures{{from_a, UCS_ERR_CONNECTION_RESET}}));
}

}  // namespace
}  // namespace uct_ud::test
