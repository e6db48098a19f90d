// A zero-copy request completes before the handler of its reply runs.
#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

class ReplyOrder : public WireTest {
  protected:
    /// Each reply is a zero-copy send too, which asks for an ACK at once.
    void exchange(int rounds, bool from_handler) {
        Node& client = add();
        Node& server = add();
        Stream& requests = establish(client, server);
        Stream& replies = reverse(requests);
        Done* request = nullptr;
        const auto reply = [&] {
            const Memory text = memory(server, 100);
            ASSERT_EQ(replies.try_send_from(text.bytes, text.region, &done()), Status::kInProgress);
        };
        if (from_handler) server.on_message = [&](Message& /*message*/) { reply(); };
        client.on_message = [&](Message& /*message*/) { EXPECT_TRUE(request->fired); };
        net().faults().loss = loss;
        for (int round = 0; round < rounds; ++round) {
            const Memory text = memory(client, 100);
            request = &done();
            ASSERT_EQ(requests.try_send_from(text.bytes, text.region, request),
                      Status::kInProgress);
            ASSERT_TRUE(wait([&] { return requests.is_delivered(); }));
            if (!from_handler) reply();
            ASSERT_TRUE(deliver(replies));
        }
    }

    double loss = 0;
};

TEST_F(ReplyOrder, HoldsForAReplyFromTheHandler) { exchange(20, true); }

TEST_F(ReplyOrder, HoldsWhileTheDeviceIsSlowerThanThePeer) {
    options.device.completion_delay = 100 * kMicrosecond;
    exchange(20, true);
}

TEST_F(ReplyOrder, HoldsWhenAcksAndRepliesAreLost) {
    loss = 0.2;
    exchange(300, false);
}

}  // namespace
}  // namespace uct_ud::test
