// Several datapaths on one context and protection domain.
#include <poll.h>

#include <thread>

#include "bare_node.h"
#include "shmverbs_fixture.h"

namespace uct_ud::verbs_test {
namespace {

class VerbsDomain : public ShmverbsFixture {
  protected:
    void TearDown() override {
        domain.reset();
        ShmverbsFixture::TearDown();
    }
    static bool is_woken(const BareNode& node) {
        std::vector<pollfd> inputs;
        for (const int fd : node->event_fds()) inputs.push_back({fd, POLLIN});
        return poll(inputs.data(), inputs.size(), 0) > 0;
    }

    Adapter& adapter = rig.add();
    Config config = config_for(adapter);
    std::unique_ptr<DeviceDomain> domain = must(open_domain(config));
};

TEST_F(VerbsDomain, OneRegistrationServesDatapathsOnSeveralThreads) {
    const std::string text = "registered once";
    const auto bytes = std::as_bytes(std::span{text});
    const Piece piece{reinterpret_cast<std::uintptr_t>(text.data()),
                      static_cast<std::uint32_t>(text.size()),
                      must(domain->register_memory(bytes))->key};
    const auto work = [&] {
        BareNode node{domain.get(), config};
        const Destination self = node.to(node);
        for (int round = 0; round < 100; ++round) {
            domain->deregister_memory(must(domain->register_memory(bytes)));
            node->post_one(piece, Post::kSignaled, self);
            EXPECT_EQ(node.receive(), Texts{text});
            EXPECT_FALSE(node->maintain());
            node.finished();
        }
        EXPECT_EQ(adapter.objects().contexts + adapter.objects().pds, 2);
    };
    const std::array<std::jthread, 3> threads{std::jthread{work}, std::jthread{work},
                                              std::jthread{work}};
}

TEST_F(VerbsDomain, APortEventReachesEveryDatapathWhicheverReadsIt) {
    BareNode reader{domain.get(), config};
    BareNode sleeper{domain.get(), config};
    ASSERT_EQ(sleeper->arm(false), kNever);
    adapter.set_port_active(false);
    EXPECT_FALSE(reader->maintain());
    EXPECT_FALSE(is_woken(reader));
    EXPECT_TRUE(is_woken(sleeper));
    EXPECT_EQ(sleeper->arm(false), 0);
    EXPECT_FALSE(sleeper->maintain());
    EXPECT_FALSE(is_woken(sleeper));
    EXPECT_EQ(reader.logged + sleeper.logged,
              "shm1:1: the port is down\nshm1:1: the port is down\n");
}

TEST_F(VerbsDomain, AFailedQueueEndsOnlyItsOwnDatapath) {
    BareNode victim{domain.get(), config};
    BareNode reader{domain.get(), config};
    adapter.raise(IBV_EVENT_CQ_ERR, victim.address().port);
    EXPECT_FALSE(reader->maintain());
    EXPECT_TRUE(says(victim->maintain().message(), "a completion queue has failed"));
    reader.send(reader.to(reader), "alive");
    EXPECT_EQ(reader.receive(), Texts{"alive"});
}

TEST_F(VerbsDomain, ADatapathMayOutliveIt) {
    config.mtu = 512;
    BareNode node{domain.get(), config};
    domain.reset();
    EXPECT_EQ(node.address().mtu, 512);
    node.send(node.to(node), "alive");
    EXPECT_EQ(node.receive(), Texts{"alive"});
}

}  // namespace
}  // namespace uct_ud::verbs_test
