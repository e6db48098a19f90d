// The gate in a process whose seccomp filter refuses the system calls that make it cheap.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include "common/bias.h"
#include "iface/child.h"
#include "iface/node.h"

namespace uct_ud::test {
namespace {

/// For the calling thread, and those that it starts.
bool refuse(std::uint32_t call) {
    std::array<sock_filter, 4> filter{
        {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
    const sock_fprog program{filter.size(), filter.data()};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

bool holds_in_child(const std::function<void()>& body) {
    Child child{[&](Child&) { body(); }};
    return run_until({}, [&] { return child.has_ended(); }) && child.succeeded();
}

TEST(RefusedCalls, ABiasIsNotGrantedAgainOnceTheBarrierHasFailed) {
    EXPECT_TRUE(holds_in_child([] {
        Bias bias;
        bias.enable();
        bias.grant();
        ASSERT_TRUE(refuse(SYS_membarrier));
        bias.revoke();
        bias.grant();
        EXPECT_FALSE(bias.try_mark(1));
    }));
}

TEST(RefusedCalls, AChildKnowsItselfThoughTheKernelWipesNothingAtAFork) {
    EXPECT_TRUE(holds_in_child([] {
        ASSERT_TRUE(refuse(SYS_madvise));
        Config config = loopback_config();
        config.background_progress = false;
        Node a{config};
        Node b{config};
        Endpoint& endpoint = a.connect(b->address());
        ASSERT_TRUE(stream(a, endpoint, 1, 10, {&a, &b}));
        EXPECT_TRUE(holds_in_child([&] { EXPECT_EQ(a.send(endpoint, 1), Status::kInvalidState); }));
        EXPECT_TRUE(stream(a, endpoint, 1, 10, {&a, &b}));
        EXPECT_TRUE(run_until({&a, &b}, [&] { return b.received[1] == 20; }));
    }));
}

}  // namespace
}  // namespace uct_ud::test
