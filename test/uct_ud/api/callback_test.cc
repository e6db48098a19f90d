// The pending queue, and calls from inside callbacks.
#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

UCTUD_ON_EVERY_DATAPATH(Pending);
UCTUD_ON_EVERY_DATAPATH(Callbacks);

Status send_text(Endpoint& endpoint, int number) {
    return endpoint.am_short(kTextId, bytes_of(std::to_string(number)));
}

Request& queue_text(Rig& rig, Endpoint& endpoint, int number) {
    Request& request = rig.request([&endpoint, number] { return send_text(endpoint, number); });
    EXPECT_EQ(endpoint.add_pending(request), Status::kOk);
    return request;
}

Texts numbers_up_to(int last) {
    Texts texts;
    for (int number = 1; number <= last; ++number) texts.push_back(std::to_string(number));
    return texts;
}

TEST_P(Pending, IsRefusedWhileASendWouldBeAccepted) {
    Node& a = add();
    Stream& ab = establish(a, add());
    Request& needless = request(ab);
    EXPECT_EQ(ab->add_pending(needless), Status::kBusy);
    run_for(kMillisecond);
    EXPECT_FALSE(needless.ended);
}

TEST_P(Pending, RequestsRunInOrderAndHoldBackEverythingElse) {
    Node& a = add();
    Node& b = add();
    Stream& ab = connect(a, b);
    ab.fill_window();
    for (int number = 1; number <= 1000; ++number) queue_text(*this, ab.endpoint(), number);
    Request& last = request([] { return Status::kOk; });
    ASSERT_EQ(ab->add_pending(last), Status::kOk);
    const Memory source = memory(a, 200);
    ASSERT_TRUE(wait([&] {
        if (last.ended) return true;
        EXPECT_EQ(ab.try_send(), Status::kNoResource);
        EXPECT_EQ(ab.try_send_from(source.bytes, source.region, nullptr), Status::kNoResource);
        EXPECT_EQ(ab->am_large(kTextId, {}, source, nullptr), Status::kNoResource);
        EXPECT_EQ(ab->flush(), Status::kNoResource);
        return false;
    }));
    ASSERT_TRUE(deliver(ab));
    EXPECT_TRUE(b.texts == numbers_up_to(1000));
}

TEST_P(Pending, ARequestWithMoreToSendStaysFirst) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    ab.fill_window();
    int next = 1;
    Request& many = request([&] {
        const Status status = send_text(ab.endpoint(), next);
        return status == Status::kOk && ++next < 700 ? Status::kInProgress : status;
    });
    ASSERT_EQ(ab->add_pending(many), Status::kOk);
    queue_text(*this, ab.endpoint(), 700);
    ASSERT_TRUE(wait([&] { return b.texts.size() == 700; }));
    EXPECT_TRUE(b.texts == numbers_up_to(700));
}

TEST_P(Pending, ARequestMayFlushOrFreeItself) {
    Node& a = add();
    Stream& ab = establish(a, add());
    ab.fill_window();
    auto* freed = new PendingRequest{.callback = [](PendingRequest& self, Status) {
        delete &self;
        return Status::kDeclined;
    }};
    EXPECT_EQ(ab->add_pending(*freed), Status::kOk);
    Done& flushed = done();
    Request& flushing = request([&] {
        EXPECT_EQ(ab.try_send(), Status::kOk);
        EXPECT_EQ(ab->flush(&flushed), Status::kInProgress);
        return Status::kOk;
    });
    ASSERT_EQ(ab->add_pending(flushing), Status::kOk);
    EXPECT_EQ(wait(flushed), Status::kOk);
}

TEST_P(Pending, PurgeCancelsEachRequestBeforeItReturns) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    ab.fill_window();
    const Request& first = queue_text(*this, ab.endpoint(), 1);
    const Request& second = queue_text(*this, ab.endpoint(), 2);
    EXPECT_EQ(ab->purge_pending(), Status::kOk);
    EXPECT_EQ(first.outcome, Status::kCanceled);
    EXPECT_EQ(second.outcome, Status::kCanceled);
    ab.send(1);
    EXPECT_TRUE(deliver(ab));
    EXPECT_EQ(b.texts, Texts{});
}

