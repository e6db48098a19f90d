// Listeners, private data, drains and lists of pieces, through the C API.
#include <cstring>

#include "c/c_api.h"

namespace uct_ud::test {
namespace {

TEST_F(CApi, AListenerLeadsClientsToAnAcceptHandlerThatMayRejectThem) {
    const uctud_accept_handler judge = [](void*, uctud_endpoint* made) {
        if (as_text(uctud_endpoint_private_data(made)) != "guest") return;
        EXPECT_EQ(uctud_endpoint_reject(made, "no guests", 9), UCTUD_OK);
    };
    uctud_iface_set_accept_handler(server, judge, nullptr);
    const uctud_address address = uctud_iface_address(server);
    uctud_listener* listener = nullptr;
    EXPECT_EQ(uctud_listener_open(nullptr, &address, 1, &listener, &error), UCTUD_INVALID_ARGUMENT);
    uctud_listener_close(listener);
    ASSERT_EQ(uctud_listener_open("127.0.0.1:0", &address, 1, &listener, &error), UCTUD_OK);
    const std::string where = "127.0.0.1:" + std::to_string(uctud_listener_port(listener));

    uctud_address found{};
    ASSERT_EQ(uctud_listener_resolve(where.c_str(), 60'000'000'000, &found, &error), UCTUD_OK);
    EXPECT_EQ(std::memcmp(&found, &address, sizeof found), 0);
    ASSERT_EQ(uctud_iface_dial(client, where.c_str(), nullptr, 0, &endpoint, &error), UCTUD_OK);
    EXPECT_EQ(flush(), UCTUD_OK);
    uctud_listener_close(listener);
    ASSERT_EQ(uctud_iface_connect_with_data(client, &address, "guest", 5, &endpoint, &error),
              UCTUD_OK);
    EXPECT_EQ(flush(), UCTUD_REJECTED);
    EXPECT_EQ(as_text(uctud_endpoint_private_data(endpoint)), "no guests");
}

TEST_F(CApi, ADrainedServerTakesNoNewClient) {
    ASSERT_EQ(send("last"), UCTUD_OK);
    ASSERT_EQ(flush(), UCTUD_OK);
    ASSERT_TRUE(run_until([this] { return uctud_iface_drain(server, nullptr) == UCTUD_OK; }));
    const uctud_address address = uctud_iface_address(server);
    ASSERT_EQ(uctud_iface_connect(client, &address, &endpoint, &error), UCTUD_OK);
    EXPECT_EQ(flush(), UCTUD_DRAINED);
}

TEST_F(CApi, OneLargeMessageIsCanceledAndAnotherIsGatheredAndScattered) {
    std::vector<uctud_offer*> offers;
    const uctud_offer_handler record = [](void* arg, uctud_message*, uctud_offer* offer) {
        static_cast<decltype(offers)*>(arg)->push_back(offer);
    };
    uctud_iface_set_offer_handler(server, kId, record, &offers);
    const std::vector<uctud_registered_bytes> pieces{{"one ", 4}, {"and two", 7}};
    std::vector<uctud_completion> sent(2);
    for (uctud_completion& completion : sent) {
        uctud_completion_init(&completion, 1, nullptr, nullptr);
        ASSERT_EQ(uctud_endpoint_am_large_iov(endpoint, kId, nullptr, 0, pieces.data(),
                                              pieces.size(), &completion),
                  UCTUD_IN_PROGRESS);
    }
    EXPECT_EQ(uctud_endpoint_cancel_large(endpoint, nullptr), UCTUD_INVALID_ARGUMENT);
    ASSERT_EQ(uctud_endpoint_cancel_large(endpoint, &sent.front()), UCTUD_OK);
    EXPECT_EQ(wait(sent.front()), UCTUD_CANCELED);
    ASSERT_TRUE(run_until([&] { return offers.size() == 2; }));

    std::string head(7, ' ');
    std::string tail(4, ' ');
    const std::vector<uctud_buffer> buffers{{head.data(), head.size()}, {tail.data(), tail.size()}};
    uctud_completion_init(&done, 1, nullptr, nullptr);
    ASSERT_EQ(uctud_offer_accept_iov(offers[1], buffers.data(), buffers.size(), &done),
              UCTUD_IN_PROGRESS);
    EXPECT_EQ(wait(done), UCTUD_OK);
    EXPECT_EQ(head + "|" + tail, "one and| two");
    EXPECT_EQ(wait(sent.back()), UCTUD_OK);
}

}  // namespace
}  // namespace uct_ud::test
