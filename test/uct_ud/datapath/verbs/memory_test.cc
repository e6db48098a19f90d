// Locked memory: what is pinned, and how it fits the limit.
#include <sys/mman.h>
#include "pair.h"
#include "uct_ud/uct_ud.h"

namespace uct_ud::verbs_test {
namespace {

using VerbsMemory = ShmverbsFixture;

TEST_F(VerbsMemory, TooLittleLockedMemoryNamesTheLimitAndTheNeed) {
    Config config = config_for(rig.add({.enforces_memlock = true}));
    const std::uint64_t needed = list_verbs_devices(config).at(0).locked_bytes;
    EXPECT_GT(needed, (256 + 128 + 128) * 4160U);
    const LockedMemoryLimit limit{64 << 10};
    const Error error = open_error(config);
    EXPECT_EQ(error.status(), Status::kLimitReached);
    EXPECT_TRUE(says(error.message(), "needs " + std::to_string((needed + 1023) / 1024) + " KiB"));
    EXPECT_TRUE(says(error.message(), "(ulimit -l) is 64 KiB"));

    config.rx_queue_depth = config.rx_spare_buffers = 4;
    const Log log;
    const auto path = must(open_verbs_datapath(config, log));
    const std::vector<std::byte> bytes(8U << 20U);
    for (int i = 0; i < 3; ++i)
        path->deregister_memory(must(path->register_memory({bytes.data(), 20'000})));
    const auto refused = path->register_memory(bytes);
    ASSERT_EQ(refused.status(), Status::kLimitReached);
    EXPECT_TRUE(says(refused.error().message(), "needs 8454 KiB"));
}

TEST_F(VerbsMemory, OnlyMappedMemoryCanBeRegistered) {
    const BareNode node{config_for(rig.add())};
    node->deregister_memory(must(node->register_memory({})));
    void* page = mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const std::span bytes{static_cast<const std::byte*>(page), 4096};
    node->deregister_memory(must(node->register_memory(bytes)));
    munmap(page, 4096);
    EXPECT_EQ(node->register_memory(bytes).status(), Status::kInvalidArgument);
}

TEST_F(VerbsMemory, OnlySizesLeftAtTheirDefaultsShrinkToTheLimit) {
    const LockedMemoryLimit limit{8 << 20};
    const BareNode node{{.device = rig.add({.enforces_memlock = true}).name(),
                         .tx_buffers = 100,
                         .rx_spare_buffers = 100}};
    EXPECT_EQ(node->info().tx_buffers, 100U);
    EXPECT_EQ(node->info().rx_spares, 100U);
    EXPECT_GE(node->info().rx_capacity, 256U);
    EXPECT_LT(node->info().rx_capacity, Config{}.rx_queue_depth);
}

TEST_F(VerbsMemory, TwoDefaultInterfacesLeaveRoomForBuffersInEightMebibytes) {
    const LockedMemoryLimit limit{8 << 20};
    const Config config{.device = rig.add({.enforces_memlock = true}).name()};
    const Iface::Ptr first = must(Iface::open(config));
    const Iface::Ptr second = must(Iface::open(config));
    std::vector<std::byte> buffer(2 << 20);
    EXPECT_TRUE(second->register_memory(buffer));
}

TEST_F(VerbsMemory, AProcessThatTheLimitDoesNotBindKeepsTheFullSizes) {
    const LockedMemoryLimit limit{64 << 10};
    const BareNode node{{.device = rig.add().name()}};
    EXPECT_EQ(node->info().tx_buffers, Config{}.tx_buffers);
    EXPECT_EQ(node->info().rx_capacity, Config{}.rx_queue_depth);
}

TEST_F(VerbsMemory, TheHeadroomOfARetainedPacketOverlapsNoOtherPacket) {
    for (const std::uint32_t headroom : {0U, 80U, 81U, 209U, 1024U}) {
        Config config = config_for(rig.add());
        config.rx_headroom = headroom;
        BareNode node{config};
        const std::string full(node.address().mtu, 'x');
        node.send_batch(node.to(node), Texts(8, full));
        const ReceivedBatch batch = node->poll();
        ASSERT_EQ(batch.count, 8U);
        const std::span packets{batch.packets, batch.count};
        for (const Received& packet : packets) {
            auto* const payload = const_cast<std::byte*>(node->retain(packet)) + kPacketHeaderSize;
            EXPECT_EQ(reinterpret_cast<std::uintptr_t>(payload) % 8, 0U);
            std::fill(payload - headroom, payload, std::byte{'h'});
        }
        for (const Received& packet : packets) {
            EXPECT_TRUE(BareNode::text_of(packet).ends_with(full.substr(kPacketHeaderSize)));
        }
    }
}

}  // namespace
}  // namespace uct_ud::verbs_test
