// Sending, receiving and matching.
#include "node.h"

namespace fabric_test {
namespace {

using Messages = Pair;

TEST_F(Messages, ArriveUnchangedAtEverySizeWhetherExpectedOrNot) {
    for (const std::size_t size :
         {0U, 1U, 960U, 961U, 996U, 997U, 2004U, 2005U, 65536U, 65537U, 3'000'001U}) {
        for (const bool expected : {true, false}) {
            SCOPED_TRACE(size);
            Bytes sent = pattern(size, size);
            Bytes received(size + 1);
            if (expected) b.receive(received, 7);
            a.send(to_b, sent, 7);
            if (!expected) {
                EXPECT_EQ(net.await_unexpected(b, 7).len, size);
                b.receive(received, 7);
            }
            const Event arrival = net.next(b);
            EXPECT_EQ(arrival.err, 0);
            EXPECT_EQ(arrival.op_context, &received);
            EXPECT_EQ(arrival.flags, FI_RECV | FI_TAGGED);
            EXPECT_EQ(arrival.len, size);
            EXPECT_EQ(arrival.tag, 7U);
            const Event departure = net.next(a);
            EXPECT_EQ(departure.err, 0);
            EXPECT_EQ(departure.op_context, &sent);
            EXPECT_EQ(departure.flags, FI_SEND | FI_TAGGED);
            sent.emplace_back();
            EXPECT_TRUE(received == sent);
        }
    }
}

TEST_F(Messages, EveryCallCarriesItsBytesTagAndData) {
    constexpr std::uint64_t kTag = 0xfedc'ba98'7654'3210;
    constexpr std::uint64_t kData = 0x8123'4567'89ab'cdef;
    Bytes out = pattern(kSmall);
    Bytes in;
    void* const p = out.data();
    const iovec piece{p, kSmall};
    const fi_msg plain{&piece, nullptr, 1, to_b, &out, kData};
    const fi_msg_tagged tagged{&piece, nullptr, 1, to_b, kTag, 0, &out, kData};
    const auto expect = [&](ssize_t result, std::uint64_t flags, bool completes) {
        ASSERT_EQ(result, 0);
        in.assign(kSmall, {});
        const iovec target{in.data(), kSmall};
        const fi_msg any{&target, nullptr, 1, FI_ADDR_UNSPEC, &in, 0};
        const bool has_data = (flags & FI_REMOTE_CQ_DATA) != 0;
        if ((flags & FI_TAGGED) != 0) {
            check(fi_trecvv(b.ep, &target, nullptr, 1, to_a, kTag, 0, &in));
        } else if (!completes) {
            check(fi_recv(b.ep, in.data(), kSmall, nullptr, to_a, &in));
        } else {
            check(has_data ? fi_recvmsg(b.ep, &any, 0)
                           : fi_recvv(b.ep, &target, nullptr, 1, to_a, &in));
        }
        const Event event = net.next(b);
        EXPECT_EQ(event.flags, FI_RECV | flags);
        EXPECT_EQ(event.op_context, &in);
        EXPECT_EQ(event.tag, (flags & FI_TAGGED) != 0 ? kTag : 0);
        EXPECT_EQ(event.data, has_data ? kData : 0);
        EXPECT_EQ(in, out);
        if (completes) {
            EXPECT_EQ(net.next(a).op_context, &out);
        }
        EXPECT_TRUE(a.events.empty());
    };
    constexpr std::uint64_t kWithData = FI_REMOTE_CQ_DATA;
    expect(fi_send(a.ep, p, kSmall, nullptr, to_b, &out), FI_MSG, true);
    expect(fi_sendv(a.ep, &piece, nullptr, 1, to_b, &out), FI_MSG, true);
    expect(fi_sendmsg(a.ep, &plain, 0), FI_MSG, true);
    expect(fi_sendmsg(a.ep, &plain, kWithData), FI_MSG | kWithData, true);
    expect(fi_senddata(a.ep, p, kSmall, nullptr, kData, to_b, &out), FI_MSG | kWithData, true);
    expect(fi_inject(a.ep, p, kSmall, to_b), FI_MSG, false);
    expect(fi_injectdata(a.ep, p, kSmall, kData, to_b), FI_MSG | kWithData, false);
    expect(fi_tsend(a.ep, p, kSmall, nullptr, to_b, kTag, &out), FI_TAGGED, true);
    expect(fi_tsendv(a.ep, &piece, nullptr, 1, to_b, kTag, &out), FI_TAGGED, true);
    expect(fi_tsendmsg(a.ep, &tagged, FI_MORE), FI_TAGGED, true);
    expect(fi_tsendmsg(a.ep, &tagged, kWithData), FI_TAGGED | kWithData, true);
    expect(fi_tsenddata(a.ep, p, kSmall, nullptr, kData, to_b, kTag, &out), FI_TAGGED | kWithData,
           true);
    expect(fi_tinject(a.ep, p, kSmall, to_b, kTag), FI_TAGGED, false);
    expect(fi_tinjectdata(a.ep, p, kSmall, kData, to_b, kTag), FI_TAGGED | kWithData, false);
}

TEST_F(Messages, AreGatheredFromAndScatteredOverSeveralBuffers) {
    for (const std::size_t size : kSizes) {
        for (const bool expected : {true, false}) {
            Bytes sent = pattern(size), received(size + 1);
            const std::array<iovec, 4> from{
                {{&sent[0], 3}, {nullptr, 0}, {&sent[3], size - 10}, {&sent[size - 7], 7}}};
            // The byte at 50 is left out.
            const std::array<iovec, 3> to{
                {{nullptr, 0}, {&received[0], 50}, {&received[51], size - 50}}};
            check(fi_tsendv(a.ep, from.data(), nullptr, from.size(), to_b, 1, &sent));
            if (!expected) net.await_unexpected(b, 1);
            check(fi_trecvv(b.ep, to.data(), nullptr, to.size(), to_a, 1, 0, &received));
            EXPECT_EQ(net.next(b).len, size);
            EXPECT_EQ(net.next(a).err, 0);
            sent.insert(sent.begin() + 50, std::byte{});
            EXPECT_TRUE(received == sent);
        }
    }
}

TEST_F(Messages, TaggedAndUntaggedNeverMatchEachOther) {
    Bytes sent = pattern(kLarge);
    Bytes tagged(kLarge);
    Bytes untagged(kLarge);
    b.receive(tagged, 0, FI_ADDR_UNSPEC, ~std::uint64_t{0});
    check(fi_recv(b.ep, untagged.data(), kLarge, nullptr, FI_ADDR_UNSPEC, &untagged));
    check(fi_senddata(a.ep, sent.data(), kLarge, nullptr, 5, to_b, &sent));
    const Event event = net.next(b);
    EXPECT_EQ(event.op_context, &untagged);
    EXPECT_EQ(event.data, 5U);
    EXPECT_TRUE(untagged == sent);
    EXPECT_EQ(net.next(a).flags, FI_SEND | FI_MSG);
}

TEST_F(Messages, TheOldestReceiveThatFitsOutsideItsIgnoredBitsWins) {
    Bytes other(1), first(1), second(1);
    Bytes sent = pattern(1);
    b.receive(other, 0x20, FI_ADDR_UNSPEC, 0x0f);
    b.receive(first, 0x1c, FI_ADDR_UNSPEC, 0x0f);
    b.receive(second, 0x13);
    a.send(to_b, sent, 0x13);
    a.send(to_b, sent, 0x13);
    const Event event = net.next(b);
    EXPECT_EQ(event.op_context, &first);
    EXPECT_EQ(event.tag, 0x13U);
    EXPECT_EQ(net.next(b).op_context, &second);
}

TEST_F(Messages, MatchInTheOrderSentAcrossSizesAndAFullWindow) {
    constexpr std::size_t kCount = 90;
    std::vector<Bytes> sent;
    std::vector<Bytes> received(kCount, Bytes(kLarge));
    for (std::size_t i = 0; i < kCount; ++i) sent.push_back(pattern(kSizes[i % 3], i));
    for (std::size_t i = 0; i < kCount / 2; ++i) b.receive(received[i], 1);
    for (Bytes& bytes : sent) a.send(to_b, bytes, 1);
    net.exchange(a, b);
    for (std::size_t i = kCount / 2; i < kCount; ++i) b.receive(received[i], 1);
    for (std::size_t i = 0; i < kCount; ++i) {
        const Event event = net.next(b);
        static_cast<Bytes*>(event.op_context)->resize(event.len);
        EXPECT_EQ(net.next(a).err, 0);
    }
    EXPECT_TRUE(received == sent);
}

TEST_F(Messages, ThatAreUnexpectedDoNotBlockLaterOnes) {
    // More than the library has buffers for, and more offers than any window holds.
    constexpr std::size_t kCount = 3000;
    Bytes small = pattern(kSmall);
    Bytes large = pattern(kLarge);
    for (std::size_t i = 0; i < kCount; ++i) {
        a.send(to_b, small, 1);
        a.send(to_b, large, 2);
    }
    Bytes last = pattern(kLarge, 3);
    Bytes received(kLarge);
    a.send(to_b, last, 3);
    b.receive(received, 3);
    EXPECT_EQ(net.next(b).tag, 3U);
    EXPECT_TRUE(received == last);
    net.run_until([&] { return a.events.size() == kCount + 1; });
    EXPECT_EQ(a.events.back().op_context, &last);
}

TEST_F(Messages, WaitAtTheSenderWhileTheReceiverHoldsTooMany) {
    constexpr std::size_t kEager = 65536;
    constexpr std::size_t kCount = 64;  // With their records, just over 4 MiB.
    Bytes sent = pattern(kEager);
    Bytes received(kEager);
    for (std::size_t i = 0; i < kCount; ++i) a.send(to_b, sent, 1);
    net.exchange(a, b);
    ASSERT_EQ(std::exchange(a.events, {}).size(), kCount);

    a.send(to_b, sent, 1);
    net.exchange(a, b);
    EXPECT_TRUE(a.events.empty());

    for (std::size_t i = 0; i <= kCount; ++i) b.receive(received, 1);
    net.run_until([&] { return b.events.size() == kCount + 1 && a.events.size() == 1; });
    EXPECT_TRUE(received == sent);

    net.exchange(a, b);
    a.send(to_b, sent, 2);
    net.exchange(a, b);
    EXPECT_EQ(a.events.size(), 2U);
}

TEST_F(Messages, ADirectedReceiveTakesOnlyItsSource) {
    Node c;
    const Network all{&a, &b, &c};
    Bytes from_a = pattern(8, 1), from_c = pattern(8, 2), first(8), second(8);
    const fi_addr_t to_c = b.insert(c);
    b.receive(first, 1, to_c);
    a.send(to_b, from_a, 1);
    all.await_unexpected(b, 1);
    check(b.receive_with(FI_PEEK, 1, &b, nullptr, to_c));
    EXPECT_EQ(all.next(b).err, FI_ENOMSG);
    c.send(c.insert(b), from_c, 1);
    EXPECT_EQ(all.next(b).op_context, &first);
    b.receive(second, 1, to_a);
    EXPECT_EQ(all.next(b).op_context, &second);
    EXPECT_EQ(first, from_c);
    EXPECT_EQ(second, from_a);
}

TEST_F(Messages, FromAStrangerMatchOnceItsAddressIsInserted) {
    Node stranger;
    const Network all{&b, &stranger};
    Bytes sent = pattern(kLarge), received(kLarge);
    stranger.send(stranger.insert(b), sent, 1);
    all.await_unexpected(b, 1);
    b.receive(received, 1, b.insert(stranger));
    EXPECT_EQ(all.next(b).err, 0);
    EXPECT_EQ(all.next(stranger).err, 0);
    EXPECT_TRUE(received == sent);
}

TEST_F(Messages, TheSourceIsIgnoredWithoutTheCapability) {
    Node undirected{{.edit_hints = [](fi_info& hints) { hints.caps = FI_TAGGED; }}};
    Bytes sent = pattern(8), received(8);
    undirected.receive(received, 1, 0);
    a.send(a.insert(undirected), sent, 1);
    EXPECT_EQ((Network{&a, &undirected}.next(undirected).err), 0);
    EXPECT_EQ(received, sent);
}

TEST_F(Messages, ReachTheirOwnEndpoint) {
    const fi_addr_t self = a.insert(a);
    for (const std::size_t size : kSizes) {
        Bytes sent = pattern(size), received(size);
        a.send(self, sent, 1);
        a.receive(received, 1, self);
        EXPECT_EQ(net.next(a).err, 0);
        EXPECT_EQ(net.next(a).err, 0);
        EXPECT_TRUE(received == sent);
    }
}

TEST_F(Messages, CrossWhenBothSidesStartAtOnce) {
    Bytes from_a = pattern(kLarge, 1), from_b = pattern(kLarge, 2), at_a(kLarge), at_b(kLarge);
    a.send(to_b, from_a, 1);
    b.send(to_a, from_b, 1);
    a.receive(at_a, 1, to_b);
    b.receive(at_b, 1, to_a);
    net.run_until([&] { return a.events.size() == 2 && b.events.size() == 2; });
    EXPECT_TRUE(at_a == from_b);
    EXPECT_TRUE(at_b == from_a);
}

TEST_F(Messages, ThatAreTooLongFillTheBufferAndFailOnlyTheReceive) {
    for (const std::size_t size : kSizes) {
        for (const std::size_t room : {std::size_t{0}, size / 2}) {
            for (const bool expected : {true, false}) {
                Bytes sent = pattern(size), received(room);
                if (expected) b.receive(received, 4);
                check(fi_tsenddata(a.ep, sent.data(), size, nullptr, 9, to_b, 4, &sent));
                if (!expected) {
                    net.await_unexpected(b, 4);
                    b.receive(received, 4);
                }
                const Event event = net.next(b);
                EXPECT_EQ(event.err, FI_ETRUNC);
                EXPECT_EQ(event.op_context, &received);
                EXPECT_EQ(event.len, room);
                EXPECT_EQ(event.olen, size - room);
                EXPECT_EQ(event.tag, 4U);
                EXPECT_EQ(event.data, 9U);
                EXPECT_TRUE(received == pattern(room));
                EXPECT_EQ(net.next(a).err, 0);
            }
        }
    }
}

TEST_F(Messages, APeekThatMissesIsAnErrorEntry) {
    EXPECT_EQ(b.receive_with(FI_PEEK, 1, &b), 0);
    const Event event = net.next(b);
    EXPECT_EQ(event.err, FI_ENOMSG);
    EXPECT_EQ(event.op_context, &b);
}

TEST_F(Messages, AClaimHidesOneUntilItsContextAsksForIt) {
    for (const std::size_t size : kSizes) {
        Bytes first = pattern(size, 1), second = pattern(size, 2), claimed(size), other(size);
        check(fi_tsenddata(a.ep, first.data(), size, nullptr, 6, to_b, 1, &first));
        a.send(to_b, second, 1);
        net.await_unexpected(b, 1);
        fi_context claim{};
        check(b.receive_with(FI_PEEK | FI_CLAIM, 1, &claim));
        const Event peeked = net.next(b);
        EXPECT_EQ(peeked.len, size);
        EXPECT_EQ(peeked.data, 6U);
        EXPECT_EQ(peeked.buf, nullptr);

        b.receive(other, 1);
        EXPECT_EQ(net.next(b).op_context, &other);
        EXPECT_TRUE(other == second);
        check(b.receive_with(FI_CLAIM, 0, &claim, &claimed));
        EXPECT_EQ(net.next(b).op_context, &claim);
        EXPECT_TRUE(claimed == first);
        EXPECT_EQ(b.receive_with(FI_CLAIM, 0, &claim, &claimed), -FI_EINVAL);
        EXPECT_EQ(net.next(a).err, 0);
        EXPECT_EQ(net.next(a).err, 0);
    }
}

TEST_F(Messages, ThatAreDiscardedAreGoneAndTheirSendsSucceed) {
    for (const std::size_t size : kSizes) {
        for (const bool claim_first : {false, true}) {
            Bytes sent = pattern(size);
            fi_context context{};
            a.send(to_b, sent, 1);
            net.await_unexpected(b, 1);
            check(b.receive_with(FI_PEEK | (claim_first ? FI_CLAIM : FI_DISCARD), 1, &context));
            EXPECT_EQ(net.next(b).len, size);
            if (claim_first) {
                check(b.receive_with(FI_CLAIM | FI_DISCARD, 1, &context));
                EXPECT_EQ(net.next(b).err, 0);
            }
            EXPECT_EQ(net.next(a).err, 0);
            check(b.receive_with(FI_PEEK, 1, &context));
            EXPECT_EQ(net.next(b).err, FI_ENOMSG);
        }
    }
}

TEST_F(PolledPair, AMessageCanBeReceivedOrDiscardedWhenHalfHasArrived) {
    for (const bool discard : {false, true}) {
        const Setting window{"UCTUD_MAX_WINDOW", "4"};
        Node sender;
        Bytes sent = pattern(60'000), received(60'000), next = pattern(kMedium, 1);
        const fi_addr_t to = sender.insert(b);
        sender.send(to, sent, 1);
        Network{&b, &sender}.await_unexpected(b, 1);
        if (discard) {
            check(b.receive_with(FI_PEEK | FI_DISCARD, 1, &b));
            EXPECT_EQ(net.next(b).len, sent.size());
            sender.send(to, next, 1);
        }
        b.receive(received, 1);
        b.poll();
        ASSERT_TRUE(b.events.empty());
        received.resize(Network{&b, &sender}.next(b).len);
        EXPECT_TRUE(received == (discard ? next : sent));
    }
}

TEST_F(Messages, CancelEndsOnlyAReceiveThatIsStillUnmatched) {
    Bytes kept(8), canceled(8), untagged(8), sent = pattern(8);
    b.receive(canceled, 1);
    b.receive(kept, 1);
    check(fi_recv(b.ep, untagged.data(), 8, nullptr, FI_ADDR_UNSPEC, &untagged));
    for (Bytes* context : {&untagged, &canceled}) {
        EXPECT_EQ(fi_cancel(&b.ep->fid, context), 0);
        const Event event = net.next(b);
        EXPECT_EQ(event.err, FI_ECANCELED);
        EXPECT_EQ(event.op_context, context);
    }
    a.send(to_b, sent, 1);
    EXPECT_EQ(net.next(b).op_context, &kept);
    EXPECT_EQ(fi_cancel(&b.ep->fid, &kept), 0);
    b.poll();
    EXPECT_TRUE(b.events.empty());
    EXPECT_EQ(canceled, Bytes(8));
}

TEST_F(Messages, BadCallsAreRefused) {
    Bytes bytes(a.info->tx_attr->inject_size + 1);
    const std::array<iovec, 5> pieces{};
    const fi_msg message{.addr = to_b};
    EXPECT_EQ(fi_inject(a.ep, bytes.data(), bytes.size(), to_b), -FI_EMSGSIZE);
    EXPECT_EQ(fi_send(a.ep, &a, a.info->ep_attr->max_msg_size + 1, nullptr, to_b, &a),
              -FI_EMSGSIZE);
    EXPECT_EQ(fi_inject(a.ep, nullptr, 0, to_b + 1), -FI_EINVAL);
    EXPECT_EQ(fi_recv(a.ep, nullptr, 0, nullptr, to_b + 1, &a), -FI_EINVAL);
    EXPECT_EQ(fi_sendv(a.ep, pieces.data(), nullptr, 5, to_b, &a), -FI_EINVAL);
    EXPECT_EQ(fi_recvv(a.ep, pieces.data(), nullptr, 5, to_b, &a), -FI_EINVAL);
    EXPECT_EQ(fi_sendmsg(a.ep, &message, FI_FENCE), -FI_EBADFLAGS);
    EXPECT_EQ(fi_sendmsg(a.ep, &message, FI_COMMIT_COMPLETE), -FI_EBADFLAGS);
    EXPECT_EQ(fi_recvmsg(a.ep, &message, FI_MULTI_RECV), -FI_EINVAL);
    EXPECT_EQ(a.receive_with(FI_MULTI_RECV, 0, &a), -FI_EBADFLAGS);
    EXPECT_EQ(fi_recvmsg(a.ep, &message, FI_PEEK), -FI_EBADFLAGS);
    EXPECT_EQ(a.receive_with(FI_DISCARD, 0, &a), -FI_EBADFLAGS);
    EXPECT_EQ(a.receive_with(FI_PEEK | FI_CLAIM, 0, nullptr), -FI_EINVAL);
}

}  // namespace
}  // namespace fabric_test
