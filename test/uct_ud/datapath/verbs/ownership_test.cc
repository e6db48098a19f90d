// Memory and address handles stay as they are until the device has let go, which shmverbs checks.
#include <sys/mman.h>

#include <algorithm>
#include <optional>

#include "cluster.h"

namespace uct_ud::verbs_test {
namespace {

using namespace std::chrono_literals;
using test::Done;
using test::Node;
using wire::Type;

using VerbsOwnership = ShmverbsFixture;
using VerbsTeardown = ShmverbsFixture;

const Profile kNoInline{.max_inline = 0};

/// Registered pages that are overwritten and unmapped as soon as the API allows.
class Pages {
  public:
    static constexpr std::size_t kSize = 1000;

    explicit Pages(Node& node)
        : node_{node},
          bytes_{static_cast<std::byte*>(mmap(nullptr, kSize, PROT_READ | PROT_WRITE,
                                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
                 kSize},
          region_{*node->register_memory(bytes_)} {}

    /// The pages must outlive the completion.
    void send_on(Stream& stream, Done& done) {
        done.then = [this] {
            std::ranges::fill(bytes_, std::byte{0xee});
            if (node_.is_open()) {
                EXPECT_EQ(deregister(), Status::kOk);
            }
            munmap(bytes_.data(), kSize);
        };
        EXPECT_TRUE(done.rig->wait(
            [&] { return stream.try_send_from(bytes_, region_, &done) == Status::kInProgress; }));
    }
    Status deregister() { return node_->deregister_memory(region_); }

  private:
    Node& node_;
    std::span<std::byte> bytes_;
    MemoryRegion* region_;
};

void drop_first_reply(Adapter& adapter) {
    adapter.on_send([dropped = false](const Datagram& datagram) mutable {
        const bool drop = has_type(datagram, Type::kConnectReply) && !std::exchange(dropped, true);
        return drop ? Fate::kDrop : Fate::kDeliver;
    });
}

TEST_F(VerbsOwnership, CrossedConnectsLeavePostedHandshakesUntouched) {
    for (const std::string_view loser : {"nobody", "a", "b"}) {
        for (const bool both_stall : {false, true}) {
            SCOPED_TRACE(std::string{loser} + (both_stall ? ", both stall" : ""));
            Adapter& a_adapter = rig.add(kNoInline);
            Adapter& b_adapter = rig.add(kNoInline);
            Cluster net;
            Node& a = net.add_on(a_adapter);
            Node& b = net.add_on(b_adapter);
            Node& c = net.add_on(rig.add(kNoInline));
            Stream& a_to_c = net.establish(a, c);
            if (loser != "nobody") drop_first_reply(loser == "a" ? a_adapter : b_adapter);

            a_adapter.stall();
            if (both_stall) b_adapter.stall();
            Stream& a_to_b = net.connect(a, b);
            Stream& b_to_a = net.connect(b, a);
            const std::uint64_t heard = a->stats().packets_received;
            ASSERT_TRUE(net.wait([&] {
                b_adapter.release();
                return a->stats().packets_received > heard && a_adapter.stalled_sends() >= 2;
            }));
            a_to_c.send(20);
            net.run_for(kMillisecond);
            a_adapter.resume();
            b_adapter.resume();

            EXPECT_TRUE(net.carries(a_to_b) && net.carries(b_to_a) && net.carries(a_to_c));
            EXPECT_EQ(a->stats().endpoints, 2U);
            EXPECT_EQ(b->stats().endpoints, 1U);
            EXPECT_TRUE(net.buffers_return(a) && net.buffers_return(b));
        }
    }
}

TEST_F(VerbsOwnership, TheAckOfTheOriginalDoesNotFreeAQueuedResend) {
    for (const Link link : {Link::kInfiniBand, Link::kEfa}) {
        for (const bool zero_copy : {false, true}) {
            SCOPED_TRACE(zero_copy ? "zero-copy" : "copied");
            Adapter& a_adapter = rig.add({.link = link, .max_inline = 0});
            Adapter& b_adapter = rig.add({.link = link});
            std::uint32_t b_qpn = 0;
            Bytes original;
            Cluster net;
            Node& a = net.add_on(a_adapter);
            Stream& stream = net.establish(a, net.add_on(b_adapter));
            // The first large packet is delayed, and its resend stays in the device.
            a_adapter.on_send([&, copies = 0](const Datagram& datagram) mutable {
                if (datagram.bytes.size() < Pages::kSize || ++copies > 2) return Fate::kDeliver;
                if (copies == 2) return Fate::kStall;
                original.assign(datagram.bytes.begin(), datagram.bytes.end());
                b_qpn = datagram.destination_qpn;
                return Fate::kDrop;
            });
            Pages pages{a};
            Done& sent = net.done();
            if (zero_copy) {
                pages.send_on(stream, sent);
            } else {
                ASSERT_EQ(stream.try_send(Pages::kSize), Status::kOk);
            }
            Done& flushed = net.done();
            ASSERT_EQ(stream->flush(&flushed), Status::kInProgress);
            ASSERT_TRUE(net.wait([&] { return a_adapter.stalled_sends() > 0; }));

            b_adapter.inject(b_qpn, original);
            ASSERT_TRUE(net.wait([&] { return stream->stats().unacknowledged == 0; }));
            stream.send(100);
            net.run_for(5 * kMillisecond);
            if (zero_copy) {
                EXPECT_FALSE(sent.fired);
                EXPECT_FALSE(flushed.fired);
                EXPECT_EQ(pages.deregister(), Status::kBusy);
            }

            a_adapter.resume();
            EXPECT_EQ(net.wait(flushed), Status::kOk);
            EXPECT_EQ(sent.fired, zero_copy);
            EXPECT_TRUE(net.deliver(stream));
            EXPECT_TRUE(net.buffers_return(a));
        }
    }
}

TEST_F(VerbsOwnership, ClosingAnEndpointLeavesItsPostedAckAndHandleAlone) {
    Adapter& a_adapter = rig.add(kNoInline);
    Cluster net;
    Node& a = net.add_on(a_adapter);
    Stream& from_b = net.establish(net.add_on(rig.add()), a);
    Stream& from_c = net.establish(net.add_on(rig.add()), a);
    const int handles = a_adapter.objects().ahs;

    a_adapter.stall();
    from_b.send(1);
    Done& acknowledged = net.done();
    ASSERT_EQ(from_b->flush(&acknowledged), Status::kInProgress);
    ASSERT_TRUE(net.wait([&] { return from_b.is_delivered() && a_adapter.stalled_sends() > 0; }));
    ASSERT_FALSE(is_error(from_b.peer()->close(CloseMode::kCancel)));
    from_c.send(5);
    ASSERT_TRUE(net.wait([&] { return from_c.is_delivered(); }));
    net.run_for(5 * kMillisecond);
    EXPECT_EQ(a_adapter.objects().ahs, handles);

    a_adapter.resume();
    EXPECT_EQ(net.wait(acknowledged), Status::kOk);
    EXPECT_TRUE(net.carries(from_c));
    EXPECT_TRUE(net.buffers_return(a));
    EXPECT_TRUE(net.wait([&] { return a_adapter.objects().ahs == handles - 1; }));
}

/// A hub with an idle peer, one that does not receive, and two that talk; and a sibling of the hub
/// on the same adapter.
struct Star {
    static constexpr std::size_t kDeaf = 1;

    Star(Adapter& hub_adapter, Adapter& peers_adapter, std::chrono::nanoseconds hub_timeout) {
        net.config.tx_buffers = net.config.rx_spare_buffers = net.config.rx_queue_depth = 64;
        net.config.linger = 2ms;
        sibling = &net.add_on(hub_adapter);
        for (Node*& peer : peers) peer = &net.add_on(peers_adapter);
        net.config.peer_timeout = hub_timeout;
        hub = &net.add_on(hub_adapter);
        bystander = &net.establish(*sibling, *peers[3]);
        for (std::size_t i = 0; i < peers.size(); ++i) out[i] = &net.establish(*hub, *peers[i]);
        for (std::size_t i = kDeaf; i < peers.size(); ++i) {
            if (i == kDeaf) peers[i]->pause();
            out[i]->peer()->adopt();
            net.reverse(*out[i]).send(2000);
            pages[i].emplace(*hub).send_on(*out[i], *sends.emplace_back(&net.done()));
        }
    }

    void expect_a_clean_end() {
        for (const Done* send : sends) EXPECT_TRUE(send->fired);
        EXPECT_TRUE(is_error(sends[0]->status));
        EXPECT_TRUE(net.carries(*bystander));
    }

    std::array<std::optional<Pages>, 4> pages;
    Cluster net;
    Node* hub;
    Node* sibling;
    std::array<Node*, 4> peers{};
    std::array<Stream*, 4> out{};
    Stream* bystander;
    std::vector<Done*> sends;
};

TEST_F(VerbsTeardown, EndpointsAndTheirInterfaceCloseInAnyOrderUnderTraffic) {
    Adapter& hub_adapter = rig.add({.max_inline = 0, .late_polls = 5});
    Adapter& peers_adapter = rig.add();
    std::array<std::size_t, 4> order{0, 1, 2, 3};
    std::size_t round = 0;
    do {
        Star star{hub_adapter, peers_adapter, 30s};
        EXPECT_EQ(star.pages[Star::kDeaf]->deregister(), Status::kBusy);
        // The interface's own turn comes after 0 to 4 of its endpoints.
        for (const std::size_t i : std::span{order}.first(round++ % 5)) {
            const CloseMode mode = (round + i) % 2 == 0 ? CloseMode::kCancel : CloseMode::kGraceful;
            EXPECT_FALSE(is_error(star.out[i]->endpoint().close(mode)));
            star.net.run_for(0);
        }
        star.sibling->pause();
        static_cast<void>(star.hub->close());
        star.sibling->resume();
        star.expect_a_clean_end();
    } while (std::ranges::next_permutation(order).found);
}

TEST_F(VerbsTeardown, ATimeoutDoesNotReturnMemoryThatTheDeviceHolds) {
    Adapter& hub_adapter = rig.add(kNoInline);
    Star star{hub_adapter, rig.add(), 300ms};
    hub_adapter.stall();
    Pages held{*star.hub};
    Done& sent = star.net.done();
    held.send_on(*star.out[0], sent);
    ASSERT_TRUE(
        star.net.wait([&] { return star.out[0]->endpoint().status() == Status::kTimedOut; }));
    star.net.run_for(2 * kMillisecond);
    if (hub_adapter.stalled_sends() > 0) {  // on a slow machine, the queue may count as hung by now
        EXPECT_FALSE(sent.fired);
        EXPECT_EQ(held.deregister(), Status::kBusy);
    }
    hub_adapter.resume();
    EXPECT_EQ(star.net.wait(sent), Status::kTimedOut);
    static_cast<void>(star.hub->close());
    star.expect_a_clean_end();
}

TEST_F(VerbsTeardown, ClosingOnAStuckDeviceDestroysTheQueueBeforeMemoryIsReturned) {
    Adapter& adapter = rig.add(kNoInline);
    Cluster net;
    Node& a = net.add_on(adapter);
    Stream& stream = net.establish(a, net.add_on(rig.add()));
    adapter.stall();
    Done& sent = net.done();
    sent.then = [&] { EXPECT_EQ(adapter.objects().qps, 0); };
    const test::Memory memory = net.memory(a, Pages::kSize);
    ASSERT_EQ(stream.try_send_from(memory.bytes, memory.region, &sent), Status::kInProgress);
    EXPECT_TRUE(is_error(a.close()));
    EXPECT_TRUE(sent.fired);
    EXPECT_EQ(sent.status, Status::kCanceled);
}

}  // namespace
}  // namespace uct_ud::verbs_test
