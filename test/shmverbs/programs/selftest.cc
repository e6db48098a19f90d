// Checks shmverbs itself. Each case runs in its own process, with its own knobs, and must print
// exactly the violation that it expects: the wrong programs prove that the checker fires, and the
// correct ones that it stays quiet.

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <string>
#include <thread>
#include <vector>

#include "endpoint.h"

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

ibv_wc next(ibv_cq* cq) {
    ibv_wc wc;
    int count;
    while ((count = ibv_poll_cq(cq, 1, &wc)) == 0) {
    }
    REQUIRE(count == 1);
    return wc;
}

bool is_empty(ibv_cq* cq) {
    ibv_wc wc;
    return ibv_poll_cq(cq, 1, &wc) == 0;
}

bool is_readable(int fd, int timeout_ms) {
    pollfd wanted{fd, POLLIN, 0};
    return poll(&wanted, 1, timeout_ms) == 1;
}

int send(Endpoint& from, const Endpoint& to, uint32_t length = 8,
         unsigned flags = IBV_SEND_SIGNALED) {
    ibv_sge sge = from.sge(from.send_slot(0), length);
    return from.post(from.send_wr(to.qp->qp_num, &sge, flags));
}

void send_number(Endpoint& from, const Endpoint& to, int number) {
    memcpy(from.send_slot(0), &number, sizeof number);
    REQUIRE(send(from, to) == 0 && next(from.send_cq).status == IBV_WC_SUCCESS);
}

// Sends 0 .. count - 1 to a new endpoint and returns what arrives.
std::vector<int> transfer(int count) {
    Endpoint a, b({.receives = 4096});
    for (int i = 0; i < 4096; ++i) REQUIRE(b.receive(i) == 0);
    for (int i = 0; i < count; ++i) send_number(a, b, i);
    std::vector<int> numbers;
    ibv_wc wc;
    for (int pass = 0; pass < 2; ++pass, std::this_thread::sleep_for(2ms))
        while (ibv_poll_cq(b.recv_cq, 1, &wc) == 1)
            memcpy(&numbers.emplace_back(), b.receive_slot(wc.wr_id) + kGrh, sizeof(int));
    return numbers;
}

void payloads() {
    Endpoint a({.global = true}), b;
    for (uint32_t length = 0; length <= 4096; ++length) {
        std::generate_n(a.send_slot(0), length, rand);
        REQUIRE(b.receive(0) == 0 && send(a, b, length) == 0 && next(a.send_cq).status == 0);
        const ibv_wc wc = next(b.recv_cq);
        REQUIRE(wc.status == 0 && wc.byte_len == length + kGrh && wc.src_qp == a.qp->qp_num);
        REQUIRE(wc.wc_flags == IBV_WC_GRH && b.receive_slot(0)[0] >> 4 == 6);
        REQUIRE(memcmp(b.receive_slot(0) + kGrh, a.send_slot(0), length) == 0);
    }
}

void scatter_and_reply() {
    Endpoint a({.global = true}), b;
    ibv_sge into[] = {b.sge(b.receive_slot(0), kGrh + 2), b.sge(b.receive_slot(1), 100)};
    ibv_recv_wr receive{7, nullptr, into, 2}, *bad;
    REQUIRE(ibv_post_recv(b.qp, &receive, &bad) == 0);
    ibv_sge from[] = {a.sge("abc", 3), a.sge("def", 4)};
    ibv_send_wr wr = a.send_wr(b.qp->qp_num, from, IBV_SEND_INLINE);
    wr.num_sge = 2, wr.opcode = IBV_WR_SEND_WITH_IMM, wr.imm_data = 42;
    REQUIRE(a.post(wr) == 0);
    ibv_wc wc = next(b.recv_cq);
    REQUIRE(wc.wr_id == 7 && wc.imm_data == 42 && strcmp(b.receive_slot(1), "cdef") == 0);
    REQUIRE(ibv_destroy_ah(b.ah) == 0);
    b.ah = ibv_create_ah_from_wc(b.pd, &wc, reinterpret_cast<ibv_grh*>(b.receive_slot(0)), 1);
    REQUIRE(a.receive(0) == 0 && send(b, a) == 0 && next(a.recv_cq).wc_flags == IBV_WC_GRH);
}

