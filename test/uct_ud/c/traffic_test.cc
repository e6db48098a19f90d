// The C API for sending, receiving, waiting and failing.
#include <poll.h>

#include <algorithm>
#include <cstring>

#include "c/c_api.h"

namespace uct_ud::test {
namespace {

using Texts = std::vector<std::string>;

TEST_F(CApi, CopyingSendsArriveInOrder) {
    const std::vector<uctud_bytes> pieces{{"gre", 3}, {nullptr, 0}, {"en", 2}};
    const uctud_pack_callback pack = [](void* arg, void* buffer, std::size_t capacity) {
        return static_cast<std::string*>(arg)->copy(static_cast<char*>(buffer), capacity);
    };
    std::string blue = "blue";
    uctud_iface_begin_batch(client);
    EXPECT_EQ(send("red"), UCTUD_OK);
    EXPECT_EQ(uctud_endpoint_fence(endpoint), UCTUD_OK);
    EXPECT_EQ(uctud_endpoint_am_short_iov(endpoint, kId, pieces.data(), pieces.size()), UCTUD_OK);
    EXPECT_EQ(uctud_iface_fence(client), UCTUD_OK);
    EXPECT_EQ(uctud_endpoint_am_bcopy(endpoint, kId, pack, &blue), UCTUD_OK);
    uctud_iface_end_batch(client);
    uctud_completion_init(&done, 1, nullptr, nullptr);
    ASSERT_EQ(uctud_iface_flush(client, &done), UCTUD_IN_PROGRESS);
    EXPECT_EQ(wait(done), UCTUD_OK);
    EXPECT_EQ(received, (Texts{"red", "green", "blue"}));
}

TEST_F(CApi, ShortSendTakesAnyNumberOfPiecesUpToTheSizeLimit) {
    const std::size_t limit = uctud_endpoint_max_message(endpoint);
    const std::vector<uctud_bytes> pieces(limit + 1, {"x", 1});
    EXPECT_EQ(uctud_endpoint_am_short_iov(endpoint, kId, pieces.data(), limit + 1),
              UCTUD_TOO_LARGE);
    for (const std::size_t count : {std::size_t{8}, std::size_t{9}, limit}) {
        ASSERT_EQ(uctud_endpoint_am_short_iov(endpoint, kId, pieces.data(), count), UCTUD_OK);
        ASSERT_EQ(flush(), UCTUD_OK);
        EXPECT_EQ(received.back(), std::string(count, 'x'));
    }
}

TEST_F(CApi, EagerSendTakesAnyNumberOfPiecesUpToItsLimit) {
    std::string text;
    while (text.size() <= UCTUD_MAX_EAGER) text += std::to_string(text.size());
    EXPECT_EQ(uctud_endpoint_am_eager(endpoint, kId, text.data(), UCTUD_MAX_EAGER + 1),
              UCTUD_TOO_LARGE);
    ASSERT_EQ(uctud_endpoint_am_eager(endpoint, kId, text.data(), UCTUD_MAX_EAGER), UCTUD_OK);
    Texts expected{text.substr(0, UCTUD_MAX_EAGER)};
    for (const std::size_t count : {0U, 8U, 9U, 300U}) {
        std::vector<uctud_bytes> pieces;
        for (std::size_t i = 0; i < count; ++i) pieces.push_back({&text[400 * i], 400});
        ASSERT_EQ(flush(), UCTUD_OK);
        ASSERT_EQ(uctud_endpoint_am_eager_iov(endpoint, kId, pieces.data(), count), UCTUD_OK);
        expected.push_back(text.substr(0, 400 * count));
    }
    ASSERT_EQ(flush(), UCTUD_OK);
    EXPECT_TRUE(received == expected);
}

TEST_F(CApi, PartHandlerIsToldWhereEachPartBelongs) {
    const uctud_message_handler describe = [](void* arg, uctud_message* part) {
        static_cast<Texts*>(arg)->push_back(std::to_string(uctud_message_data(part).size) + " at " +
                                            std::to_string(uctud_message_offset(part)) + " of " +
                                            std::to_string(uctud_message_whole_size(part)) +
                                            (uctud_message_is_last_part(part) ? ", last" : ""));
    };
    uctud_iface_set_part_handler(server, kId, describe, &received);
    const std::string text(2500, 'x');
    ASSERT_EQ(uctud_endpoint_am_eager(endpoint, kId, text.data(), text.size()), UCTUD_OK);
    ASSERT_EQ(flush(), UCTUD_OK);
    EXPECT_EQ(received,
              (Texts{"1000 at 0 of 2500", "1000 at 1000 of 2500", "500 at 2000 of 2500, last"}));
}

TEST_F(CApi, MarkIsDeliveredOnceTheHandlerHasRun) {
    const std::uint32_t before = uctud_endpoint_mark(endpoint);
    ASSERT_EQ(send("red"), UCTUD_OK);
    const std::uint32_t after = uctud_endpoint_mark(endpoint);
    EXPECT_TRUE(uctud_endpoint_has_delivered(endpoint, before));
    EXPECT_FALSE(uctud_endpoint_has_delivered(endpoint, after));
    ASSERT_TRUE(run_until([&] { return uctud_endpoint_has_delivered(endpoint, after); }));
    EXPECT_EQ(received, Texts{"red"});
}

TEST_F(CApi, ZeroCopySendsShareACompletionThatMayFreeItself) {
    const std::string payload = "0123456789";
    uctud_region* region = nullptr;
    ASSERT_EQ(uctud_iface_register_memory(client, payload.data(), payload.size(), &region, &error),
              UCTUD_OK);
    const std::vector<uctud_registered_bytes> pieces{{&payload[5], 5, region},
                                                     {payload.data(), 2, region}};
    struct Operation {
        uctud_completion completion;
        std::vector<uctud_status>* outcomes;
    };
    std::vector<uctud_status> outcomes;
    auto* operation = new Operation{{}, &outcomes};
    const uctud_completion_callback finish = [](void* arg, uctud_status status) {
        static_cast<Operation*>(arg)->outcomes->push_back(status);
        delete static_cast<Operation*>(arg);
    };
    uctud_completion_init(&operation->completion, 0, finish, operation);
    for (const char* header : {"a", "b"}) {
        uctud_completion_add(&operation->completion, 1);
        EXPECT_EQ(uctud_endpoint_am_zcopy(endpoint, kId, header, 1, pieces.data(), pieces.size(),
                                          &operation->completion),
                  UCTUD_IN_PROGRESS);
    }
    EXPECT_EQ(uctud_iface_deregister_memory(client, region), UCTUD_BUSY);
    EXPECT_EQ(flush(), UCTUD_OK);
    EXPECT_EQ(outcomes, std::vector<uctud_status>{UCTUD_OK});
    EXPECT_EQ(received, (Texts{"a5678901", "b5678901"}));
    EXPECT_EQ(uctud_iface_deregister_memory(client, region), UCTUD_OK);
}

TEST_F(CApi, ZeroCopySendTakesMaxIovPiecesAndNoMore) {
    uctud_capabilities capabilities;
    uctud_iface_capabilities(client, &capabilities, sizeof capabilities);
    const char byte = 'z';
    uctud_region* region = nullptr;
    ASSERT_EQ(uctud_iface_register_memory(client, &byte, 1, &region, nullptr), UCTUD_OK);
    const std::vector<uctud_registered_bytes> pieces(1000, {&byte, 1, region});
    const auto send_pieces = [&](std::size_t count) {
        return uctud_endpoint_am_zcopy(endpoint, kId, nullptr, 0, pieces.data(), count, nullptr);
    };
    EXPECT_LT(send_pieces(capabilities.max_iov + 1), 0);
    EXPECT_EQ(send_pieces(pieces.size()), send_pieces(capabilities.max_iov + 1));
    EXPECT_EQ(send_pieces(capabilities.max_iov), UCTUD_IN_PROGRESS);
    EXPECT_EQ(flush(), UCTUD_OK);
    EXPECT_EQ(received, Texts{std::string(capabilities.max_iov, 'z')});
}

TEST_F(CApi, LargeMessageIsAcceptedOrDeclined) {
    std::vector<uctud_offer*> offers;
    const uctud_offer_handler record = [](void* arg, uctud_message* header, uctud_offer* offer) {
        EXPECT_EQ(as_text(uctud_message_data(header)), "tag");
        static_cast<decltype(offers)*>(arg)->push_back(offer);
    };
    uctud_iface_set_offer_handler(server, kId, record, &offers);
    ASSERT_GE(uctud_endpoint_max_large_header(endpoint), 3U);
    std::string payload;
    for (int i = 0; i < 20000; ++i) payload += std::to_string(i);
    std::vector<uctud_completion> sent(2);
    for (uctud_completion& completion : sent) {
        uctud_completion_init(&completion, 1, nullptr, nullptr);
        ASSERT_EQ(uctud_endpoint_am_large(endpoint, kId, "tag", 3, payload.data(), payload.size(),
                                          nullptr, &completion),
                  UCTUD_IN_PROGRESS);
    }
    ASSERT_TRUE(run_until([&] { return offers.size() == 2; }));

    std::string buffer(uctud_offer_size(offers[0]), ' ');
    EXPECT_EQ(uctud_offer_accept(offers[0], buffer.data(), buffer.size(), nullptr),
              UCTUD_INVALID_ARGUMENT);
    uctud_completion_init(&done, 1, nullptr, nullptr);
    EXPECT_EQ(uctud_offer_accept(offers[0], buffer.data(), buffer.size(), &done),
              UCTUD_IN_PROGRESS);
    uctud_offer_decline(offers[1]);
    EXPECT_EQ(wait(done), UCTUD_OK);
    EXPECT_TRUE(buffer == payload);
    EXPECT_EQ(wait(sent[0]), UCTUD_OK);
    EXPECT_EQ(wait(sent[1]), UCTUD_DECLINED);
}

TEST_F(CApi, HandlerKeepsAMessageAndLearnsItsEndpoint) {
    struct Kept {
        uctud_bytes bytes;
        uctud_descriptor* descriptor;
        uctud_endpoint* from;
    } kept{};
    const uctud_message_handler keep = [](void* arg, uctud_message* message) {
        auto& into = *static_cast<Kept*>(arg);
        into.descriptor = uctud_message_keep(message, &into.bytes);
        into.from = uctud_message_endpoint(message);
    };
    uctud_iface_set_handler(server, 1, keep, &kept);
    ASSERT_EQ(uctud_endpoint_am_short(endpoint, 1, "kept", 4), UCTUD_OK);
    ASSERT_EQ(send("later"), UCTUD_OK);
    ASSERT_EQ(flush(), UCTUD_OK);
    EXPECT_EQ(as_text(kept.bytes), "kept");
    EXPECT_EQ(uctud_endpoint_iface(kept.from), server);
    uctud_descriptor_release(kept.descriptor);
}

TEST_F(CApi, PendingRequestIsPurgedOrGetsItsTurn) {
    struct Request {
        uctud_pending pending;
        uctud_endpoint* endpoint;
        uctud_status turn = UCTUD_IN_PROGRESS;
    } request{.endpoint = endpoint};
    const uctud_pending_callback retry = [](void* arg, uctud_status turn) {
        auto& self = *static_cast<Request*>(arg);
        self.turn = turn;
        return turn == UCTUD_OK ? uctud_endpoint_am_short(self.endpoint, kId, "last", 4) : turn;
    };
    uctud_pending_init(&request.pending, retry, &request);
    EXPECT_EQ(uctud_endpoint_add_pending(endpoint, &request.pending), UCTUD_BUSY);
    while (send("filler") == UCTUD_OK) continue;

    ASSERT_EQ(uctud_endpoint_add_pending(endpoint, &request.pending), UCTUD_OK);
    EXPECT_EQ(uctud_endpoint_purge_pending(endpoint), UCTUD_OK);
    EXPECT_EQ(request.turn, UCTUD_CANCELED);

    ASSERT_EQ(uctud_endpoint_add_pending(endpoint, &request.pending), UCTUD_OK);
    EXPECT_TRUE(run_until([&] { return !received.empty() && received.back() == "last"; }));
    EXPECT_EQ(request.turn, UCTUD_OK);
}

TEST_F(CApi, EndpointsPairByTheirAddresses) {
    uctud_endpoint* other = nullptr;
    ASSERT_EQ(uctud_iface_create_endpoint(client, &endpoint, &error), UCTUD_OK);
    ASSERT_EQ(uctud_iface_create_endpoint(server, &other, &error), UCTUD_OK);
    const uctud_address own_address = uctud_endpoint_address(endpoint);
    const uctud_address other_address = uctud_endpoint_address(other);
    ASSERT_EQ(uctud_endpoint_connect(endpoint, &other_address, &error), UCTUD_OK);
    ASSERT_EQ(uctud_endpoint_connect(other, &own_address, &error), UCTUD_OK);
    ASSERT_EQ(send("paired"), UCTUD_OK);
    EXPECT_EQ(flush(), UCTUD_OK);
    EXPECT_EQ(received, Texts{"paired"});
}

TEST_F(CApi, AdoptedEndpointReportsThatItsPeerClosed) {
    ASSERT_EQ(flush(), UCTUD_OK);
    uctud_endpoint* accepted = nullptr;
    const uctud_accept_handler adopt = [](void* arg, uctud_endpoint* incoming) {
        uctud_endpoint_adopt(incoming);
        *static_cast<uctud_endpoint**>(arg) = incoming;
    };
    const uctud_error_handler record = [](void* arg, uctud_endpoint* failed,
                                          const uctud_error* why) {
        uctud_endpoint_set_user_data(failed, arg);
        *static_cast<uctud_error*>(arg) = {why->status};
        std::strncpy(static_cast<uctud_error*>(arg)->message, why->message, sizeof why->message);
    };
    uctud_error reported{};
    uctud_iface_set_accept_handler(server, adopt, &accepted);
    uctud_iface_set_error_handler(server, record, &reported);
    const uctud_address address = uctud_iface_address(server);
    uctud_endpoint* second = nullptr;
    ASSERT_EQ(uctud_iface_connect(client, &address, &second, nullptr), UCTUD_OK);
    ASSERT_TRUE(run_until([&] { return accepted != nullptr; }));

    EXPECT_EQ(uctud_endpoint_close(second, 256, nullptr), UCTUD_INVALID_ARGUMENT);
    EXPECT_GE(uctud_endpoint_close(second, UCTUD_CLOSE_GRACEFUL, nullptr), 0);
    ASSERT_TRUE(run_until([&] { return reported.status != UCTUD_OK; }));
    EXPECT_EQ(reported.status, UCTUD_CLOSED_BY_PEER);
    EXPECT_EQ(uctud_endpoint_user_data(accepted), &reported);
    EXPECT_EQ(uctud_endpoint_status(accepted, &error), UCTUD_CLOSED_BY_PEER);
    EXPECT_STRNE(error.message, "");
    EXPECT_STREQ(reported.message, error.message);
    uctud_iface_set_error_handler(server, nullptr, nullptr);
}

TEST_F(CApi, MissingHandlerFailsTheEndpointAndIsLogged) {
    std::vector<uctud_log_level> levels;
    const uctud_log_handler log = [](void* arg, uctud_log_level level, const char* text) {
        EXPECT_STRNE(text, "");
        static_cast<decltype(levels)*>(arg)->push_back(level);
    };
    uctud_iface_set_log_handler(client, UCTUD_LOG_WARNING, log, &levels);
    uctud_iface_set_handler(server, kId, nullptr, nullptr);
    ASSERT_EQ(send("unwanted"), UCTUD_OK);
    EXPECT_TRUE(run_until([&] { return uctud_endpoint_status(endpoint, nullptr) != UCTUD_OK; }));
    uctud_iface_set_log_handler(client, UCTUD_LOG_ERROR, nullptr, nullptr);
    EXPECT_EQ(send("more"), UCTUD_NO_HANDLER);
    ASSERT_FALSE(levels.empty());
    EXPECT_LE(levels.front(), UCTUD_LOG_WARNING);
}

TEST_F(CApi, CheckSucceedsUntilTheEndpointIsCanceled) {
    uctud_completion_init(&done, 1, nullptr, nullptr);
    ASSERT_EQ(uctud_endpoint_check(endpoint, &done), UCTUD_IN_PROGRESS);
    EXPECT_EQ(wait(done), UCTUD_OK);

    uctud_completion_init(&done, 1, nullptr, nullptr);
    ASSERT_EQ(uctud_endpoint_check(endpoint, &done), UCTUD_IN_PROGRESS);
    EXPECT_GE(uctud_endpoint_cancel(endpoint, nullptr), 0);
    EXPECT_EQ(wait(done), UCTUD_CANCELED);
}

TEST_F(CApi, ArmedDescriptorWakesForAMessage) {
    pollfd event{.events = POLLIN};
    ASSERT_EQ(uctud_iface_event_fd(server, &event.fd, &error), UCTUD_OK);
    ASSERT_EQ(flush(), UCTUD_OK);
    ASSERT_TRUE(run_until([&] { return uctud_iface_arm(server) == UCTUD_OK; }));
    ASSERT_EQ(send("wake up"), UCTUD_OK);
    EXPECT_EQ(poll(&event, 1, 20000), 1);
    EXPECT_TRUE(run_until([&] { return received == Texts{"wake up"}; }));
}

TEST_F(CApi, ListsEndpointsWithTheirPeersAndCounts) {
    ASSERT_EQ(send("hello"), UCTUD_OK);
    ASSERT_EQ(flush(), UCTUD_OK);
    EXPECT_EQ(uctud_iface_endpoints(server, nullptr, 0), 1U);
    std::array<uctud_endpoint*, 2> listed{};
    ASSERT_EQ(uctud_iface_endpoints(client, listed.data(), listed.size()), 1U);
    EXPECT_EQ(listed, (std::array<uctud_endpoint*, 2>{endpoint, nullptr}));

    std::string name(uctud_endpoint_peer_name(endpoint, nullptr, 0), ' ');
    uctud_endpoint_peer_name(endpoint, name.data(), name.size() + 1);
    EXPECT_NE(name.find(" pid " + std::to_string(getpid()) + " ("), std::string::npos) << name;

    std::vector<uctud_stat> stats(uctud_endpoint_stats(endpoint, nullptr, 0));
    uctud_endpoint_stats(endpoint, stats.data(), stats.size());
    const auto bytes = std::ranges::find(stats, std::string_view{"bytes_sent"}, &uctud_stat::name);
    ASSERT_NE(bytes, stats.end());
    EXPECT_EQ(bytes->value, 5U);
}

TEST_F(CApi, HandlerMayCloseItsInterface) {
    const uctud_message_handler close = [](void* arg, uctud_message*) {
        auto*& iface = *static_cast<uctud_iface**>(arg);
        EXPECT_EQ(uctud_iface_close(iface), UCTUD_IN_PROGRESS);
        iface = nullptr;
    };
    uctud_iface_set_handler(server, kId, close, &server);
    ASSERT_EQ(send("stop"), UCTUD_OK);
    EXPECT_TRUE(run_until([&] { return server == nullptr; }));
}

}  // namespace
}  // namespace uct_ud::test
