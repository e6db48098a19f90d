// When operations complete, and how their completions are read.
#include <chrono>
#include <cstring>
#include <thread>

#include "node.h"

namespace fabric_test {
namespace {

using Completions = Pair;

/// Long enough for a completion that should not come to show, and harmless if it is not.
void run_briefly(const Network& network) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds{30};
    network.run_until([&] { return std::chrono::steady_clock::now() > end; });
}

TEST(CompletionLevels, TransmitWaitsForThePeerAndTheDefaultDoesNot) {
    const Setting no_thread{"UCTUD_BACKGROUND_PROGRESS", "off"};
    Node a, b;
    Bytes quick = pattern(kSmall), sure = pattern(kSmall), queued = pattern(60'000);
    const fi_addr_t to_b = a.insert(b);
    a.send(to_b, quick, 1);
    a.send(to_b, sure, 1, FI_TRANSMIT_COMPLETE);
    a.send(to_b, queued, 1, FI_TRANSMIT_COMPLETE);
    run_briefly({&a});
    ASSERT_EQ(a.events.size(), 1U);
    const Network net{&a, &b};
    for (const Bytes* context : {&quick, &sure, &queued}) {
        const Event event = net.next(a);
        EXPECT_EQ(event.op_context, context);
        EXPECT_EQ(event.err, 0);
    }
}

TEST_F(Completions, TransmitNeedsNoCallAtThePeer) {
    Bytes sent = pattern(kSmall);
    a.send(to_b, sent, 1, FI_TRANSMIT_COMPLETE);
    EXPECT_EQ(Network{&a}.next(a).err, 0);
}

TEST_F(Completions, NoLevelWaitsForAnEarlierMessageToBeMatched) {
    Bytes unmatched = pattern(kLarge);
    a.send(to_b, unmatched, 1);
    for (const std::uint64_t level : {FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE}) {
        for (const std::size_t size : {0U, 960U, 961U, 1968U, 1969U, 20'000U}) {
            Bytes sent = pattern(size), received(size);
            a.send(to_b, sent, 2, level);
            EXPECT_EQ(net.next(a).op_context, &sent);
            b.receive(received, 2);
            EXPECT_EQ(net.next(b).len, size);
            EXPECT_TRUE(received == sent);
        }
    }
}

TEST_F(Completions, DeliveryMeansThatThePostedBufferHoldsTheData) {
    for (const std::size_t size : kSizes) {
        Bytes sent = pattern(size), received(size);
        b.receive(received, 1);
        a.send(to_b, sent, 1, FI_DELIVERY_COMPLETE);
        EXPECT_EQ(Network{&a}.next(a).err, 0);
        EXPECT_TRUE(received == sent);
        EXPECT_EQ(net.next(b).err, 0);
    }
}

TEST_F(PolledPair, DeliveryWaitsForThePeerButNotForAReceive) {
    Bytes sent = pattern(kSmall);
    a.send(to_b, sent, 1, FI_DELIVERY_COMPLETE);
    run_briefly({&a});
    EXPECT_TRUE(a.events.empty());
    EXPECT_EQ(net.next(a).err, 0);
}

TEST_F(Completions, MatchWaitsForAReceive) {
    for (const std::size_t size : {std::size_t{0}, kSmall}) {
        Bytes sent = pattern(size), received(size);
        a.send(to_b, sent, 1, FI_MATCH_COMPLETE);
        net.exchange(a, b);
        EXPECT_TRUE(a.events.empty());
        b.receive(received, 1);
        EXPECT_EQ(net.next(a).err, 0);
        EXPECT_EQ(received, sent);
        EXPECT_EQ(net.next(b).err, 0);
    }
}

TEST_F(Completions, AnInjectedBufferIsFreeAtOnceEvenIfTheSendMustWait) {
    Bytes ahead = pattern(60'000), injected = pattern(kSmall), received(kSmall);
    a.send(to_b, ahead, 1);
    a.send(to_b, injected, 2, FI_INJECT);
    injected.assign(kSmall, {});
    b.receive(received, 2);
    EXPECT_EQ(net.next(b).err, 0);
    EXPECT_EQ(received, pattern(kSmall));
}

TEST(Inject, SpansSeveralPacketsOfASmallMtu) {
    const Setting mtu{"UCTUD_MTU", "256"};
    Node a, b;
    const Network net{&a, &b};
    const fi_addr_t to_b = a.insert(b);
    const std::size_t size = a.info->tx_attr->inject_size;
    for (std::size_t i = 0; i < 50; ++i) {
        net.run_until(
            [&] { return fi_tinject(a.ep, pattern(size, i).data(), size, to_b, 1) == 0; });
    }
    for (std::size_t i = 0; i < 50; ++i) {
        Bytes received(size);
        b.receive(received, 1);
        EXPECT_EQ(net.next(b).len, size);
        EXPECT_EQ(received, pattern(size, i));
    }
    EXPECT_TRUE(a.events.empty());
}

TEST_F(Completions, EveryAcceptedInjectArrivesWithoutAnotherCallAtTheSender) {
    std::size_t accepted = 0;
    Bytes sent = pattern(900), received(900);
    while (accepted < 500 && fi_tinject(a.ep, sent.data(), sent.size(), to_b, 1) == 0) ++accepted;
    ASSERT_GT(accepted, 0U);
    for (std::size_t i = 0; i < accepted; ++i) b.receive(received, 1);
    Network{&b}.run_until([&] { return b.events.size() == accepted; });
}

TEST(BackPressure, FromOneStalledPeerLeavesTheOthersAlone) {
    const Setting no_thread{"UCTUD_BACKGROUND_PROGRESS", "off"};
    Node a, stalled, healthy;
    const fi_addr_t to = a.insert(stalled);
    ssize_t result = 0;
    std::size_t accepted = 0;
    while ((result = fi_tsend(a.ep, nullptr, 0, nullptr, to, 1, &a)) == 0) ++accepted;
    EXPECT_EQ(result, -FI_EAGAIN);
    EXPECT_GE(accepted, a.info->tx_attr->size);
    EXPECT_EQ(fi_tinject(a.ep, nullptr, 0, to, 1), -FI_EAGAIN);
    Network{&a, &healthy}.exchange(a, healthy);
    Network{&a, &stalled}.run_until([&] { return a.events.size() == accepted; });
}

TEST(SelectiveCompletion, ReportsOnlyWhatAsksForItAndEveryError) {
    Node a{{.bind_flags = FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION}};
    Node b{{.edit_hints = [](fi_info& hints) { hints.rx_attr->op_flags = FI_COMPLETION; },
            .bind_flags = FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION}};
    const Network net{&a, &b};
    const fi_addr_t to_b = a.insert(b);
    Bytes quiet = pattern(kLarge), loud = pattern(8), unreported(kLarge), reported(8), cut(1);
    check(b.receive_with(0, 1, &unreported, &unreported));
    check(b.receive_with(0, 2, nullptr, &cut));
    b.receive(reported, 3);
    check(fi_tsend(a.ep, quiet.data(), kLarge, nullptr, to_b, 1, &quiet));
    a.send(to_b, loud, 2, 0);
    a.send(to_b, loud, 3, FI_COMPLETION);

    const Event error = net.next(b);
    EXPECT_EQ(error.err, FI_ETRUNC);
    EXPECT_EQ(error.op_context, nullptr);
    EXPECT_EQ(net.next(b).op_context, &reported);
    EXPECT_EQ(net.next(a).op_context, &loud);
    net.run_until([&] { return unreported == quiet; });
    net.exchange(a, b);
    EXPECT_TRUE(a.events.empty());
    EXPECT_TRUE(b.events.empty());

    std::uint64_t flags = FI_TRANSMIT | FI_COMPLETION;
    check(fi_control(&a.ep->fid, FI_SETOPSFLAG, &flags));
    check(fi_tsend(a.ep, loud.data(), 8, nullptr, to_b, 4, &loud));
    EXPECT_EQ(net.next(a).op_context, &loud);
}

TEST_F(Completions, EachFormatWritesEntriesOfItsOwnSize) {
    for (const auto& [format, size] :
         {std::pair{FI_CQ_FORMAT_UNSPEC, sizeof(fi_cq_entry)},
          std::pair{FI_CQ_FORMAT_CONTEXT, sizeof(fi_cq_entry)},
          std::pair{FI_CQ_FORMAT_MSG, sizeof(fi_cq_msg_entry)},
          std::pair{FI_CQ_FORMAT_DATA, sizeof(fi_cq_data_entry)},
          std::pair{FI_CQ_FORMAT_TAGGED, sizeof(fi_cq_tagged_entry)}}) {
        Node node{{.format = format}};
        const fi_addr_t to = node.insert(b);
        std::array<Bytes, 3> sent;
        for (Bytes& bytes : sent) node.send(to, bytes, 1);
        std::vector<void*> words(20, &node);
        std::array<fi_addr_t, 2> sources{};
        ASSERT_EQ(fi_cq_readfrom(node.cq, words.data(), 2, sources.data()), 2);
        const std::size_t stride = size / sizeof(void*);
        EXPECT_EQ(words[0], &sent[0]);
        EXPECT_EQ(words[stride], &sent[1]);
        EXPECT_EQ(words[2 * stride], &node);
        EXPECT_EQ(sources[1], FI_ADDR_NOTAVAIL);
    }
}

TEST_F(Completions, AnErrorWaitsItsTurnAndFitsTheCallersBuffer) {
    Bytes bytes;
    a.receive(bytes, 1, to_b);
    net.exchange(a, b);
    b.close_endpoint();
    net.next(a);
    a.send(a.insert(a), bytes, 2);
    a.send(to_b, bytes, 1);
    std::array<fi_cq_tagged_entry, 2> entries{};
    std::array<char, 4> text{};
    fi_cq_err_entry error{.err_data = text.data(), .err_data_size = text.size()};
    EXPECT_EQ(fi_cq_readerr(a.cq, &error, 0), -FI_EAGAIN);
    EXPECT_EQ(fi_cq_read(a.cq, entries.data(), 2), 1);
    EXPECT_EQ(fi_cq_read(a.cq, entries.data(), 2), -FI_EAVAIL);
    EXPECT_EQ(fi_cq_readerr(a.cq, &error, 0), 1);
    EXPECT_EQ(error.err_data_size, text.size());
    std::array<char, 64> printed{};
    EXPECT_EQ(std::strlen(fi_cq_strerror(a.cq, error.prov_errno, text.data(), printed.data(), 64)),
              text.size() - 1);
    EXPECT_EQ(fi_cq_read(a.cq, entries.data(), 2), -FI_EAGAIN);
}

TEST_F(Completions, AMissedPeekOrACancelWritesNothingThroughErrData) {
    Bytes bytes;
    check(a.receive_with(FI_PEEK, 1, &a));
    a.receive(bytes, 1);
    check(fi_cancel(&a.ep->fid, &bytes));
    for (const int expected : {FI_ENOMSG, FI_ECANCELED}) {
        std::string stack_garbage = "untouched";
        fi_cq_err_entry error{.err_data = stack_garbage.data(), .err_data_size = 8};
        ASSERT_EQ(fi_cq_readerr(a.cq, &error, 0), 1);
        EXPECT_EQ(error.err, expected);
        EXPECT_EQ(stack_garbage, "untouched");
        EXPECT_EQ(error.err_data_size, 0U);
        EXPECT_STREQ(fi_cq_strerror(a.cq, error.prov_errno, error.err_data, nullptr, 0),
                     fi_strerror(expected));
    }
}

TEST_F(Completions, AQueueThatIsNeverEmptyStillDrivesItsEndpoint) {
    Bytes sent = pattern(8), received(8), nothing;
    b.receive(received, 1);
    a.send(to_b, sent, 1);
    Network{&a}.run_until([&] {
        b.receive(nothing, 2);
        check(fi_cancel(&b.ep->fid, &nothing));
        fi_cq_tagged_entry entry{};
        fi_cq_err_entry error{};
        if (fi_cq_read(b.cq, &entry, 1) == -FI_EAVAIL) fi_cq_readerr(b.cq, &error, 0);
        return received == sent;
    });
}

TEST_F(Completions, ABlockingReadEndsWithAnEntryASignalOrItsTimeout) {
    Node waiter{{.wait = FI_WAIT_UNSPEC}};
    fi_cq_tagged_entry entry{};
    EXPECT_EQ(fi_cq_sread(waiter.cq, &entry, 1, nullptr, 2), -FI_EAGAIN);
    std::jthread signaler{[&] { EXPECT_EQ(fi_cq_signal(waiter.cq), 0); }};
    EXPECT_EQ(fi_cq_sread(waiter.cq, &entry, 1, nullptr, -1), -FI_EAGAIN);

    Bytes sent = pattern(8), received(8);
    fi_addr_t source = 0;
    waiter.receive(received, 1);
    a.send(a.insert(waiter), sent, 1);
    EXPECT_EQ(fi_cq_sreadfrom(waiter.cq, &entry, 1, &source, nullptr, 30'000), 1);
    EXPECT_EQ(received, sent);

    EXPECT_EQ(fi_cq_sread(a.cq, &entry, 1, nullptr, 0), -FI_EINVAL);
    EXPECT_EQ(fi_cq_signal(a.cq), -FI_EINVAL);
}

TEST(ErrorEntries, HaveASourceOnlyInTheApisThatHaveRoomForOne) {
    constexpr std::size_t kSourceWord = 10;  // Older headers lack the field.
    for (const std::uint32_t minor : {19U, 20U}) {
        Node node;
        node.fabric->api_version = FI_VERSION(1, minor);
        check(node.receive_with(FI_PEEK, 1, &node));
        std::array<std::uint64_t, kSourceWord + 1> words{};
        ASSERT_EQ(fi_cq_readerr(node.cq, reinterpret_cast<fi_cq_err_entry*>(words.data()), 0), 1);
        EXPECT_EQ(words[kSourceWord], minor == 20 ? FI_ADDR_NOTAVAIL : 0);
    }
}

}  // namespace
}  // namespace fabric_test
