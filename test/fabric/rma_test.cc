// Reading and writing a peer's memory.
#include "node.h"

namespace fabric_test {
namespace {

using Rma = Pair;
constexpr std::uint64_t kKey = 0xfeed'0000'0000'0001;

TEST_F(Rma, WritesAndReadsExactlyTheirBytesWithNoCallAtTheTarget) {
    for (const std::size_t size : {0U, 1U, 984U, 4096U, 4097U, 65'536U, 65'537U, 1'000'001U}) {
        Window window{b, Bytes(size + 4), kKey};
        Bytes written = pattern(size), read(size);
        check(fi_write(a.ep, written.data(), size, nullptr, to_b, 3, kKey, &written));
        check(fi_read(a.ep, read.data(), size, nullptr, to_b, 3, kKey, &read));
        for (const auto& [context, flag] : {std::pair{&written, FI_WRITE}, {&read, FI_READ}}) {
            const Event event = Network{&a}.next(a);
            EXPECT_EQ(event.err, 0);
            EXPECT_EQ(event.op_context, context);
            EXPECT_EQ(event.flags, FI_RMA | flag);
        }
        EXPECT_TRUE(read == written);
        written.insert(written.begin(), 3, {});
        written.emplace_back();
        EXPECT_TRUE(window.bytes == written);
    }
    b.poll();
    EXPECT_TRUE(b.events.empty());
}

TEST_F(Rma, EveryCallMovesItsBytesAndData) {
    constexpr std::uint64_t kData = 0x8000'0000'0000'0005;
    Window window{b, Bytes(kSmall), kKey};
    Bytes out(kSmall), in(kSmall);
    const std::array<iovec, 2> from{{{&out[0], 30}, {&out[30], kSmall - 30}}};
    const std::array<iovec, 2> to{{{&in[0], 70}, {&in[70], kSmall - 70}}};
    const fi_rma_iov remote{0, kSmall, kKey};
    const fi_msg_rma write{from.data(), nullptr, 2, to_b, &remote, 1, &out, kData};
    const fi_msg_rma read{to.data(), nullptr, 2, to_b, &remote, 1, &in, 0};
    std::size_t round = 0;
    const auto expect = [&](const auto& call, bool completes, bool has_data) {
        std::ranges::copy(pattern(kSmall, ++round), out.begin());
        check(call());
        check(round % 2 == 0 ? fi_readmsg(a.ep, &read, 0)
                             : fi_readv(a.ep, to.data(), nullptr, 2, to_b, 0, kKey, &in));
        if (completes) {
            EXPECT_EQ(net.next(a).op_context, &out);
        }
        EXPECT_EQ(net.next(a).op_context, &in);
        EXPECT_EQ(in, out);
        b.poll();
        ASSERT_EQ(b.events.size(), has_data ? 1U : 0U);
        if (!has_data) return;
        const Event event = net.next(b);
        EXPECT_EQ(event.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
        EXPECT_EQ(event.data, kData);
        EXPECT_EQ(event.len, kSmall);
    };
    void* const p = out.data();
    expect([&] { return fi_writev(a.ep, from.data(), nullptr, 2, to_b, 0, kKey, &out); }, true,
           false);
    expect([&] { return fi_writemsg(a.ep, &write, FI_INJECT); }, true, false);
    expect([&] { return fi_writemsg(a.ep, &write, FI_REMOTE_CQ_DATA); }, true, true);
    expect([&] { return fi_writedata(a.ep, p, kSmall, nullptr, kData, to_b, 0, kKey, &out); }, true,
           true);
    expect([&] { return fi_inject_write(a.ep, p, kSmall, to_b, 0, kKey); }, false, false);
    expect([&] { return fi_inject_writedata(a.ep, p, kSmall, kData, to_b, 0, kKey); }, false, true);
}

TEST_F(Rma, AWrongKeyRangeOrRightFailsOnlyThatAccess) {
    Window open{b, pattern(kMedium), 1}, readable{b, pattern(kMedium), 2, FI_REMOTE_READ};
    Window writable{b, pattern(kMedium), 3, FI_REMOTE_WRITE},
        local{b, pattern(kMedium), 4, FI_SEND};
    Bytes bytes(kMedium);
    struct Case {
        bool writes;
        std::uint64_t key, address;
        int error;
    };
    for (const auto& [writes, key, address, error] :
         std::initializer_list<Case>{{true, 9, 0, FI_ENOKEY},
                                     {false, 4, 0, FI_ENOKEY},
                                     {true, 1, 1, FI_EFAULT},
                                     {false, 1, 1, FI_EFAULT},
                                     {true, 1, ~std::uint64_t{0}, FI_EFAULT},
                                     {true, 2, 0, FI_EACCES},
                                     {false, 3, 0, FI_EACCES}}) {
        check(writes ? fi_write(a.ep, bytes.data(), kMedium, nullptr, to_b, address, key, &bytes)
                     : fi_read(a.ep, bytes.data(), kMedium, nullptr, to_b, address, key, &bytes));
        const Event event = net.next(a);
        EXPECT_EQ(event.err, error);
        EXPECT_EQ(event.op_context, &bytes);
    }
    check(fi_inject_write(a.ep, bytes.data(), 1, to_b, 0, 9));
    EXPECT_EQ(net.next(a).err, FI_ENOKEY);
    EXPECT_TRUE(bytes == Bytes(kMedium));
    for (const Window* window : {&open, &readable, &writable, &local}) {
        EXPECT_TRUE(window->bytes == pattern(kMedium));
    }
    net.exchange(a, b);
}

TEST_F(PolledPair, ClosingARegionFailsTheAccessUnderWayAndStopsItsBytes) {
    constexpr std::size_t kSize = 4'000'000;
    for (const bool writes : {true, false}) {
        Window window{b, writes ? Bytes(kSize) : pattern(kSize), kKey};
        Bytes local = writes ? pattern(kSize) : Bytes(kSize);
        const Bytes& filled = writes ? window.bytes : local;
        check(writes ? fi_write(a.ep, local.data(), kSize, nullptr, to_b, 0, kKey, &local)
                     : fi_read(a.ep, local.data(), kSize, nullptr, to_b, 0, kKey, &local));
        net.run_until([&] { return filled.front() != std::byte{}; });
        window.close();
        Bytes{}.swap(window.bytes);  // Any further access is a use after free.
        EXPECT_EQ(net.next(a).err, FI_ECANCELED);
        EXPECT_EQ(local.back() == std::byte{}, !writes);
        net.exchange(a, b);
    }
}

TEST_F(Rma, ASendFromARegionOutlivesItsClose) {
    for (const std::size_t size : {kLarge, std::size_t{2} << 20U}) {
        Window source{a, pattern(size), 0, FI_SEND};
        Bytes received(size);
        a.send(to_b, source.bytes, 1);
        b.receive(received, 1);
        source.close();
        EXPECT_EQ(net.next(a).err, 0);
        source.bytes.assign(size, {});
        EXPECT_EQ(net.next(b).err, 0);
        EXPECT_TRUE(received == pattern(size));
    }
}

TEST_F(Rma, AShortReadThatMustWaitSeesNoLaterWrite) {
    const std::size_t size = a.info->ep_attr->max_order_war_size;
    Window window{b, pattern(kLarge), kKey};
    Bytes ahead(kLarge), read(size), zeros(size);
    check(fi_read(a.ep, ahead.data(), kLarge, nullptr, to_b, 0, kKey, &a));
    check(fi_read(a.ep, read.data(), size, nullptr, to_b, 0, kKey, &a));
    check(fi_write(a.ep, zeros.data(), size, nullptr, to_b, 0, kKey, &a));
    net.run_until([&] { return a.events.size() == 3; });
    EXPECT_EQ(read, pattern(size));
}

TEST_F(Rma, AKeyNamesOneRemoteRegionAtATimeAndKeepsItsDomainOpen) {
    Window window{b, Bytes(8), kKey};
    const Window local{b, Bytes(8), kKey, FI_SEND | FI_RECV};
    fid_mr* second = nullptr;
    const iovec piece{window.bytes.data(), 8};
    const auto register_again = [&] {
        return fi_mr_regv(b.domain, &piece, 1, FI_REMOTE_READ, 0, kKey, 0, &second, nullptr);
    };
    EXPECT_EQ(register_again(), -FI_ENOKEY);
    window.close();
    ASSERT_EQ(register_again(), 0);
    EXPECT_EQ(fi_mr_key(second), kKey);
    EXPECT_EQ(fi_mr_enable(second), 0);
    EXPECT_EQ(fi_close(&b.domain->fid), -FI_EBUSY);
    check(fi_close(&second->fid));
}

TEST_F(Rma, BasicRegionsTakePointersAndPickTheirKeys) {
    Node basic{{.edit_hints = [](fi_info& hints) { hints.domain_attr->mr_mode = 1; }}};
    const Window first{basic, pattern(8), 0}, second{basic, pattern(8, 1), 0};
    Bytes read(4);
    check(fi_read(a.ep, read.data(), 4, nullptr, a.insert(basic),
                  reinterpret_cast<std::uintptr_t>(&second.bytes[4]), fi_mr_key(second.mr), &read));
    EXPECT_EQ(net.next(a).err, 0);
    EXPECT_EQ(read, pattern(4, 5));
}

TEST_F(Rma, BadCallsAreRefused) {
    Bytes bytes(a.info->tx_attr->inject_size + 1);
    const iovec piece{bytes.data(), 8};
    const std::array<fi_rma_iov, 2> remote{{{0, 7, kKey}}};
    EXPECT_EQ(fi_inject_write(a.ep, bytes.data(), bytes.size(), to_b, 0, kKey), -FI_EMSGSIZE);
    for (const std::size_t count : {1U, 2U}) {
        const fi_msg_rma message{&piece, nullptr, 1, to_b, remote.data(), count};
        EXPECT_EQ(fi_writemsg(a.ep, &message, 0), -FI_EINVAL);
    }
}

TEST(RawKeys, OfAnyRegionMapToItsKeyAndBase) {
    for (const int mode : {0, 1}) {  // 1 is FI_MR_BASIC.
        Node node{{.edit_hints = [=](fi_info& h) { h.domain_attr->mr_mode = mode; }}};
        const Window window{node, Bytes(8), 77};
        std::array<std::uint8_t, 16> raw{};
        std::uint64_t base = 1, key = 0;
        std::size_t size = 1;
        EXPECT_EQ(fi_mr_raw_attr(window.mr, &base, raw.data(), &size, 0), -FI_ETOOSMALL);
        EXPECT_EQ(size, node.info->domain_attr->mr_key_size);
        check(fi_mr_raw_attr(window.mr, &base, raw.data(), &size, 0));
        EXPECT_EQ(fi_mr_map_raw(node.domain, base, raw.data(), size - 1, &key, 0), -FI_EINVAL);
        check(fi_mr_map_raw(node.domain, base, raw.data(), size, &key, 0));
        const Bytes written = pattern(8);
        check(fi_write(node.ep, written.data(), 8, nullptr, node.insert(node), base, key, &node));
        EXPECT_EQ(Network{&node}.next(node).err, 0);
        EXPECT_EQ(window.bytes, written);
        check(fi_mr_unmap_key(node.domain, key));
    }
}

}  // namespace
}  // namespace fabric_test
