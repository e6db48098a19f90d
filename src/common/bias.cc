#include "common/bias.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <thread>

namespace uct_ud {
namespace {

// Longer than a scheduler's tick, whose interrupt orders a CPU's stores as the barrier would.
constexpr std::chrono::milliseconds kInPlaceOfBarrier{20};

bool membarrier(int command) noexcept { return syscall(SYS_membarrier, command, 0, 0) == 0; }

}  // namespace

void Bias::enable() noexcept {
    has_barrier_ = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

// A seccomp filter that was installed since enable() can refuse the barrier.
void Bias::revoke() noexcept {
    if (!granted_.exchange(false) || membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) return;
    has_barrier_ = false;
    std::this_thread::sleep_for(kInPlaceOfBarrier);
}

}  // namespace uct_ud