TEST_P(Pending, PurgeLeavesTheRunningRequestToFinish) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    ab.fill_window();
    Request& running = request([&] {
        EXPECT_EQ(ab->purge_pending(), Status::kOk);
        return send_text(ab.endpoint(), 1);
    });
    ASSERT_EQ(ab->add_pending(running), Status::kOk);
    const Request& purged = queue_text(*this, ab.endpoint(), 2);
    ASSERT_TRUE(wait([&] { return running.ended; }));
    EXPECT_EQ(running.outcome, Status::kOk);
    EXPECT_EQ(purged.outcome, Status::kCanceled);
    ASSERT_TRUE(deliver(ab));
    EXPECT_EQ(b.texts, Texts{"1"});
}

TEST_P(Pending, EndpointsShareAScarcePoolFairly) {
    config.tx_buffers = 16;
    options.device.max_inline = 0;
    options.device.completion_delay = kMicrosecond;
    Node& a = add();
    Node& b = add();
    const std::vector<Stream*> streams = establish_many(a, b, 6);
    std::uint32_t total = 0;
    for (Stream* each : streams) {
        each->fill_window(500);
        Request& endless = request([each, &total] {
            const Status status = each->try_send(500);
            if (status != Status::kOk) return status;
            ++total;
            return Status::kInProgress;
        });
        // The device may give buffers back at any moment.
        Status queued = Status::kBusy;
        while ((queued = (*each)->add_pending(endless)) == Status::kBusy) each->fill_window(500);
        ASSERT_EQ(queued, Status::kOk);
    }
    ASSERT_TRUE(wait([&] { return total >= 1800; }));
    for (Stream* each : streams) {
        // In real time the shares also follow each endpoint's luck with losses and pauses.
        if (medium() == Medium::kSim) {
            EXPECT_GE(each->sent(), total / 6 * 3 / 4);
        }
        EXPECT_TRUE(wait([&] { return each->sent() >= 300; }));
    }
}

enum class From : std::uint8_t { kMessage, kOffer, kAccept, kError, kCompletion, kRequest };
constexpr std::array kEveryCallback{From::kMessage, From::kOffer,      From::kAccept,
                                    From::kError,   From::kCompletion, From::kRequest};

/// Has `action` run once, in a callback of `node` about an endpoint to `peer`.
void call_from(From kind, Rig& rig, Node& node, Node& peer,
               const std::function<void(Endpoint&)>& action) {
    const auto once = [action, ran = std::make_shared<bool>()](Endpoint& endpoint) {
        if (!std::exchange(*ran, true)) action(endpoint);
    };
    if (kind == From::kAccept) {
        node.on_accept = once;
        rig.connect(peer, node).send(1);
        return;
    }
    Stream& out = rig.establish(node, peer);
    Endpoint& far = *out.peer();
    if (kind == From::kMessage) {
        node.on_message = [once](Message& message) { once(message.endpoint()); };
        rig.reverse(out).send(2);
    } else if (kind == From::kOffer) {
        node.on_offer = [once](Message& header, Offer&) { once(header.endpoint()); };
        EXPECT_EQ(far.am_large(kTextId, {}, {rig.buffer(10)}, nullptr), Status::kInProgress);
    } else if (kind == From::kError) {
        node.on_error = once;
        EXPECT_FALSE(is_error(far.close()));
    } else if (kind == From::kCompletion) {
        Done& flushed = rig.done();
        flushed.then = [once, &out] { once(out.endpoint()); };
        out.send(1);
        EXPECT_EQ(out->flush(&flushed), Status::kInProgress);
    } else {
        out.fill_window();
        Request& request = rig.request([once, &out] {
            once(out.endpoint());
            return Status::kOk;
        });
        EXPECT_EQ(out->add_pending(request), Status::kOk);
    }
}

/// Three nodes: `a` has unfinished work of every kind for `c`, which is paused.
struct Scene {
    explicit Scene(Medium medium) : rig{medium} {
        c.pause();
        const Memory source = rig.memory(a, 200);
        EXPECT_EQ(ac.try_send_from(source.bytes, source.region, &sent), Status::kInProgress);
        EXPECT_EQ(ac->flush(&flushed), Status::kInProgress);
        // An ACK that is still on its way, or a send queue that drains, may make more room.
        Status added = Status::kBusy;
        while ((added = ac->add_pending(queued)) == Status::kBusy) ac.fill_window();
        EXPECT_EQ(added, Status::kOk);
    }

    void expect_work_ends_with(Status status) {
        may_send = true;
        EXPECT_EQ(rig.wait(sent), status);
        EXPECT_EQ(rig.wait(flushed), status);
        EXPECT_TRUE(rig.wait([this] { return queued.ended; }));
        EXPECT_EQ(queued.outcome, status);
    }

