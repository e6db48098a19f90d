// Interfaces on several shmverbs adapters: which are chosen, and what becomes of one that fails.
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "cluster.h"
#include "uct_ud/device.h"
#include "uct_ud/domain.h"

namespace uct_ud::verbs_test {
namespace {

class VerbsRails : public ShmverbsFixture {
  protected:
    static constexpr std::size_t kLarge = 2 << 20;

    /// A host with two adapters.
    struct Machine {
        std::array<Adapter*, 2> cards;
        test::Node& node;
    };

    Machine add_machine(const Profile& profile) {
        const std::array cards{&rig.add(profile), &rig.add(profile)};
        return {cards, cluster->add_on(cards)};
    }
    void count_segments(Adapter& adapter, std::size_t& count) {
        adapter.on_send([&count](const Datagram& datagram) {
            count += has_type(datagram, wire::Type::kSegment) ? 1U : 0U;
            return Fate::kDeliver;
        });
    }

    /// The source is freed by the completion, so ASan sees any later read.
    test::Done& offer(Stream& on, test::Node& from, test::Node& to) {
        source = std::make_unique<Bytes>(kLarge);
        test::fill_pattern(*source, 1);
        target.assign(kLarge, {});
        to.on_offer = [this](Message&, Offer& offered) {
            EXPECT_EQ(offered.accept(target, cluster->done()), Status::kInProgress);
        };
        MemoryRegion* const region = *from->register_memory(*source);
        test::Done& finished = cluster->done();
        finished.then = [this, &from, region] {
            EXPECT_EQ(from->deregister_memory(region), Status::kOk);
            source.reset();
        };
        EXPECT_EQ(on->am_large(test::kTextId, {}, {*source, region}, &finished),
                  Status::kInProgress);
        return finished;
    }
    [[nodiscard]] bool arrives(const test::Done& finished) {
        return cluster->wait(finished) == Status::kOk && test::has_pattern(target, 1);
    }
    void TearDown() override {
        cluster.reset();
        ShmverbsFixture::TearDown();
    }

