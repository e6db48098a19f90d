#include "lock.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace shmverbs {
namespace {

constexpr unsigned kStreakToBecomeFavourite = 256;

bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

#ifdef SHMVERBS_PLAIN_LOCKS  // ThreadSanitizer does not understand membarrier()
const bool can_revoke = false;
#else
// Registering is slow once a process has threads, so it is done at load time.
const bool can_revoke = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
#endif

}  // namespace

void BiasedLock::lock_slowly() {
    if (!self_) {
        // Never freed: a lock may still name a thread that has ended.
        static std::atomic<Thread*> all_threads;
        self_ = new Thread{};
        self_->next = all_threads.exchange(self_);
    }
    mutex_.lock();
    if (Thread* favourite = favourite_.exchange(nullptr)) {
        membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
        while (favourite->inside.load(std::memory_order_acquire) == this) usleep(1);
    }
    streak_ = last_ == self_ ? streak_ + 1 : 0;
    last_ = self_;
    if (can_revoke && streak_ >= kStreakToBecomeFavourite) favourite_ = self_;
}

}  // namespace shmverbs
