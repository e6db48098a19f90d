// A thread that acts for the device while the program is not polling: it raises completion events
// and runs late sends. It exists only once a CQ was armed, or in late DMA mode.
#include <csignal>

#include "objects.h"

namespace shmverbs {
namespace {

constexpr uint64_t kLateDmaTickNs = 1'000'000;
// Covers the one packet that may cross the arming of an inbox without a fence.
constexpr uint64_t kIdleTickNs = 100'000'000;

// Returns how long to sleep.
uint64_t serve(Context& context) {
    uint64_t sleep_ns = context.late_dma ? kLateDmaTickNs : kIdleTickNs;
    for (Qp* qp : context.qps) {
        run_late_sends(*qp);
        const Interest interest = qp->received().armed;
        if (interest == kNoPacket) continue;
        qp->inbox.arm(interest);
        const uint64_t arrival = next_arrival_ns(*qp, interest), now = now_ns();
        if (arrival <= now) deliver_all(*qp);
        if (qp->received().armed != kNoPacket)
            sleep_ns = std::min(sleep_ns, arrival > now ? arrival - now : 0);
    }
    return sleep_ns;
}

void run(Context& context) {
    const Inside inside;
    for (;;) {
        const uint32_t rings = context.bell->rings;
        std::unique_lock guard(context.lock);
        if (context.closing) return;
        const uint64_t sleep_ns = serve(context);
        guard.unlock();
        context.bell->wait(rings, sleep_ns);
    }
}

}  // namespace

void start_notifier(Context& context) {
    if (context.notifier.joinable()) return;
    sigset_t all, previous;  // the program's signals are not for this thread
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    context.notifier = std::thread([&context] { run(context); });
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

void stop_notifier(Context& context) {
    if (!context.notifier.joinable()) return;
    {
        Guard guard(context.lock);
        context.closing = true;
    }
    context.bell->ring();
    context.notifier.join();
}

}  // namespace shmverbs
