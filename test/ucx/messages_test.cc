// Sends, receive descriptors and pending requests.
#include <atomic>
#include <cstring>

#include "uct_node.h"

namespace uct_ud::test {
namespace {

using Texts = std::vector<std::string>;

struct Mtus {
    std::uint32_t sender, receiver;
};

class UctLayouts : public UctTest, public testing::WithParamInterface<Mtus> {};

TEST_P(UctLayouts, EveryLayoutAndSizeArrivesInOrderDespiteLoss) {
    profile_a.mtu = GetParam().sender;
    profile_b.mtu = GetParam().receiver;
    profile_a.late_polls = 2;
    start();
    adapter_a->on_send([count = 0](const shmverbs::Datagram&) mutable {
        return ++count % 23 == 0 ? shmverbs::Fate::kDrop : shmverbs::Fate::kDeliver;
    });
    uct_ep_h ep = a->connect(*b);
    const std::size_t most = a->attributes.cap.am.max_bcopy;
    std::string source = pattern(most, 7);
    const uct_iov_t region = a->register_memory(source);
    Done copied{1};
    Texts expected;
    const auto retry = [&](std::size_t size, const std::function<ucs_status_t()>& call) {
        ucs_status_t status = UCS_OK;
        run_until([&] { return (status = call()) != UCS_ERR_NO_RESOURCE; });
        ASSERT_GE(status, UCS_OK);
        copied.count += status == UCS_INPROGRESS ? 1 : 0;
        expected.push_back(source.substr(0, size));
    };
    for (std::size_t size = most; size >= 16; size -= std::min<std::size_t>(size, 61)) {
        std::uint64_t header = 0;
        std::memcpy(&header, source.data(), 8);
        const auto rest = static_cast<unsigned>(size - 8);
        const std::array<uct_iov_t, 2> pieces{
            {{source.data(), 4, region.memh, 4, 2}, {&source[8], rest, region.memh, 0, 1}}};
        retry(size, [&] { return uct_ep_am_short(ep, 0, header, &source[8], rest); });
        retry(size, [&] { return uct_ep_am_short_iov(ep, 0, pieces.data(), 2); });
        retry(size, [&] { return try_send(ep, source.substr(0, size)); });
        retry(size, [&] { return uct_ep_am_zcopy(ep, 0, &header, 8, &pieces[1], 1, 0, &copied); });
        retry(size, [&] { return uct_ep_am_zcopy(ep, 0, {}, 0, pieces.data(), 2, 0, &copied); });
    }
    flush(ep);
    a->deregister_memory(region);
    source = pattern(a->attributes.cap.am.max_short, 8);
    for (std::size_t size = source.size(); size > most; size -= std::min<std::size_t>(size, 333)) {
        const std::array<uct_iov_t, 2> pieces{
            {{source.data(), 5, {}, 0, 1}, {&source[5], size - 5, {}, 0, 1}}};
        retry(size, [&] { return uct_ep_am_short_iov(ep, 0, pieces.data(), 2); });
    }
    retry(0, [&] { return try_send(ep, ""); });
    flush(ep);
    EXPECT_EQ(copied.count, 1);
    EXPECT_EQ(copied.status, UCS_OK);
    run_until([&] { return b->received.size() == expected.size(); });
    EXPECT_TRUE(b->received == expected);
}

INSTANTIATE_TEST_SUITE_P(, UctLayouts,
                         testing::Values(Mtus{4096, 4096}, Mtus{4096, 1024}, Mtus{256, 4096}),
                         [](const auto& test) {
                             return "From" + std::to_string(test.param.sender) + "To" +
                                    std::to_string(test.param.receiver);
                         });

class UctMessages : public UctTest {};

TEST_F(UctMessages, FullPacketsArriveThoughTheSenderMakesNoFurtherCall) {
    const Variable linger{"UCTUD_LINGER", "20ms"};  // Nobody answers the close.
    const Variable no_thread{"UCTUD_BACKGROUND_PROGRESS", "off"};
    start();
    uct_ep_h ep = a->connect(*b);
    flush(ep);
    const Texts full(3, pattern(a->attributes.cap.am.max_bcopy, 1));
    for (const std::string& message : full) ASSERT_EQ(try_send(ep, message), UCS_OK);
    wait_until([&] { return b->received.size() == full.size(); }, [&] { b->progress(); });
    EXPECT_TRUE(b->received == full);
}

TEST_F(UctMessages, SendsThatShareACompletionLowerItOnceEach) {
    start();
    uct_ep_h ep = a->connect(*b);
    std::string payload = pattern(100, 1);
    const uct_iov_t region = a->register_memory(payload);
    constexpr int kCount = 100;
    Done done{kCount + 1};
    for (int i = 0; i < kCount; ++i) {
        run_until([&] { return uct_ep_am_zcopy(ep, 0, {}, 0, &region, 1, 0, &done) >= UCS_OK; });
    }
    flush(ep);
    EXPECT_EQ(done.count, 1);
    EXPECT_EQ(done.calls, 0);
    run_until([&] { return b->received.size() == kCount; });
}

TEST_F(UctMessages, BadSendsAreRefusedWithAReason) {
    start();
    uct_ep_h ep = a->connect(*b);
    const std::string large(a->attributes.cap.am.max_short, 'x');
    EXPECT_EQ(uct_ep_am_short(ep, 0, 0, large.data(), static_cast<unsigned>(large.size())),
              UCS_ERR_INVALID_PARAM);
    EXPECT_TRUE(Log::has("at most " + std::to_string(large.size()) + " bytes"));
    EXPECT_EQ(try_send(ep, "x", UCT_AM_ID_MAX), UCS_ERR_INVALID_PARAM);
    EXPECT_TRUE(Log::has("id 32"));
    const std::vector<uct_iov_t> pieces(a->attributes.cap.am.max_iov + 1);
    EXPECT_EQ(uct_ep_am_short_iov(ep, 0, pieces.data(), pieces.size()), UCS_ERR_INVALID_PARAM);
    EXPECT_TRUE(Log::has("pieces"));
    EXPECT_EQ(uct_ep_put_short(ep, "x", 1, 0, 0), UCS_ERR_UNSUPPORTED);
    send(ep, "good");
    run_until([&] { return !b->received.empty(); });
    EXPECT_EQ(b->received, Texts{"good"});
}

TEST_F(UctMessages, KeptMessagesHaveHeadroomAndNeverHoldTheSenderBack) {
    constexpr std::size_t kHeadroom = 88;
    constexpr std::size_t kCount = 5000;
    start({.headroom = kHeadroom});
    std::vector<std::pair<char*, std::size_t>> kept;
    std::size_t arrived = 0;
    b->set_handler(1, [&](char* data, std::size_t /*size*/, unsigned flags) {
        const std::size_t number = arrived++;
        if ((flags & UCT_CB_PARAM_FLAG_DESC) == 0) return UCS_OK;
        std::memset(data - kHeadroom, 0xee, kHeadroom);
        kept.emplace_back(data, number);
        return UCS_INPROGRESS;
    });
    uct_ep_h ep = a->connect(*b);
    for (int round = 1; round <= 2; ++round) {
        for (std::size_t i = arrived; i < kCount * round; ++i) send(ep, pattern(100, i), 1);
        run_until([&] { return arrived == kCount * round; });
        EXPECT_GE(kept.size(), 100U);
        for (const auto& [data, number] : std::exchange(kept, {})) {
            ASSERT_EQ(std::string(data, 100), pattern(100, number));
            ASSERT_EQ(std::string(data - kHeadroom, kHeadroom), std::string(kHeadroom, '\xee'));
            uct_iface_release_desc(data - kHeadroom);
        }
    }
}

TEST_F(UctMessages, MemoryThatCannotBePinnedIsCopied) {
    const auto at_limit = std::make_shared<std::atomic<bool>>(false);
    rig.on_call([at_limit](const shmverbs::Call& call) {
        return *at_limit && call.function.starts_with("ibv_reg_mr") ? ENOMEM : 0;
    });
    start();
    std::string payload = pattern(3000, 1);
    *at_limit = true;
    const uct_iov_t region = a->register_memory(payload);
    *at_limit = false;
    uct_ep_h ep = a->connect(*b);
    Done done;
    EXPECT_EQ(uct_ep_am_zcopy(ep, 0, nullptr, 0, &region, 1, 0, &done), UCS_OK);
    std::ranges::fill(payload, 0);
    run_until([&] { return !b->received.empty(); });
    EXPECT_EQ(b->received, Texts{pattern(3000, 1)});
}

TEST_F(UctMessages, DataHasTheAlignmentThatWasAskedFor) {
    start({.alignment = 256});
    Texts aligned;
    b->set_handler(1, [&](char* data, std::size_t size, unsigned /*flags*/) {
        if (reinterpret_cast<std::uintptr_t>(data) % 256 == 0) aligned.emplace_back(data, size);
        return UCS_OK;
    });
    uct_ep_h ep = a->connect(*b);
    for (const char* text : {"red", "green", "blue"}) send(ep, text, 1);
    send(ep, "end");
    run_until([&] { return !b->received.empty(); });
    EXPECT_EQ(aligned, (Texts{"red", "green", "blue"}));
}

TEST_F(UctMessages, AnOffsetWithoutAnAlignmentIsRefused) {
    start();
    constexpr std::uint64_t kOffset = UCT_IFACE_PARAM_FIELD_AM_ALIGN_OFFSET;
    EXPECT_EQ(a->open_another(kOffset | UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT), UCS_OK);
    EXPECT_EQ(a->open_another(kOffset), UCS_ERR_INVALID_PARAM);
    EXPECT_TRUE(Log::has("needs am_alignment"));
}

TEST_F(UctMessages, ARequestCompletesBeforeItsReplyIsHandled) {
    start();
    uct_ep_h ep = a->connect(*b);
    uct_ep_h back = b->connect(*a);
    flush(ep);
    std::string request = pattern(500, 1);
    const uct_iov_t region = a->register_memory(request);
    b->set_handler(1, [&](char*, std::size_t, unsigned) { return try_send(back, "reply", 1); });
    // In every other round it is the background thread that gets the reply.
    for (int round = 0; round < 6; ++round) {
        Done done;
        std::optional<int> completed_first;
        a->set_handler(
            1, [&](char*, std::size_t, unsigned) { return completed_first = done.calls, UCS_OK; });
        ASSERT_EQ(uct_ep_am_zcopy(ep, 1, nullptr, 0, &region, 1, 0, &done), UCS_INPROGRESS);
        if (round % 2 == 1) {
            wait_until([&] { return b->progress() > 0; });
            wait_until([&] { return uct_ep_flush(back, 0, nullptr) == UCS_OK; },
                       [&] { b->progress(); });
        }
        run_until([&] { return completed_first && done.calls == 1; });
        EXPECT_EQ(completed_first, 1) << round;
    }
}

TEST_F(UctMessages, PendingRequestsRunInOrderAndAreNotOvertaken) {
    start();
    uct_ep_h ep = a->connect(*b);
    int parts = 0;
    Request first{[&] {
        const ucs_status_t status = try_send(ep, "first");
        return status == UCS_OK && ++parts < 2 ? UCS_INPROGRESS : status;
    }};
    Request second{[&] { return try_send(ep, "second"); }};
    EXPECT_EQ(uct_ep_pending_add(ep, &first, 0), UCS_ERR_BUSY);
    Texts expected(fill(ep), "filler");
    ASSERT_EQ(uct_ep_pending_add(ep, &first, 0), UCS_OK);
    ASSERT_EQ(uct_ep_pending_add(ep, &second, 0), UCS_OK);
    EXPECT_EQ(uct_ep_flush(ep, 0, nullptr), UCS_ERR_NO_RESOURCE);
    send(ep, "last");
    expected.insert(expected.end(), {"first", "first", "second", "last"});
    run_until([&] { return b->received.size() == expected.size(); });
    EXPECT_EQ(b->received, expected);
}

TEST_F(UctMessages, PurgeReturnsPendingRequestsUnsent) {
    start();
    uct_ep_h ep = a->connect(*b);
    const std::size_t sent = fill(ep);
    Request request{[&] { return try_send(ep, "purged"); }};
    ASSERT_EQ(uct_ep_pending_add(ep, &request, 0), UCS_OK);
    std::vector<uct_pending_req_t*> purged;
    uct_ep_pending_purge(
        ep,
        [](uct_pending_req_t* one, void* all) {
            static_cast<decltype(&purged)>(all)->push_back(one);
        },
        &purged);
    EXPECT_EQ(purged, std::vector<uct_pending_req_t*>{&request});
    Done done;
    ASSERT_EQ(uct_ep_flush(ep, 0, &done), UCS_INPROGRESS);
    run_until([&] { return done.calls == 1 && b->received.size() >= sent; });
    EXPECT_EQ(b->received, Texts(sent, "filler"));
}

TEST_F(UctMessages, APendingRequestMayDestroyItsEndpoint) {
    start();
    uct_ep_h ep = a->connect(*b);
    const std::size_t sent = fill(ep);
    Request request{[&] {
        const ucs_status_t status = try_send(ep, "last");
        if (status == UCS_OK) uct_ep_destroy(ep);
        return status;
    }};
    ASSERT_EQ(uct_ep_pending_add(ep, &request, 0), UCS_OK);
    run_until([&] { return b->received.size() == sent + 1; });
    EXPECT_EQ(b->received.back(), "last");
}

TEST_F(UctMessages, FlushesWaitForThePeer) {
    start();
    uct_ep_h ep = a->connect(*b);
    flush(ep);
    EXPECT_EQ(uct_iface_flush(a->iface, 0, nullptr), UCS_OK);
    cut_off(*adapter_a);
    send(ep, "one");
    EXPECT_EQ(uct_ep_fence(ep, 0), UCS_OK);
    Done done;
    ASSERT_EQ(uct_ep_flush(ep, 0, &done), UCS_INPROGRESS);
    for (int i = 0; i < 1000; ++i) step();
    EXPECT_EQ(done.calls, 0);
    EXPECT_EQ(uct_iface_flush(a->iface, 0, nullptr), UCS_INPROGRESS);
    cut_off(*adapter_a, false);
    run_until([&] { return uct_iface_flush(a->iface, 0, nullptr) == UCS_OK; });
    EXPECT_EQ(done.calls, 1);
    EXPECT_EQ(done.status, UCS_OK);
    run_until([&] { return b->received == Texts{"one"}; });
}

}  // namespace
}  // namespace uct_ud::test
