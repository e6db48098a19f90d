#include "sim/process/world.h"

#include <poll.h>

#include <cassert>
#include <cinttypes>
#include <cstdio>
#include <thread>

namespace uct_ud::sim {
namespace {

constexpr Nanos kLongestWait = 600 * kSecond;

thread_local World* current_world = nullptr;

}  // namespace

World::World(std::uint64_t seed) : network_{seed} {
    assert(current_world == nullptr);
    current_world = this;
    network_.set_idle_hook([this] { return step(); });
}

World::~World() { current_world = nullptr; }

World* World::current() noexcept { return current_world; }

Process& World::add_process(const ProcessOptions& options) {
    return processes_.emplace_back(*this, options);
}

bool World::is_readable(int fd) {
    pollfd watched{fd, POLLIN, 0};
    return poll(&watched, 1, 0) > 0 && (watched.revents & POLLIN) != 0;
}

void World::compute(Nanos duration) {
    block([] { return false; }, duration);
}

unsigned World::count_clock_reading() noexcept {
    if (std::exchange(last_reading_, network_.now()) != network_.now()) readings_ = 0;
    return ++readings_;
}

bool World::block(const std::function<bool()>& done, Nanos limit) {
    Process* const waiter = std::exchange(caller_, nullptr);
    anonymous_waits_ += waiter == nullptr ? 1 : 0;
    const bool is_done = network_.run_until(done, std::min(limit, kLongestWait));
    anonymous_waits_ -= waiter == nullptr ? 1 : 0;
    caller_ = waiter;
    if (!is_done && limit > kLongestWait) {
        std::fprintf(stderr, "%sseed %" PRIu64 ": a call of %s waits for ever\n",
                     network_.trace().c_str(), network_.seed(),
                     waiter != nullptr ? waiter->host().name().c_str() : "the test");
        std::abort();
    }
    return is_done;
}

void World::run_on_other_thread(const std::function<void()>& action) {
    std::thread{[&] {
        current_world = this;
        action();
    }}.join();
}

// An alarm that is set too early only costs a step, so it is never moved to a later time.
bool World::step() {
    const Nanos now = network_.now();
    Nanos next = kNever;
    // NOLINTNEXTLINE(modernize-loop-convert): a step may add a process
    for (std::size_t index = 0; index < processes_.size(); ++index) {
        if (processes_[index].step()) return true;
        next = std::min(next, processes_[index].next_step_time());
    }
    if (next != kNever && (alarm_ <= now || next < alarm_)) {
        alarm_ = next;
        network_.after(next - now, [] {});
    }
    return false;
}

}  // namespace uct_ud::sim
