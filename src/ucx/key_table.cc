#include "ucx/key_table.h"

#include <chrono>
#include <random>
#include <thread>

#include "ucx/status.h"

namespace uct_ud::ucx {
namespace {

// The thread that uses an interface may be waiting for a lock of UCP's that our caller holds.
constexpr std::chrono::seconds kLongestWaitForInterface{1};

}  // namespace

KeyTable::KeyTable() : last_key_{std::uint64_t{std::random_device{}()} << 31U} {}

std::uint64_t KeyTable::publish(Registration& memory) {
    const std::lock_guard guard{mutex_};
    if (memory.key == 0) memory.key = published_.emplace(++last_key_, &memory).first->first;
    return memory.key;
}

void KeyTable::withdraw(Registration& memory) noexcept {
    std::unique_lock lock{mutex_};
    published_.erase(memory.key);
    if (memory.grants.empty()) return;
    const auto deadline = std::chrono::steady_clock::now() + kLongestWaitForInterface;
    while (!memory.grants.empty()) {
        Grant& grant = memory.grants.front();
        if (AsyncLock& interface = grant.lock(); interface.try_relock()) {
            grant.unlink();
            lock.unlock();
            grant.revoke();
            interface.unlock();
            lock.lock();
        } else if (std::chrono::steady_clock::now() < deadline) {
            lock.unlock();
            std::this_thread::yield();
            lock.lock();
        } else {
            UCTUD_UCX_LOG(UCS_LOG_LEVEL_WARN,
                          "memory at %p was deregistered while another thread served a peer's "
                          "access to it, which goes on: deregister only when peers have finished",
                          static_cast<void*>(memory.bytes.data()));
            memory.grants.clear();
        }
    }
}

}  // namespace uct_ud::ucx