void queries_and_iova() {
    Endpoint a;
    ibv_gid_entry entry;
    REQUIRE(ibv_query_gid_ex(a.context, 1, 0, &entry, 0) == 0 && entry.gid_type == IBV_GID_TYPE_IB);
    REQUIRE(ibv_query_gid_ex(a.context, 1, 1, &entry, 0) == EINVAL);
    REQUIRE(ibv_query_gid_table(a.context, &entry, 1, 0) == 1);
    REQUIRE(ibv_get_pkey_index(a.context, 1, 0xffff) == 0);
    ibv_cq_init_attr_ex extended{.cqe = 1};
    REQUIRE(!ibv_create_cq_ex(a.context, &extended) && errno == EOPNOTSUPP);
    char text[] = "abcdef";
    ibv_mr* mr = ibv_reg_mr_iova2(a.pd, text, sizeof text, 0x1000, 0);
    ibv_sge sge{0x1002, 5, mr->lkey};
    REQUIRE(a.receive(0) == 0 && a.post(a.send_wr(a.qp->qp_num, &sge, 0)) == 0);
    REQUIRE(next(a.recv_cq).status == 0 && strcmp(a.receive_slot(0) + kGrh, "cdef") == 0);
    REQUIRE(ibv_dereg_mr(mr) == 0);
}

void qp_number_is_reused() {
    Endpoint a;
    for (int i = 0; i < 3; ++i) {
        Endpoint b;
        REQUIRE(b.qp->qp_num == 101 && b.receive(0) == 0 && send(a, b) == 0);
        REQUIRE(next(b.recv_cq).src_qp == 100);
    }
}

void silent_drops() {
    Endpoint a, b;
    REQUIRE(send(a, b) == 0 && b.receive(0) == 0 && is_empty(b.recv_cq));  // posted too late
    ibv_send_wr wr = a.send_wr(b.qp->qp_num, nullptr, 0);
    wr.num_sge = 0, wr.wr.ud.remote_qkey = kQkey + 1;
    REQUIRE(a.post(wr) == 0 && is_empty(b.recv_cq));
    wr.wr.ud.remote_qkey = kQkey, wr.wr.ud.remote_qpn ^= 0x800000;
    REQUIRE(a.post(wr) == 0 && is_empty(b.recv_cq));
    REQUIRE(send(a, b) == 0 && send(a, b) == 0 && b.receive(1) == 0);  // one too many
    REQUIRE(next(b.recv_cq).wr_id == 0 && is_empty(b.recv_cq));
}

void queue_limits() {
    Endpoint a({.sends = 4, .receives = 1}), b;
    for (int i = 0; i < 4; ++i) REQUIRE(send(a, b, 8, i == 2 ? IBV_SEND_SIGNALED : 0) == 0);
    REQUIRE(send(a, b) == ENOMEM && next(a.send_cq).status == 0);
    for (int i = 0; i < 3; ++i) REQUIRE(send(a, b, 8, 0) == 0);
    REQUIRE(is_empty(a.send_cq) && send(a, b) == ENOMEM);
    REQUIRE(a.receive(0) == 0 && a.receive(0) == ENOMEM);
}

void over_inline() {
    Endpoint a({.max_inline = 0});
    REQUIRE(send(a, a, 1, IBV_SEND_INLINE) == EINVAL && send(a, a, 1) == 0);
}

void states() {
    Endpoint a, b;
    REQUIRE(a.receive(0) == 0 && a.receive(1) == 0 && send(b, a) == 0);
    REQUIRE(a.move_to(IBV_QPS_ERR) == 0 && next(a.recv_cq).status == IBV_WC_SUCCESS);
    REQUIRE(next(a.recv_cq).status == IBV_WC_WR_FLUSH_ERR);
    REQUIRE(send(a, b, 8, 0) == 0 && next(a.send_cq).status == IBV_WC_WR_FLUSH_ERR);
    REQUIRE(a.move_to(IBV_QPS_RTS) == EINVAL && a.move_to(IBV_QPS_RESET) == 0);
    REQUIRE(send(a, b) == EINVAL && a.receive(0) == EINVAL && a.move_to(IBV_QPS_INIT) == EINVAL);
    a.start();
    REQUIRE(a.receive(0, kGrh + 7) == 0 && send(b, a) == 0);
    REQUIRE(next(a.recv_cq).status == IBV_WC_LOC_LEN_ERR);
    REQUIRE(ibv_destroy_cq(a.recv_cq) == EBUSY && ibv_dealloc_pd(a.pd) == EBUSY);
}

void over_mtu() {
    Endpoint a, b;
    REQUIRE(send(a, b, 1025, 0) == 0 && next(a.send_cq).status == IBV_WC_LOC_LEN_ERR);
    REQUIRE(send(a, b) == 0 && next(a.send_cq).status == IBV_WC_WR_FLUSH_ERR);
    REQUIRE(a.move_to(IBV_QPS_RTS) == 0 && send(a, b, 1024) == 0 && next(a.send_cq).status == 0);
}

void out_of_bounds() {
    Endpoint a;
    ibv_sge sge = a.sge(a.memory + a.mr->length - 7, 8);
    REQUIRE(a.post(a.send_wr(a.qp->qp_num, &sge, 0)) == 0);
    REQUIRE(next(a.send_cq).status == IBV_WC_LOC_PROT_ERR);
}

