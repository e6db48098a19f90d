// Peers that die, leave or talk nonsense, and closing with work outstanding.
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>

#include "node.h"

namespace fabric_test {
namespace {

/// With no background thread, a node that is not polled is as good as dead.
class Impatient : public testing::Test {
    Setting no_thread_{"UCTUD_BACKGROUND_PROGRESS", "off"};
    Setting timeout_{"UCTUD_PEER_TIMEOUT", "300ms"};
    Setting keepalive_{"UCTUD_KEEPALIVE", "50ms"};
};

class DeadPeer : public Impatient {
  protected:
    Node a;
    Node b;
    fi_addr_t to_b = a.insert(b);
    fi_addr_t to_a = b.insert(a);
    Network both{&a, &b};
    Network alone{&a};

    /// Polls `node` until a receive from `peer` has failed.
    static void await_death(Node& node, fi_addr_t peer) {
        Bytes probe;
        node.receive(probe, 99, peer);
        const auto find = [&] {
            return std::ranges::find(node.events, &probe, &Event::op_context);
        };
        Network{&node}.run_until([&] { return find() != node.events.end(); });
        EXPECT_EQ(find()->err, FI_ETIMEDOUT);
        node.events.erase(find());
    }

    /// Leaves `a` with sends that completed early, and have since been acknowledged.
    void settle() {
        both.exchange(a, b);
        Bytes bytes;
        a.send(to_b, bytes, 7, FI_TRANSMIT_COMPLETE);
        ASSERT_EQ(both.next(a).err, 0);
    }
};

TEST_F(DeadPeer, FailsEveryOperationThatNeedsItAndNoOther) {
    both.exchange(a, b);
    Bytes offered = pattern(kLarge), transmitted, delivered, directed(8), from_anyone(8);
    Bytes filler = pattern(60'000);
    a.send(to_b, offered, 1);
    a.send(to_b, transmitted, 1, FI_TRANSMIT_COMPLETE);
    a.send(to_b, delivered, 1, FI_DELIVERY_COMPLETE);
    constexpr std::size_t kFillers = 20;  // More than a window.
    for (std::size_t i = 0; i < kFillers; ++i) a.send(to_b, filler, 1);
    a.receive(directed, 1, to_b);
    a.receive(from_anyone, 1);
    alone.run_until([&] { return a.events.size() == kFillers + 4; });
    for (const Bytes* context : {&offered, &transmitted, &delivered, &filler, &directed}) {
        const auto event = std::find_if(a.events.rbegin(), a.events.rend(),
                                        [&](const Event& e) { return e.op_context == context; });
        ASSERT_NE(event, a.events.rend());
        EXPECT_EQ(event->err, FI_ETIMEDOUT);
        EXPECT_GT(event->text.size(), std::strlen("timed out")) << "it names the peer";
    }

    a.events.clear();
    Node c;
    Bytes sent = pattern(8);
    c.send(c.insert(a), sent, 1);
    EXPECT_EQ((Network{&a, &c}.next(a).op_context), &from_anyone);
}

TEST_F(DeadPeer, FailsTheAccessesThatItHadNotAnswered) {
    Bytes read(kLarge), written(kLarge), added(8);
    check(fi_read(a.ep, read.data(), kLarge, nullptr, to_b, 0, 1, &read));
    check(fi_write(a.ep, written.data(), kLarge, nullptr, to_b, 0, 1, &written));
    check(fi_atomic(a.ep, added.data(), 1, nullptr, to_b, 0, 1, FI_INT64, FI_SUM, &added));
    for (const Bytes* context : {&read, &written, &added}) {
        const Event event = alone.next(a);
        EXPECT_EQ(event.op_context, context);
        EXPECT_EQ(event.err, FI_ETIMEDOUT);
    }
}

TEST_F(DeadPeer, ThatLeftAGapStaysDeadUntilItsAddressIsInsertedAgain) {
    Bytes bytes;
    a.send(to_b, bytes, 1, FI_DELIVERY_COMPLETE);
    EXPECT_EQ(alone.next(a).err, FI_ETIMEDOUT);
    EXPECT_EQ(fi_tinject(a.ep, nullptr, 0, to_b, 1), -FI_ETIMEDOUT);
    a.send(to_b, bytes, 1);
    EXPECT_EQ(alone.next(a).err, FI_ETIMEDOUT);
    a.receive(bytes, 1, to_b);
    EXPECT_EQ(alone.next(a).err, FI_ETIMEDOUT);

    check(fi_av_remove(a.av, &to_b, 1, 0));
    both.exchange(a, b);
}

TEST_F(DeadPeer, IsNoticedByAReceiveOnAnIdleConnection) {
    both.exchange(a, b);
    Bytes bytes;
    a.send(to_b, bytes, 1, FI_TRANSMIT_COMPLETE);
    EXPECT_EQ(both.next(a).err, 0);
    a.receive(bytes, 1, to_b);
    EXPECT_EQ(alone.next(a).err, FI_ETIMEDOUT);
}

TEST_F(DeadPeer, ThatLosesAnInjectGivesAnErrorEntryWithoutAContext) {
    for (const bool has_context : {true, false}) {
        Node sender{{.has_context = has_context}};
        const fi_addr_t peer = sender.insert(b);
        check(fi_tinject(sender.ep, nullptr, 0, peer, 1));
        const Event event = Network{&sender}.next(sender);
        EXPECT_EQ(event.err, FI_ETIMEDOUT);
        EXPECT_EQ(event.op_context, nullptr);
        EXPECT_EQ(fi_tinject(sender.ep, nullptr, 0, peer, 1), -FI_ETIMEDOUT);
    }
}

TEST_F(DeadPeer, ThatLosesAnInjectEndsAProgramThatCannotBeTold) {
    const auto lose_an_inject = [&] {
        Node deaf{{.bind_flags = FI_RECV, .counted = {FI_WRITE}}};
        check(fi_tinject(deaf.ep, nullptr, 0, deaf.insert(b), 1));
        Network{&deaf}.next(deaf);
    };
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    EXPECT_DEATH(lose_an_inject(), "uctud: messages may have been lost: .*UCTUD_PEER_TIMEOUT");
}

TEST_F(DeadPeer, ThatLosesAnInjectEndsAJobOfOpenMpi) {
    constexpr const char* kOpenMpi = "libmpi.so.40";
    if (dlopen(kOpenMpi, RTLD_LAZY) == nullptr) GTEST_SKIP() << "needs Open MPI";
    const auto lose_an_inject = [&] {
        dlopen(kOpenMpi, RTLD_LAZY | RTLD_GLOBAL);
        Node rank{{.has_context = false}};
        check(fi_tinject(rank.ep, nullptr, 0, rank.insert(b), 1));
        Network{&rank}.next(rank);
    };
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    EXPECT_DEATH(lose_an_inject(), "uctud: messages may have been lost");
}

TEST_F(DeadPeer, ThatOwedNothingIsReachedAgainOnceItIsBack) {
    settle();
    await_death(a, to_b);
    both.exchange(a, b);
    EXPECT_TRUE(a.events.empty());
    EXPECT_TRUE(b.events.empty());
}

/// The default keepalive. A node that is not polled is as good as stopped.
class StoppedPeer : WithoutThreads, public testing::Test {
    Setting timeout_{"UCTUD_PEER_TIMEOUT", "300ms"};

  protected:
    Node a;
    Node b;
    fi_addr_t to_b = a.insert(b);
    fi_addr_t to_a = b.insert(a);
    Network both{&a, &b};
};

TEST_F(StoppedPeer, ThatOwesNothingIsWaitedForAndMaySendFirst) {
    Bytes sent = pattern(kSmall), received(kSmall);
    // The answer carries the last acknowledgement that `b` owes.
    a.send(to_b, sent, 2, FI_DELIVERY_COMPLETE);
    ASSERT_EQ(both.next(a).err, 0);
    a.receive(received, 1, to_b);
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds{1};
    Network{&a}.run_until([&] { return std::chrono::steady_clock::now() > end; });
    b.send(to_a, sent, 1);
    EXPECT_EQ(both.next(a).err, 0);
    EXPECT_EQ(received, sent);
}

TEST_F(StoppedPeer, ThatOwesAMatchIsGivenUp) {
    Bytes offered = pattern(kLarge), bytes;
    a.send(to_b, offered, 1);
    a.send(to_b, bytes, 2, FI_DELIVERY_COMPLETE);
    ASSERT_EQ(both.next(a).op_context, &bytes);
    EXPECT_EQ(Network{&a}.next(a).err, FI_ETIMEDOUT);
}

TEST_F(StoppedPeer, WhoseMessageWaitsForItsMatchIsGivenUp) {
    Bytes offered = pattern(kLarge), other;
    b.send(to_a, offered, 1);
    both.await_unexpected(a, 1);
    a.receive(other, 2, to_b);
    EXPECT_EQ(Network{&a}.next(a).err, FI_ETIMEDOUT);
}

TEST_F(StoppedPeer, HearsOfAMatchFromTheReceiveItself) {
    Bytes sent;
    a.send(to_b, sent, 1, FI_MATCH_COMPLETE);
    both.await_unexpected(b, 1);
    b.receive(sent, 1);
    EXPECT_EQ(Network{&a}.next(a).err, 0);
}

TEST_F(DeadPeer, ThatMissesOnlyANoticeCausesNoError) {
    settle();
    Bytes bytes;
    b.send(to_a, bytes, 1, FI_DELIVERY_COMPLETE);
    await_death(a, to_b);
    EXPECT_TRUE(a.events.empty());
}

TEST_F(DeadPeer, ThatMissesOnlyADiscardCausesNoError) {
    settle();
    Bytes offered = pattern(kLarge);
    b.send(to_a, offered, 1);
    both.await_unexpected(a, 1);
    check(a.receive_with(FI_PEEK | FI_DISCARD, 1, &offered));
    EXPECT_EQ(alone.next(a).err, 0);
    await_death(a, to_b);
    EXPECT_TRUE(a.events.empty());
}

TEST_F(DeadPeer, ThatMissesOnlyTheRestOfItsReadCausesNoError) {
    const Setting window{"UCTUD_MAX_WINDOW", "4"};
    constexpr std::size_t kSize = 10 * kLarge;
    Node target, dying;
    const Window read{target, Bytes(kSize, std::byte{1}), 1};
    const fi_addr_t to_dying = target.insert(dying);
    const Network net{&target, &dying};
    Bytes result(kSize);
    check(fi_read(dying.ep, result.data(), kSize, nullptr, dying.insert(target), 0, 1, &result));
    net.run_until([&] { return result[0] != std::byte{}; });
    check(fi_tinject(target.ep, nullptr, 0, to_dying, 1));
    net.run_until([&] { return result[kSize / 2] != std::byte{}; });
    // A receive that named it would fail, and stand for any other error.
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds{2};
    Network{&target}.run_until([&] { return std::chrono::steady_clock::now() > end; });
    EXPECT_TRUE(target.events.empty());
}

TEST_F(DeadPeer, ThatMissesAnInjectBeforeANoticeCausesAnError) {
    settle();
    Bytes bytes;
    b.send(to_a, bytes, 1, FI_DELIVERY_COMPLETE);
    check(fi_tinject(a.ep, nullptr, 0, to_b, 1));
    EXPECT_EQ(alone.next(a).err, FI_ETIMEDOUT);
}

TEST_F(DeadPeer, FailsAPeekThatNamesItAndFindsNothing) {
    Bytes bytes;
    b.send(to_a, bytes, 2);
    both.await_unexpected(a, 2);
    const Node stranger;
    for (const fi_addr_t peer : {to_b, a.insert(stranger)}) {
        ssize_t result = 0;
        alone.run_until([&] {
            result = a.receive_with(FI_PEEK, 1, &bytes, nullptr, peer);
            return result != 0 || alone.next(a).err != FI_ENOMSG;
        });
        EXPECT_EQ(result, -FI_ETIMEDOUT);
    }
    check(a.receive_with(FI_PEEK, 2, &bytes, nullptr, to_b));
    EXPECT_EQ(alone.next(a).err, 0);
}

TEST_F(DeadPeer, FailsWhatItLeftHalfSent) {
    for (const std::size_t size : {std::size_t{60'000}, kLarge}) {
        for (const bool matched_before : {true, false}) {
            const Setting window{"UCTUD_MAX_WINDOW", "4"};
            Bytes sent = pattern(size), received(size), witness;
            Node dying;
            dying.send(dying.insert(a), sent, 1);
            Network{&a, &dying}.await_unexpected(a, 1);
            if (!matched_before) {
                a.receive(witness, 2, a.insert(dying));
                EXPECT_EQ(alone.next(a).op_context, &witness);
            }
            a.receive(received, 1);
            const Event event = alone.next(a);
            EXPECT_EQ(event.op_context, &received);
            EXPECT_EQ(event.err, FI_ETIMEDOUT);
            a.poll();
            EXPECT_TRUE(a.events.empty());
        }
    }
}

using LeavingPeer = Pair;

TEST_F(LeavingPeer, DeliversItsLastMessages) {
    const Setting linger{"UCTUD_LINGER", "20s"};
    Node leaving;
    const fi_addr_t from = b.insert(leaving);
    Bytes sent = pattern(kSmall), received(kSmall);
    check(fi_tinject(leaving.ep, sent.data(), kSmall, leaving.insert(b), 1));
    leaving.close_endpoint();
    net.await_unexpected(b, 1);
    b.receive(received, 1, from);
    EXPECT_EQ(net.next(b).err, 0);
    EXPECT_EQ(received, sent);
}

TEST_F(LeavingPeer, DeliversTheInjectsThatStillWaitedForTheWindow) {
    constexpr std::size_t kCount = 1000;
    const Setting linger{"UCTUD_LINGER", nullptr};
    const Setting window{"UCTUD_MAX_WINDOW", "4"};
    Node leaving;
    const fi_addr_t to = leaving.insert(b);
    for (std::size_t i = 0; i < kCount; ++i) check(fi_tinject(leaving.ep, &i, sizeof i, to, i));
    leaving.close_endpoint();
    EXPECT_EQ(net.await_unexpected(b, kCount - 1).len, sizeof kCount);
}

TEST_F(LeavingPeer, FailsWhatItHadNotMatched) {
    Bytes offered = pattern(kLarge), never;
    a.send(to_b, offered, 1);
    a.receive(never, 1, to_b);
    net.await_unexpected(b, 1);
    b.close_endpoint();
    EXPECT_EQ(net.next(a).err, FI_ECONNRESET);
    EXPECT_EQ(net.next(a).err, FI_ECONNRESET);
}

TEST_F(LeavingPeer, WaitsForNoMatchAndFailsTheReceiveOfWhatItHadOffered) {
    const Setting linger{"UCTUD_LINGER", nullptr};
    Bytes sent = pattern(kLarge), received(kLarge);
    Node leaving;
    leaving.send(leaving.insert(b), sent, 1);
    net.await_unexpected(b, 1);
    const auto start = std::chrono::steady_clock::now();
    leaving.close_endpoint();
    EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds{15});
    b.receive(received, 1);
    EXPECT_EQ(net.next(b).err, FI_ECONNRESET);
}

TEST_F(LeavingPeer, DeliversALongWriteAndWhatWaitedBehindIt) {
    const Setting linger{"UCTUD_LINGER", nullptr};
    const Window window{b, Bytes(kLarge), 1};
    const Bytes written = pattern(kLarge);
    Node leaving;
    const fi_addr_t to = leaving.insert(b);
    check(fi_write(leaving.ep, written.data(), kLarge, nullptr, to, 0, 1, &leaving));
    check(fi_tinject(leaving.ep, nullptr, 0, to, 1));
    leaving.close_endpoint();
    net.await_unexpected(b, 1);
    EXPECT_TRUE(window.bytes == written);
}

TEST(LeavingPeers, ThatWriteToEachOtherDoNotWaitForEachOther) {
    const Setting linger{"UCTUD_LINGER", nullptr};
    const WithoutThreads polled;
    const Bytes written = pattern(kLarge);
    Node a, b;
    const Window at_a{a, Bytes(kLarge), 1}, at_b{b, Bytes(kLarge), 1};
    Network{&a, &b}.exchange(a, b);
    check(fi_write(a.ep, written.data(), kLarge, nullptr, a.insert(b), 0, 1, &a));
    check(fi_write(b.ep, written.data(), kLarge, nullptr, b.insert(a), 0, 1, &b));
    const auto start = std::chrono::steady_clock::now();
    std::thread other{[&] { b.close_endpoint(); }};
    a.close_endpoint();
    other.join();
    EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds{15});
}

TEST_F(LeavingPeer, ThatHasEverythingCausesNoError) {
    check(fi_tinject(a.ep, nullptr, 0, to_b, 1));
    net.await_unexpected(b, 1);
    b.close_endpoint();
    net.run_until([&] {
        // Only a receive shows that the peer has gone.
        Bytes probe;
        a.poll();
        EXPECT_TRUE(a.events.empty());
        a.receive(probe, 1, to_b);
        check(fi_cancel(&a.ep->fid, &probe));
        return net.next(a).err == FI_ECONNRESET;
    });
    EXPECT_TRUE(a.events.empty());
}

class ClosedPort : WithoutThreads, public testing::Test {
    Setting datapath_{"UCTUD_DATAPATH", "udp"};
    Setting device_{"UCTUD_DEVICE", "127.0.0.1"};
    Setting linger_{"UCTUD_LINGER", nullptr};
};

TEST_F(ClosedPort, ThatLosesTheLastSendIsToldOfAtTheClose) {
    Node node;
    const fi_addr_t gone = node.insert(Node{});
    check(fi_tinject(node.ep, "last", 4, gone, 1));
    testing::internal::CaptureStderr();
    node.close_endpoint();
    const std::string said = testing::internal::GetCapturedStderr();
    EXPECT_NE(said.find("messages may have been lost"), std::string::npos) << said;
}

TEST_F(ClosedPort, FailsAReceiveThatNamesThePeer) {
    Node node;
    Bytes probe;
    const fi_addr_t gone = node.insert(Node{});
    node.receive(probe, 1, gone);
    EXPECT_EQ(Network{&node}.next(node).err, FI_EHOSTUNREACH);
}

TEST_F(LeavingPeer, OfAnotherKindIsUnreachable) {
    const Setting datapath{"UCTUD_DATAPATH", "udp"};
    const Setting device{"UCTUD_DEVICE", "[::1]"};
    std::optional<Node> ipv6;
    try {
        ipv6.emplace();
    } catch (const std::runtime_error&) {
        GTEST_SKIP() << "no IPv6 loopback";
    }
    Bytes bytes;
    a.send(a.insert(*ipv6), bytes, 1);
    EXPECT_EQ(net.next(a).err, FI_EHOSTUNREACH);
}

/// Closes a node's objects in the given order, again and again until none is busy. The buffers go
/// as soon as the endpoint has.
void close_in_order(Node& node, const std::array<int, 5>& order, std::vector<Bytes>& buffers) {
    std::array objects{&node.ep->fid, &node.av->fid, &node.cq->fid, &node.domain->fid,
                       &node.fabric->fid};
    const std::array<std::vector<std::size_t>, 5> needed_by{{{}, {0}, {0}, {0, 1, 2}, {3}}};
    while (objects.back() != nullptr) {
        for (const int position : order) {
            const auto index = static_cast<std::size_t>(position);
            if (objects[index] == nullptr) continue;
            const bool busy = std::ranges::any_of(
                needed_by[index], [&](std::size_t i) { return objects[i] != nullptr; });
            ASSERT_EQ(fi_close(objects[index]), busy ? -FI_EBUSY : 0);
            if (!busy) objects[index] = nullptr;
            if (objects[0] == nullptr) buffers.clear();
        }
    }
    node.ep = nullptr;
    node.av = nullptr;
    node.cq = nullptr;
    node.domain = nullptr;
    node.fabric = nullptr;
}

TEST(Teardown, WorksInEveryOrderWithOneNodeIdleAndOneThatNeverReceives) {
    constexpr std::size_t kIdle = 0, kOnlySends = 1, kNodes = 4;
    const Setting linger{"UCTUD_LINGER", "1ms"};
    const Setting timeout{"UCTUD_PEER_TIMEOUT", "20ms"};
    const Setting few_tx{"UCTUD_TX_BUFFERS", "256"};
    const Setting few_rx{"UCTUD_RX_SPARE_BUFFERS", "256"};
    const std::array<Bytes, 3> templates{pattern(kSmall), pattern(kMedium), pattern(70'000)};
    std::array<int, 5> object_order{0, 1, 2, 3, 4};
    std::array<std::size_t, kNodes> node_order{0, 1, 2, 3};
    std::size_t round = 0;
    do {
        const Setting thread{"UCTUD_BACKGROUND_PROGRESS", ++round % 3 == 0 ? "on" : "off"};
        std::array<std::vector<Bytes>, kNodes> buffers;
        std::array<Node, kNodes> nodes;
        for (std::size_t self = kOnlySends; self < kNodes; ++self) {
            buffers[self].reserve(2 * kNodes * templates.size());
            for (const Node& peer : nodes) {
                const fi_addr_t index = nodes[self].insert(peer);
                for (const Bytes& bytes : templates) {
                    nodes[self].send(index, buffers[self].emplace_back(bytes), bytes.size());
                    if (self == kOnlySends) continue;
                    nodes[self].receive(buffers[self].emplace_back(bytes), bytes.size(), index);
                }
            }
        }
        // Some give up with all in flight, and some only after the idle node has timed out.
        std::size_t polls = round % 7;
        Network{&nodes[1], &nodes[2], &nodes[3]}.run_until([&] {
            if (round % 3 != 1) return polls-- == 0;
            return std::ranges::count(nodes[2].events, FI_ETIMEDOUT, &Event::err) != 0;
        });
        EXPECT_TRUE(nodes[kIdle].events.empty());
        for (const std::size_t closing : node_order) {
            close_in_order(nodes[closing], object_order, buffers[closing]);
            for (Node& node : nodes) {
                if (node.cq != nullptr && &node != &nodes[kIdle]) node.poll();
            }
        }
        std::ranges::next_permutation(node_order);
    } while (std::ranges::next_permutation(object_order).found);
    EXPECT_EQ(round, 120U);
}

}  // namespace
}  // namespace fabric_test
