// Buffers that take several messages.
#include "node.h"

namespace fabric_test {
namespace {

class MultiReceive : public PolledPair {
  protected:
    void post(Bytes& buffer) {
        const iovec piece{buffer.data(), buffer.size()};
        const fi_msg message{&piece, nullptr, 1, FI_ADDR_UNSPEC, &buffer};
        check(fi_recvmsg(b.ep, &message, FI_MULTI_RECV));
    }
    void inject(std::size_t size, std::size_t seed = 0) {
        check(fi_inject(a.ep, pattern(size, seed).data(), size, to_b));
    }
    void expect_next(Bytes& buffer, std::size_t offset, const Bytes& sent, bool last) {
        const Event event = net.next(b);
        EXPECT_EQ(event.op_context, &buffer);
        EXPECT_EQ(event.flags, FI_RECV | FI_MSG | (last ? FI_MULTI_RECV : 0));
        ASSERT_EQ(event.buf, &buffer[offset]);
        ASSERT_EQ(event.len, sent.size());
        EXPECT_TRUE(std::equal(sent.begin(), sent.end(), &buffer[offset]));
    }
};

TEST_F(MultiReceive, ABufferIsFilledUntilLessThanTheMinimumIsLeft) {
    std::size_t minimum = 30, size = sizeof minimum;
    check(fi_setopt(&b.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &minimum, size));
    minimum = 0;
    check(fi_getopt(&b.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &minimum, &size));
    EXPECT_EQ(minimum, 30U);
    for (const bool expected : {true, false}) {
        Bytes first(70), second(40);
        for (std::size_t i = 0; !expected && i < 4; ++i) inject(20, i);
        net.exchange(a, b);
        post(first);
        post(second);
        for (std::size_t i = 0; expected && i < 4; ++i) inject(20, i);
        for (std::size_t i = 0; i < 3; ++i) expect_next(first, 20 * i, pattern(20, i), i == 2);
        expect_next(second, 0, pattern(20, 3), true);
    }
}

TEST_F(MultiReceive, AMessageThatDoesNotFitTheRestGoesToTheNextBuffer) {
    Bytes first(300), second(300), too_small(100);
    for (Bytes* buffer : {&first, &second, &too_small}) post(*buffer);
    for (const std::size_t size : {100U, 290U, 101U}) inject(size);
    expect_next(first, 0, pattern(100), false);
    const Event release = net.next(b);
    EXPECT_EQ(release.op_context, &first);
    EXPECT_EQ(release.flags, FI_MULTI_RECV);
    expect_next(second, 0, pattern(290), true);
    EXPECT_EQ(net.next(b).err, FI_ETRUNC);
    EXPECT_EQ(net.next(b).flags, FI_MULTI_RECV);
}

TEST_F(MultiReceive, ABufferIsGivenBackOnlyOnceALongMessageInItIsWhole) {
    for (const bool cancels : {false, true}) {
        Bytes sent = pattern(kLarge), buffer(kLarge + (cancels ? 1000 : 8));
        check(fi_send(a.ep, sent.data(), kLarge, nullptr, to_b, &sent));
        inject(8);
        net.exchange(a, b);
        const std::size_t no_minimum = 0;
        check(fi_setopt(&b.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &no_minimum, 8));
        post(buffer);
        if (cancels) check(fi_cancel(&b.ep->fid, &buffer));
        expect_next(buffer, kLarge, pattern(8), false);
        expect_next(buffer, 0, sent, !cancels);
        if (!cancels) continue;
        const Event event = net.next(b);
        EXPECT_EQ(event.err, FI_ECANCELED);
        EXPECT_EQ(event.flags, FI_MULTI_RECV);
    }
}

}  // namespace
}  // namespace fabric_test