    Node& add() {
        rig.config.linger = 5ms;
        rig.config.tx_buffers = rig.config.rx_spare_buffers = rig.config.rx_queue_depth = 256;
        rig.config.max_window = 32;
        return rig.add();
    }

    Rig rig;
    Node& a = add();
    Node& b = add();
    Node& c = add();
    Stream& ac = rig.establish(a, c);
    Done& sent = rig.done();
    Done& flushed = rig.done();
    bool may_send = false;  // keeps the request queued even if room comes
    Request& queued =
        rig.request([this] { return may_send ? ac.try_send() : Status::kNoResource; });
};

/// In a new scene for each kind of callback: runs `action` in it, then `check` outside.
void from_every_callback(Medium medium, const std::function<void(Scene&, Endpoint&)>& action,
                         const std::function<void(Scene&)>& check) {
    for (const From kind : kEveryCallback) {
        SCOPED_TRACE(static_cast<int>(kind));
        Scene scene{medium};
        bool ran = false;
        call_from(kind, scene.rig, scene.a, scene.b, [&](Endpoint& endpoint) {
            ran = true;
            action(scene, endpoint);
        });
        ASSERT_TRUE(scene.rig.wait([&] { return ran; }));
        check(scene);
    }
}

void expect_only_the_third_node_is_left(Scene& scene) {
    EXPECT_TRUE(scene.rig.wait([&] { return scene.a->stats().endpoints == 1; }));
    scene.c.resume();
    scene.expect_work_ends_with(Status::kOk);
}

TEST_P(Callbacks, MayCloseTheirOwnEndpoint) {
    for (const CloseMode mode : {CloseMode::kGraceful, CloseMode::kCancel}) {
        from_every_callback(
            medium(), [mode](Scene&, Endpoint& own) { EXPECT_FALSE(is_error(own.close(mode))); },
            expect_only_the_third_node_is_left);
    }
}

TEST_P(Callbacks, MayCloseAnotherEndpointThatHasWork) {
    from_every_callback(
        medium(),
        [](Scene& scene, Endpoint&) {
            EXPECT_EQ(scene.ac->close(CloseMode::kCancel), Status::kInProgress);
        },
        [](Scene& scene) { scene.expect_work_ends_with(Status::kCanceled); });
}

TEST_P(Callbacks, MayCloseTheInterface) {
    from_every_callback(
        medium(), [](Scene& scene, Endpoint&) { EXPECT_EQ(scene.a.close(), Status::kInProgress); },
        [](Scene& scene) {
            EXPECT_TRUE(scene.sent.fired && scene.flushed.fired && scene.queued.ended);
            EXPECT_EQ(scene.sent.status, Status::kCanceled);
        });
}

TEST_P(Callbacks, MaySendAndFlush) {
    Done* flushed = nullptr;
    from_every_callback(
        medium(),
        [&](Scene& scene, Endpoint& own) {
            Endpoint& usable = is_error(own.status()) ? **scene.a->connect(scene.b.address()) : own;
            flushed = &scene.rig.done();
            EXPECT_EQ(send_text(usable, 1), Status::kOk);
            EXPECT_EQ(usable.flush(flushed), Status::kInProgress);
        },
        [&](Scene& scene) {
            EXPECT_EQ(scene.rig.wait(*flushed), Status::kOk);
            EXPECT_EQ(scene.b.texts, Texts{"1"});
        });
}

TEST_P(Callbacks, ProgressAndArmDoNothingInACallback) {
    from_every_callback(
        medium(),
        [](Scene& scene, Endpoint&) {
            EXPECT_EQ(scene.a->progress(), 0U);
            EXPECT_EQ(scene.a->arm(), Status::kBusy);
        },
        [](Scene& scene) {
            scene.c.resume();
            scene.expect_work_ends_with(Status::kOk);
        });
}

TEST_P(Callbacks, CancellingMakesAnEndpointTheCallers) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    b.on_message = [](Message& message) { EXPECT_EQ(message.endpoint().cancel(), Status::kOk); };
    ab.send(3);
    ASSERT_EQ(wait_for_failure(a), Status::kClosedByPeer);
    run_for(5 * kMillisecond);
    EXPECT_EQ(ab.received(), 2U);
    ASSERT_EQ(b->stats().endpoints, 1U);
    EXPECT_EQ(ab.peer()->close(), Status::kOk);
}

