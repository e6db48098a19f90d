// The unreliable floor: plain UD verbs between two processes on CPUs 0 and 1.
// Nothing is retransmitted, so use it without loss.
#include <sched.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <string_view>
#include <thread>

#include "endpoint.h"

namespace {

constexpr uint32_t kSendDepth = 256, kSignalEvery = 64, kMaxBatch = 64, kPollBatch = 16;
constexpr uint32_t kInline = 64;
constexpr uint64_t kWarmUp = 20000;

class Peer {
  public:
    Peer(int socket, uint32_t window)
        : endpoint_({.sends = kSendDepth, .receives = 2 * window, .max_inline = kInline}) {
        for (uint32_t i = 0; i < 2 * window; ++i) REQUIRE(endpoint_.receive(i) == 0);
        uint32_t qpn;
        REQUIRE(write(socket, &endpoint_.qp->qp_num, sizeof qpn) == sizeof qpn);
        REQUIRE(read(socket, &qpn, sizeof qpn) == sizeof qpn);
        for (ibv_send_wr& wr : sends_) wr = endpoint_.send_wr(qpn, &source_, 0);
    }

    // Posts `count` packets with one call.
    void send(uint32_t size, uint32_t count) {
        for (ibv_wc wc; posted_ + count - completed_ > kSendDepth;) {
            if (ibv_poll_cq(endpoint_.send_cq, 1, &wc) == 1) {
                REQUIRE(wc.status == IBV_WC_SUCCESS);
                completed_ += kSignalEvery;
            }
        }
        source_ = endpoint_.sge(endpoint_.send_slot(0), size);
        for (uint32_t i = 0; i < count; ++i) {
            sends_[i].send_flags = (size <= kInline ? IBV_SEND_INLINE : 0) |
                                   (++posted_ % kSignalEvery ? 0 : IBV_SEND_SIGNALED);
            sends_[i].next = i + 1 < count ? &sends_[i + 1] : nullptr;
        }
        ibv_send_wr* bad;
        REQUIRE(ibv_post_send(endpoint_.qp, sends_, &bad) == 0);
    }

    // Waits for packets and returns how many came. Buffers are reposted on the next call.
    uint32_t receive() {
        ibv_recv_wr* bad;
        if (taken_) REQUIRE(ibv_post_recv(endpoint_.qp, receives_, &bad) == 0);
        ibv_wc wc[kPollBatch];
        while ((taken_ = ibv_poll_cq(endpoint_.recv_cq, kPollBatch, wc)) == 0) {
        }
        REQUIRE(taken_ > 0);
        for (int i = 0; i < taken_; ++i) {
            REQUIRE(wc[i].status == IBV_WC_SUCCESS);
            targets_[i] = endpoint_.sge(endpoint_.receive_slot(wc[i].wr_id), kSlotSize);
            receives_[i] = {wc[i].wr_id, i + 1 < taken_ ? &receives_[i + 1] : nullptr, &targets_[i],
                            1};
        }
        return uint32_t(taken_);
    }

  private:
    Endpoint endpoint_;
    ibv_sge source_, targets_[kPollBatch];
    ibv_send_wr sends_[kMaxBatch];
    ibv_recv_wr receives_[kPollBatch];
    uint64_t posted_ = 0, completed_ = 0;
    int taken_ = 0;
};

struct Test {
    bool latency;
    uint32_t size, batch, window;
};

void ping_pong(Peer& peer, bool client, const Test& test, uint64_t count) {
    for (uint64_t i = 0; i < count; ++i) {
        if (client) peer.send(test.size, 1);
        peer.receive();
        if (!client) peer.send(test.size, 1);
    }
}

// The server returns one empty packet per quarter window, and one at the end.
void stream(Peer& peer, bool client, const Test& test, uint64_t count) {
    const uint64_t step = test.window / 4;
    for (uint64_t done = 0, credited = 0; credited < count;) {
        if (!client) {
            done += peer.receive();
            for (; credited < count && done >= std::min(credited + step, count); credited += step)
                peer.send(0, 1);
        } else if (done < count && done + test.batch <= credited + test.window) {
            const auto batch = uint32_t(std::min<uint64_t>(test.batch, count - done));
            peer.send(test.size, batch);
            done += batch;
        } else {
            credited += step * peer.receive();
        }
    }
}

void pin(int cpu) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    REQUIRE(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
}

// How far apart the two CPUs are right now. In a virtual machine this can change at any time.
void bounce_cache_line() {
    constexpr int kHops = 40000;
    alignas(128) static std::atomic<int> hops;
    const auto bounce = [](int first, int last) {
        for (int i = first; i < last; i += 2) {
            while (hops.load(std::memory_order_acquire) != i) {
            }
            hops.store(i + 1, std::memory_order_release);
        }
    };
    std::jthread other([&] { pin(0), bounce(1, 2 * kHops); });
    pin(1);
    bounce(0, kHops);
    const auto start = std::chrono::steady_clock::now();
    bounce(kHops, 2 * kHops);
    const std::chrono::duration<double, std::nano> ns = std::chrono::steady_clock::now() - start;
    printf("%.0f ns per cache line transfer\n", ns.count() / kHops);
}

void run(bool client, int socket, const Test& test, uint64_t count) {
    pin(client);
    alarm(60);  // a lost packet would stall both sides

    Peer peer(socket, test.window);
    const auto loop = test.latency ? ping_pong : stream;
    loop(peer, client, test, kWarmUp);
    const auto start = std::chrono::steady_clock::now();
    loop(peer, client, test, count);
    const std::chrono::duration<double, std::micro> us = std::chrono::steady_clock::now() - start;
    if (client && test.latency)
        printf("%.3f us one way\n", us.count() / double(count) / 2);
    else if (client)
        printf("%.3f Mmsg/s %.0f MiB/s\n", double(count) / us.count(),
               double(count) / us.count() * 1e6 * test.size / (1 << 20));
}

}  // namespace

int main(int argc, char** argv) {
    const std::string_view mode = argc > 1 ? argv[1] : "";
    if (mode == "line") return bounce_cache_line(), 0;
    if (argc < 4 || (mode != "lat" && mode != "bw")) {
        fprintf(stderr,
                "usage: rawbench line | rawbench lat|bw SIZE COUNT [BATCH=16] [WINDOW=128]\n");
        return 2;
    }
    const auto argument = [&](int i, uint32_t fallback) {
        return i < argc ? uint32_t(atol(argv[i])) : fallback;
    };
    const Test test{mode == "lat", argument(2, 0), argument(4, 16), argument(5, 128)};
    REQUIRE(test.size <= 4096 && test.batch >= 1 && test.batch <= kMaxBatch);
    REQUIRE(test.window >= 2 * test.batch && test.window >= kPollBatch);

    int sockets[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    const pid_t server = fork();
    REQUIRE(server >= 0);
    const bool client = server > 0;
    close(sockets[!client]);
    run(client, sockets[client], test, argument(3, 0));
    int status = 0;
    return client && (waitpid(server, &status, 0) < 0 || status != 0);
}