    std::unique_ptr<Bytes> source;
    Bytes target;
    std::array<std::size_t, 2> segments{};
    std::optional<Cluster> cluster{std::in_place};
};

TEST_F(VerbsRails, TheFastestAlikePortsAreRailsAndOneMoreIsASpare) {
    rig.add({.link = Link::kRoce, .speed_code = 1});
    rig.add({.speed_code = 1});
    for (int i = 0; i < 4; ++i) rig.add();
    const auto note_of = [](const char* name, std::uint32_t rails = 0) {
        const auto devices = list_devices({.rails = rails});
        return std::ranges::find(*devices, name, &DeviceInfo::name)->note;
    };
    EXPECT_TRUE(says(note_of("shm1:1"), "differs"));
    EXPECT_TRUE(says(note_of("shm2:1"), "there are enough"));
    EXPECT_TRUE(says(note_of("shm4:1"), "a rail"));
    for (const std::uint32_t rails : {0U, 1U, 4U}) {
        const auto iface = Iface::open({.datapath = DatapathKind::kVerbs,
                                        .tx_buffers = 64,
                                        .rx_queue_depth = 64,
                                        .rails = rails});
        ASSERT_TRUE(iface) << iface.error().message();
        EXPECT_STREQ((*iface)->capabilities().device, "shm3:1");
        EXPECT_EQ(rig.objects().qps, rails == 0 ? 3 : rails + 1);
    }
    EXPECT_TRUE(says(note_of("shm2:1", 4), "slower"));
}

TEST_F(VerbsRails, NearCardsAreRailsAndTheFirstStaysAsASpare) {
    const auto folder =
        std::filesystem::temp_directory_path() / ("uctud-far-" + std::to_string(getpid()));
    std::filesystem::create_directories(folder / "device");
    std::ofstream{folder / "device/local_cpulist"} << "1000-1003,1020\n";
    rig.add({.sysfs_folder = folder});
    rig.add({.sysfs_folder = folder});
    rig.add();
    rig.add();
    const auto devices = list_devices();
    std::filesystem::remove_all(folder);
    for (std::size_t i = 0;
         const char* role : {"further", "there are enough", "a rail", "a rail"}) {
        EXPECT_TRUE(says((*devices)[i++].note, role));
    }
}

TEST_F(VerbsRails, AListNamesCardsAndMayHaveOneThatIsDown) {
    rig.add();
    rig.add().set_port_active(false);
    rig.add();
    rig.add({.link = Link::kRoce});
    const auto open = [](const char* list) {
        return Iface::open({.device = list, .tx_buffers = 64, .rx_queue_depth = 64});
    };
    EXPECT_TRUE(says(open("shm1,shm9").error().message(), "shm9"));
    EXPECT_TRUE(says(open("shm1,shm4").error().message(), "differ"));
    const auto iface = open(" shm1, shm2:1,shm3, shm1,");
    ASSERT_TRUE(iface) << iface.error().message();
    EXPECT_EQ(rig.objects().qps, 2);
}

TEST_F(VerbsRails, OneTransferTakesBothCardsOnEveryKindOfNetwork) {
    for (const Link link : {Link::kInfiniBand, Link::kRoce, Link::kEfa}) {
        const Profile profile{.link = link, .late_polls = 3};
        auto [cards, a] = add_machine(profile);
        test::Node& b = add_machine(profile).node;
        Stream& ab = cluster->establish(a, b);
        // On RoCE a thread makes the handles of the other links.
        EXPECT_TRUE(eventually([&, both = cards, &from = a] {
            segments = {};
            for (const std::size_t i : {0U, 1U}) count_segments(*both[i], segments[i]);
            EXPECT_TRUE(arrives(offer(ab, from, b)));
            return 3 * std::min(segments[0], segments[1]) > 2 * std::max(segments[0], segments[1]);
        }));
    }
}

TEST_F(VerbsRails, ACardThatDiesOrStallsWithUserBuffersLosesNothing) {
    for (const bool dies : {true, false}) {
        auto [cards, a] = add_machine({.late_polls = 3});
        test::Node& b = add_machine({.late_polls = 3}).node;
        Stream& ab = cluster->establish(a, b);
        Adapter& ill = *cards[0];
        ill.on_send([count = 0](const Datagram& datagram) mutable {
            return has_type(datagram, wire::Type::kSegment) && ++count == 20 ? Fate::kStall
                                                                             : Fate::kDeliver;
        });
        test::Done& finished = offer(ab, a, b);
        ASSERT_TRUE(cluster->wait([&] { return ill.stalled_sends() > 0; }));
        EXPECT_FALSE(finished.fired);
        if (dies) ill.raise(IBV_EVENT_DEVICE_FATAL);
        EXPECT_TRUE(arrives(finished));
        EXPECT_TRUE(cluster->carries(ab));
        EXPECT_TRUE(cluster->wait([&, &from = a] { return from->stats().link_moves > 0; }));

        ill.resume();
        segments = {};
        count_segments(ill, segments[0]);
        EXPECT_TRUE(eventually(
            [&, &from = a] { return arrives(offer(ab, from, b)) && (segments[0] > 0) != dies; }));
        EXPECT_TRUE(a.failures.empty() && b.failures.empty());
    }
}

TEST_F(VerbsRails, AnAddressThatWasGivenBeforeItsFirstCardWentDownStillConnects) {
    for (const Link link : {Link::kInfiniBand, Link::kRoce}) {
        test::Node& a = add_machine({.link = link}).node;
        auto [cards, b] = add_machine({.link = link});
        cards[0]->set_port_active(false);
        EXPECT_TRUE(cluster->carries(cluster->connect(a, b)));
    }
}

TEST_F(VerbsRails, ACardThatAResetWouldKillOutlastsAPauseIfNoOtherReachesAnyone) {
    const Profile efa{.link = Link::kEfa};
    auto [cards, a] = add_machine(efa);
    cards[1]->on_send([](const Datagram&) { return Fate::kDrop; });
    Stream& ab = cluster->establish(a, cluster->add_on(rig.add(efa)));
    cards[0]->on_send([](const Datagram&) { return Fate::kStall; });
    ab.send(10);
    cluster->run_for(500 * kMillisecond);
    cards[0]->on_send(nullptr);
    cards[0]->resume();
    EXPECT_TRUE(cluster->deliver(ab));
}

TEST_F(VerbsRails, CardsShareTheLockedMemoryOfOne) {
    for (int i = 0; i < 3; ++i) rig.add({.enforces_memlock = true});
    const LockedMemoryLimit limit{8 << 20};
    const auto iface = Iface::open({.datapath = DatapathKind::kVerbs});
    ASSERT_TRUE(iface) << iface.error().message();
    EXPECT_EQ(rig.objects().qps, 3);
    const Bytes own(4 << 20);
    EXPECT_TRUE((*iface)->register_memory(own));
}

TEST_F(VerbsRails, SizesThatFitOnlyOnceTakeOneCard) {
    for (int i = 0; i < 3; ++i) rig.add({.enforces_memlock = true});
    const LockedMemoryLimit limit{8 << 20};
    const auto iface = Iface::open({.datapath = DatapathKind::kVerbs,
                                    .tx_buffers = 512,
                                    .rx_spare_buffers = 128,
                                    .tx_queue_depth = 256,
                                    .rx_queue_depth = 640});
    ASSERT_TRUE(iface) << iface.error().message();
    EXPECT_EQ(rig.objects().qps, 1);
}

TEST_F(VerbsRails, UnderALimitUserMemoryIsPinnedOnce) {
    const LockedMemoryLimit limit{8 << 20};
    auto [cards, a] = add_machine({});
    test::Node& b = add_machine({}).node;
    Stream& ab = cluster->establish(a, b);
    count_segments(*cards[1], segments[1]);
    const int regions = rig.objects().mrs;
    const test::Done& finished = offer(ab, a, b);
    EXPECT_EQ(rig.objects().mrs, regions + 1);
    EXPECT_TRUE(arrives(finished));
    EXPECT_GT(segments[1], 0U);
}

TEST_F(VerbsRails, ARegionOfADomainServesEveryCardOfItsInterfaces) {
    Adapter& first = rig.add();
    rig.add();
    const Config config{.background_progress = false, .tx_buffers = 64, .rx_queue_depth = 64};
    const auto domain = Domain::open(config);
    ASSERT_TRUE(domain) << domain.error().message();
    const Bytes bytes(1000, std::byte{7});
    const RegisteredBytes piece{bytes, *(*domain)->register_memory(bytes)};
    const Iface::Ptr iface = *(*domain)->open_iface(config);
    Bytes received;
    iface->set_handler(
        1,
        [](void* to, Message& message) {
            static_cast<Bytes*>(to)->assign(message.data().begin(), message.data().end());
        },
        &received);
    first.set_port_active(false);
    ASSERT_EQ((*iface->connect(iface->address()))->am_zcopy(1, {}, {&piece, 1}, nullptr),
              Status::kInProgress);
    EXPECT_TRUE(eventually([&] { return iface->progress(), received == bytes; }));
}

}  // namespace
}  // namespace uct_ud::verbs_test