TEST_P(Callbacks, APurgedRequestMayCloseTheInterface) {
    Scene scene{medium()};
    struct Closer : PendingRequest {
        Node* node;
    };
    const auto close = [](PendingRequest& self, Status) {
        EXPECT_EQ(static_cast<Closer&>(self).node->close(), Status::kInProgress);
        return Status::kOk;
    };
    Closer closer{{.callback = close}, &scene.a};
    ASSERT_EQ(scene.ac->add_pending(closer), Status::kOk);
    EXPECT_EQ(scene.ac->purge_pending(), Status::kOk);
    EXPECT_TRUE(scene.sent.fired && scene.flushed.fired && scene.queued.ended);
}

TEST_P(Callbacks, SendsAndFlushesCompleteInTheOrderTheyWereMade) {
    options.device.completion_delay = 20 * kMicrosecond;
    Node& a = add();
    Stream& ab = establish(a, add());
    net().faults() = {.loss = 0.2, .reorder = 0.2};
    std::vector<const Done*> made;
    while (made.size() < 200) {
        const Memory source = memory(a, made.size() % 3 == 0 ? Stream::kSmall : 500);
        Done& sent = done();
        const auto is_accepted = [&] {
            return ab.try_send_from(source.bytes, source.region, &sent) == Status::kInProgress;
        };
        ASSERT_TRUE(is_accepted() || wait(is_accepted));
        Done& flushed = done();
        ASSERT_EQ(ab->flush(&flushed), Status::kInProgress);
        made.insert(made.end(), {&sent, &flushed});
    }
    ASSERT_EQ(wait(*made.back()), Status::kOk);
    for (std::size_t i = 1; i < made.size(); ++i)
        ASSERT_EQ(made[i]->order, made[i - 1]->order + 1) << i;
}

TEST_P(Callbacks, TheErrorHandlerComesAfterOperationsAndRequests) {
    Scene scene{medium()};
    scene.a.on_error = [&](Endpoint&) {
        EXPECT_TRUE(scene.sent.fired && scene.flushed.fired && scene.queued.ended);
    };
    ASSERT_FALSE(is_error(scene.ac.peer()->close()));
    scene.c.resume();
    EXPECT_EQ(scene.rig.wait_for_failure(scene.a), Status::kClosedByPeer);
    scene.expect_work_ends_with(Status::kClosedByPeer);
}

/// Requests 1 to 10 wait behind a full window, whose ACKs reach `a` along with whatever makes a
/// callback try to send 11.
class Overtaking : public WireTest {
  protected:
    void queue_ten() {
        a.pause();
        ac.fill_window();
        for (int number = 1; number <= 10; ++number) queue_text(*this, ac.endpoint(), number);
        run_for(kMillisecond);
    }
    void send_eleven() {
        const Status status = send_text(ac.endpoint(), 11);
        if (status == Status::kNoResource) queue_text(*this, ac.endpoint(), 11);
    }
    void expect_order() {
        a.resume();
        EXPECT_TRUE(wait([this] { return c.texts.size() == 11; }));
        EXPECT_EQ(c.texts, numbers_up_to(11));
    }
    void expect_order_with_a_send_from(From kind) {
        call_from(kind, *this, a, b, [this](Endpoint&) { send_eleven(); });
        queue_ten();
        expect_order();
    }

    Node& a = add();
    Node& b = add();
    Node& c = add();
    Stream& ac = establish(a, c);
};

TEST_F(Overtaking, NoSendPassesARequestFromAMessageHandler) {
    expect_order_with_a_send_from(From::kMessage);
}
TEST_F(Overtaking, NoSendPassesARequestFromACompletion) {
    expect_order_with_a_send_from(From::kCompletion);
}
TEST_F(Overtaking, NoSendPassesARequestFromAnotherEndpointsRequest) {
    expect_order_with_a_send_from(From::kRequest);
}

TEST_F(Overtaking, NoSendPassesARequestFromAHandlerThatRunsJustAfterTheAck) {
    a.on_message = [this](Message&) { send_eleven(); };
    queue_ten();
    reverse(ac).send(1);
    run_for(kMillisecond);
    expect_order();
}

TEST_F(Overtaking, NoSendPassesARequestFromACompletionOfTheSameEndpoint) {
    Done& flushed = done();
    flushed.then = [this] { send_eleven(); };
    ac.send(1);
    ASSERT_EQ(ac->flush(&flushed), Status::kInProgress);
    queue_ten();
    expect_order();
}

TEST_F(Overtaking, NoSendPassesARequestFromAnotherInterfacesHandler) {
    Stream& cb = establish(c, b);
    b.on_message = [this](Message&) { send_eleven(); };
    queue_ten();
    cb.send(1);
    ASSERT_TRUE(deliver(cb));
    expect_order();
}

}  // namespace
}  // namespace uct_ud::test
