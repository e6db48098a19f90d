// A fork in the middle of a stream.
#include "datapath/checks.h"
#include "iface/child.h"
#include "iface/node.h"

namespace uct_ud::test {
namespace {

constexpr std::uint32_t kParent = 1;
constexpr std::uint32_t kChild = 2;

/// The parameter is Config::background_progress.
class Fork : public testing::TestWithParam<bool> {
  protected:
    Config config() {
        Config made = loopback_config();
        made.background_progress = GetParam();
        made.linger = 1s;
        made.pcap = folder / "%p.pcap";
        return made;
    }

    /// Forks with messages in flight, and checks that the parent's stream does not notice.
    void fork_midstream(const std::function<void()>& in_child) {
        ASSERT_TRUE(a->event_fd());
        ASSERT_TRUE(stream(a, endpoint, kParent, 100, {&a, &b}));
        for (int i = 0; i < 5; ++i) ASSERT_EQ(a.send(endpoint, kParent), Status::kOk);
        Child child{[&](Child&) { in_child(); }};
        ASSERT_TRUE(run_until({&a, &b}, [&] { return child.has_ended(); }));
        EXPECT_TRUE(child.succeeded());
        ASSERT_TRUE(stream(a, endpoint, kParent, 100, {&a, &b}));
        ASSERT_TRUE(run_until({&b}, [&] { return b.received[kParent] == 205; }));
        EXPECT_EQ(endpoint.status(), Status::kOk);
        EXPECT_TRUE(a.errors.empty());
    }

    TemporaryFolder folder;
    Node a{config()};
    Node b{config()};
    Endpoint& endpoint = a.connect(b->address());
};

TEST_P(Fork, AProgramThatTheChildRunsInheritsNoDescriptor) {
    std::string list = "ls /proc/self/fd >" + folder / "after";
    fork_midstream([&] { execl("/bin/sh", "sh", "-c", list.c_str(), nullptr); });
    a.iface.reset();
    b.iface.reset();
    list = "ls /proc/self/fd >" + folder / "without";
    ASSERT_EQ(std::system(list.c_str()), 0);
    EXPECT_EQ(read_file(folder / "after"), read_file(folder / "without"));
}

TEST_P(Fork, AChildThatClosesWhatItInheritedTellsNoPeer) {
    fork_midstream([&] {
        a.iface.reset();
        b.iface.reset();
    });
    EXPECT_TRUE(b.errors.empty());
}

TEST_P(Fork, AChildThatHasClosedWhatItInheritedDoesNotKeepThePort) {
    Config same_port = config();
    same_port.device = b.device();
    Child child{[&](Child& self) {
        b.iface.reset();
        self.tell(a->address());
        pause();
    }};
    ASSERT_EQ(child.address(), a->address());
    b.iface.reset();
    const auto reopened = Iface::open(same_port);
    EXPECT_TRUE(reopened) << reopened.error().message();
}

TEST_P(Fork, TheChildCanNeitherSendNorReceiveOnWhatItInherited) {
    fork_midstream([&] {
        EXPECT_EQ(a.send(endpoint, kChild), Status::kInvalidState);
        EXPECT_EQ(a->connect(b->address()).status(), Status::kInvalidState);
        EXPECT_EQ(a->progress() + b->progress(), 0U);
        EXPECT_EQ(a->arm(), Status::kInvalidState);
        static_cast<void>(endpoint.close(CloseMode::kCancel));
    });
    EXPECT_FALSE(b.received.contains(kChild));
    EXPECT_TRUE(b.errors.empty());
}

TEST_P(Fork, TheChildTalksToItsParentOnAnInterfaceOfItsOwn) {
    const Address parent = b->address();
    fork_midstream([&] {
        Node own;
        EXPECT_TRUE(stream(own, own.connect(parent), kChild, 100, {&own}));
    });
    EXPECT_EQ(b.received[kChild], 100U);
}

INSTANTIATE_TEST_SUITE_P(BackgroundProgress, Fork, testing::Bool(),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace uct_ud::test
