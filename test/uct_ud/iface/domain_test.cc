// Interfaces that share a device and its registered memory.
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <thread>

#include "datapath/verbs/shmverbs_fixture.h"
#include "uct_ud/uct_ud.h"
#include "uct_ud/uctud.h"

namespace uct_ud::verbs_test {
namespace {

/// An interface that talks to itself, and counts the messages that equal `expected`.
struct Echo {
    Echo(Result<Iface::Ptr> opened, std::span<const std::byte> bytes) : expected{bytes} {
        if (!opened) throw std::runtime_error{opened.error().message()};
        iface = *std::move(opened);
        iface->set_handler(0, *this);
        endpoint = *iface->connect(iface->address());
    }
    void operator()(Message& message) { arrived += std::ranges::equal(message.data(), expected); }

    Status start(MemoryRegion* region) {
        const RegisteredBytes piece{expected, region};
        done = {};
        return endpoint->am_zcopy(0, {}, {&piece, 1}, &done);
    }
    Status finish() {
        EXPECT_TRUE(eventually([this] { return iface->progress() == 0 && done.count == 0; }));
        return done.status;
    }

    std::span<const std::byte> expected;
    int arrived = 0;
    Completion done;
    Iface::Ptr iface;
    Endpoint* endpoint = nullptr;
};

class Domains : public ShmverbsFixture, public testing::WithParamInterface<const char*> {
  protected:
    void TearDown() override {
        domain.reset();
        ShmverbsFixture::TearDown();
    }

    const Config config = config_for(rig.add());
    const std::vector<std::byte> bytes = std::vector(1000, std::byte{7});
    Domain::Ptr domain = *Domain::open({.device = GetParam()});
    MemoryRegion* region = *domain->register_memory(bytes);
};

INSTANTIATE_TEST_SUITE_P(, Domains, testing::Values("shm1", "lo"),
                         [](const auto& device) { return std::string{device.param}; });

TEST_P(Domains, OneRegionServesInterfacesOnSeveralThreadsWhileOthersComeAndGo) {
    const auto work = [this] {
        Echo echo{domain->open_iface(config), bytes};
        for (int round = 0; round < 50; ++round) {
            MemoryRegion* const own = *domain->register_memory(bytes);
            ASSERT_EQ(echo.start(round % 2 == 0 ? region : own), Status::kInProgress);
            ASSERT_EQ(echo.finish(), Status::kOk);
            ASSERT_EQ(domain->deregister_memory(own), Status::kOk);
        }
        EXPECT_EQ(echo.arrived, 50);
    };
    {
        const std::array threads{std::jthread{work}, std::jthread{work}, std::jthread{work}};
    }
    EXPECT_EQ(domain->deregister_memory(region), Status::kOk);
}

TEST_P(Domains, ARegionIsBusyUntilTheSendsOfEveryInterfaceHaveCompleted) {
    Echo first{domain->open_iface(config), bytes};
    Echo second{domain->open_iface(config), bytes};
    ASSERT_EQ(first.start(region), Status::kInProgress);
    ASSERT_EQ(second.start(region), Status::kInProgress);
    EXPECT_EQ(first.finish(), Status::kOk);
    EXPECT_EQ(domain->deregister_memory(region), Status::kBusy);
    const std::jthread waiter{[this] {
        EXPECT_TRUE(
            eventually([this] { return domain->deregister_memory(region) == Status::kOk; }));
    }};
    second.iface.reset();
}

TEST_P(Domains, ARegionIsRefusedByEveryOtherOwner) {
    Echo outsider{Iface::open({.device = GetParam()}), bytes};
    EXPECT_EQ(outsider.start(region), Status::kInvalidArgument);
    Echo member{domain->open_iface(config), bytes};
    EXPECT_EQ(member.iface->deregister_memory(region), Status::kInvalidArgument);
    EXPECT_EQ(domain->deregister_memory(*member.iface->register_memory(bytes)),
              Status::kInvalidArgument);
    EXPECT_EQ(domain->register_memory({}).status(), Status::kInvalidArgument);
}

TEST_P(Domains, AnInterfaceKeepsTheRegionsAliveAfterTheDomainHasClosed) {
    Echo echo{domain->open_iface(config), bytes};
    domain.reset();
    ASSERT_EQ(echo.start(region), Status::kInProgress);
    EXPECT_EQ(echo.finish(), Status::kOk);
    EXPECT_EQ(echo.arrived, 1);
}

TEST_P(Domains, AForkedChildIsRefused) {
    const pid_t child = fork();
    if (child == 0) {
        const bool refused = domain->open_iface().status() == Status::kInvalidState &&
                             domain->register_memory(bytes).status() == Status::kInvalidState &&
                             domain->deregister_memory(region) == Status::kInvalidState;
        domain.reset();
        _exit(refused ? 0 : 1);
    }
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
}

TEST_P(Domains, WorkFromC) {
    uctud_config* const settings = uctud_config_create();
    uctud_domain* shared = nullptr;
    ASSERT_EQ(uctud_config_set(settings, "device", "nosuch0", nullptr), UCTUD_OK);
    EXPECT_EQ(uctud_domain_open(settings, &shared, nullptr), UCTUD_NO_DEVICE);
    uctud_domain_close(shared);
    ASSERT_EQ(uctud_config_set(settings, "device", GetParam(), nullptr), UCTUD_OK);
    ASSERT_EQ(uctud_domain_open(settings, &shared, nullptr), UCTUD_OK);
    uctud_config_destroy(settings);

    uctud_iface* iface = nullptr;
    uctud_endpoint* endpoint = nullptr;
    uctud_registered_bytes piece{bytes.data(), bytes.size()};
    ASSERT_EQ(uctud_domain_open_iface(shared, nullptr, &iface, nullptr), UCTUD_OK);
    ASSERT_EQ(uctud_domain_register_memory(shared, piece.data, piece.size, &piece.region, nullptr),
              UCTUD_OK);
    const uctud_address self = uctud_iface_address(iface);
    ASSERT_EQ(uctud_iface_connect(iface, &self, &endpoint, nullptr), UCTUD_OK);
    EXPECT_EQ(uctud_endpoint_am_zcopy(endpoint, 0, nullptr, 0, &piece, 1, nullptr),
              UCTUD_IN_PROGRESS);
    EXPECT_EQ(uctud_domain_deregister_memory(shared, piece.region), UCTUD_BUSY);
    uctud_iface_close(iface);
    EXPECT_EQ(uctud_domain_deregister_memory(shared, piece.region), UCTUD_OK);
    uctud_domain_close(shared);
}

}  // namespace
}  // namespace uct_ud::verbs_test