void cq_overrun() {
    Endpoint a, b({.receive_cq_size = 2});
    for (int i = 0; i < 3; ++i) REQUIRE(b.receive(i) == 0 && send(a, b) == 0);
    ibv_wc wc;
    ibv_async_event event;
    REQUIRE(ibv_poll_cq(b.recv_cq, 1, &wc) < 0 && is_readable(b.context->async_fd, 0));
    REQUIRE(ibv_get_async_event(b.context, &event) == 0 && event.event_type == IBV_EVENT_CQ_ERR);
    ibv_ack_async_event(&event);
}

void events() {
    Endpoint a, b;
    for (const bool solicited_only : {false, true, false}) {
        for (int polls = 0; polls < 2000; ++polls)
            REQUIRE(is_empty(b.recv_cq));  // as if never armed
        REQUIRE(b.receive(0) == 0 && b.receive(1) == 0);
        REQUIRE(ibv_req_notify_cq(b.recv_cq, solicited_only) == 0);
        REQUIRE(!is_readable(b.channel->fd, 5) && send(a, b) == 0);
        REQUIRE(is_readable(b.channel->fd, 50) == !solicited_only);
        REQUIRE(send(a, b, 8, IBV_SEND_SOLICITED) == 0 && is_readable(b.channel->fd, 50));
        ibv_cq* cq;
        void* cq_context;
        REQUIRE(ibv_get_cq_event(b.channel, &cq, &cq_context) == 0 && cq == b.recv_cq);
        ibv_ack_cq_events(cq, 1);
        REQUIRE(next(cq).status == 0 && next(cq).status == 0);
    }
}

void threads_share_a_qp() {
    Endpoint a({.sends = 64}), b;
    std::atomic<int> completions = 0;
    const auto work = [&] {
        for (int i = 0; i < 200000; ++i) {
            REQUIRE(send(a, b) == 0 && next(a.send_cq).status == 0);
            if (++completions % 1000 == 0)
                std::this_thread::sleep_for(20us);  // lets the lock change hands
        }
    };
    {
        std::jthread first(work), second(work), third(work);
    }
    REQUIRE(completions == 600000 && is_empty(a.send_cq));
}

void senders_come_and_go() {
    Endpoint stays, b;
    for (int i = 0; i < 20; ++i) {
        Endpoint goes;
        REQUIRE(b.receive(0) == 0 && b.receive(1) == 0 && send(goes, b) == 0);
        send_number(stays, b, i);
        REQUIRE(next(b.recv_cq).src_qp + next(b.recv_cq).src_qp ==
                goes.qp->qp_num + stays.qp->qp_num);
    }
}

void killed_process_leaves_no_files() {
    const auto is_clean = [] { return std::filesystem::is_empty(getenv("SHMVERBS_DIR")); };
    if (fork() == 0) {
        Endpoint victim;
        raise(SIGKILL);
    }
    REQUIRE(wait(nullptr) > 0 && !is_clean());
    {
        Endpoint successor;
    }
    REQUIRE(is_clean());
}

void ring_full() { REQUIRE(transfer(100).size() == 16); }

void loss() {
    const auto numbers = transfer(2000);
    REQUIRE(numbers.size() > 1740 && numbers.size() < 1860 && std::ranges::is_sorted(numbers));
}

void duplicates() {
    const size_t count = transfer(2000).size();
    REQUIRE(count > 2140 && count < 2260);
}

void reorder() {
    auto numbers = transfer(2000);
    REQUIRE(numbers.size() == 2000 && !std::ranges::is_sorted(numbers));
    std::ranges::sort(numbers);
    REQUIRE(std::ranges::adjacent_find(numbers) == numbers.end());
}

void faults_repeat() {
    int channel[2];
    REQUIRE(pipe(channel) == 0);
    const bool child = fork() == 0;
    size_t digest = 0, other;
    for (const int number : transfer(2000)) digest = digest * 31 + number;
    if (child) exit(write(channel[1], &digest, sizeof digest) < 0);
    REQUIRE(read(channel[0], &other, sizeof other) > 0 && other == digest && wait(nullptr) > 0);
}

void takes_20_ms() {
    Endpoint a, b;
    const auto start = Clock::now();
    REQUIRE(b.receive(0) == 0 && send(a, b) == 0 && next(b.recv_cq).status == 0);
    REQUIRE(Clock::now() - start >= 20ms);
}

void reuse_after_completion() {
    const auto numbers = transfer(500);
    REQUIRE(numbers.size() == 500 && std::ranges::is_sorted(numbers));
}

void reuse_after_inline_post() {
    Endpoint a, b;
    REQUIRE(b.receive(0) == 0 && send(a, b, 8, IBV_SEND_INLINE) == 0);
    a.send_slot(0)[3] = 'x';
    REQUIRE(next(b.recv_cq).status == 0 && b.receive_slot(0)[kGrh + 3] == 0);
}

void reuse_while_posted() {
    Endpoint a, b;
    REQUIRE(b.receive(0) == 0 && send(a, b) == 0);
    a.send_slot(0)[3] = 'x';
    REQUIRE(is_empty(a.send_cq) && next(a.send_cq).status == 0);
    REQUIRE(next(b.recv_cq).status == 0 && b.receive_slot(0)[kGrh + 3] == 'x');
}

void deregister_while_posted() {
    Endpoint a, b;
    const size_t length = a.mr->length;
    REQUIRE(send(a, b) == 0 && ibv_dereg_mr(a.mr) == 0);
    a.mr = ibv_reg_mr(a.pd, a.memory, length, IBV_ACCESS_LOCAL_WRITE);
    REQUIRE(a.mr);
    REQUIRE(next(a.send_cq).status == IBV_WC_LOC_PROT_ERR);
}

struct Case {
    const char* name;
    void (*run)();
    const char* knobs = "";
    const char* violation = nullptr;
};

#define CASE(function, ...) {#function, function, __VA_ARGS__}
const Case kCases[] = {
    CASE(payloads),
    CASE(payloads, "SHMVERBS_LATE_POLLS=3"),
    CASE(scatter_and_reply),
    CASE(queries_and_iova),
    CASE(qp_number_is_reused, "SHMVERBS_FIRST_QPN=100"),
    CASE(silent_drops),
    CASE(queue_limits),
    CASE(states),
    CASE(over_inline, "SHMVERBS_MAX_INLINE=0", "inline send"),
    CASE(over_mtu, "SHMVERBS_MTU=1024", "exceeds the MTU"),
    CASE(out_of_bounds, "", "does not cover"),
    CASE(cq_overrun, "", "overran"),
    CASE(events),
    CASE(events, "SHMVERBS_DELAY_US=500 SHMVERBS_LATE_US=100 SHMVERBS_REORDER=1"),
    CASE(threads_share_a_qp),
    CASE(senders_come_and_go),
    CASE(killed_process_leaves_no_files),
    CASE(ring_full, "SHMVERBS_RING=16"),
    CASE(loss, "SHMVERBS_LOSS=0.1"),
    CASE(duplicates, "SHMVERBS_DUP=0.1"),
    CASE(reorder, "SHMVERBS_REORDER=0.1"),
    CASE(faults_repeat, "SHMVERBS_LOSS=0.1 SHMVERBS_DUP=0.1 SHMVERBS_REORDER=0.1"),
    CASE(takes_20_ms, "SHMVERBS_DELAY_US=20000"),
    CASE(takes_20_ms, "SHMVERBS_POST_NS=21000000"),
    CASE(takes_20_ms, "SHMVERBS_LATE_US=20000"),
    CASE(reuse_after_completion, "SHMVERBS_LATE_POLLS=3"),
    CASE(reuse_after_inline_post, "SHMVERBS_LATE_US=20000"),
    CASE(reuse_while_posted, "SHMVERBS_LATE_US=20000", "1 of 8 bytes, first at offset 3"),
    CASE(deregister_while_posted, "SHMVERBS_LATE_US=20000", "was deregistered"),
};

bool passes(size_t index, const std::string& directory) {
    const Case& test = kCases[index];
    const std::string command = "SHMVERBS_DIR=" + directory + " " + test.knobs + " /proc/" +
                                std::to_string(getpid()) + "/exe " + std::to_string(index) +
                                " 2>&1";
    FILE* child = popen(command.c_str(), "r");
    std::string output;
    for (int c; (c = fgetc(child)) != EOF;) output += char(c);
    const auto says = [&](const char* text) { return output.find(text) != output.npos; };
    const bool passed =
        pclose(child) == 0 && std::filesystem::is_empty(directory) &&
        (test.violation ? says(test.violation) && says("violations=1\n") : output.empty());
    printf("%s %s %s\n%s", passed ? "ok  " : "FAIL", test.name, test.knobs,
           passed ? "" : output.c_str());
    return passed;
}

}  // namespace

int main(int argc, char** argv) {
    if (argc > 1) {
        const size_t index = atoi(argv[1]);
        REQUIRE(index < std::size(kCases));
        alarm(30);
        kCases[index].run();
        return 0;
    }
    char directory[] = "/dev/shm/shmverbs-selftest.XXXXXX";
    REQUIRE(mkdtemp(directory));
    int failures = 0;
    for (size_t i = 0; i < std::size(kCases); ++i) failures += !passes(i, directory);
    std::filesystem::remove_all(directory);
    return failures != 0;
}
