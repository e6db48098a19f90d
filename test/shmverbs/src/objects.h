// The private side of the verbs objects. Everything in a context is guarded by its lock.
#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <thread>
#include <unordered_map>

#include "adapter.h"
#include "config.h"
#include "event_queue.h"
#include "lock.h"
#include "report.h"
#include "wire.h"

namespace shmverbs {

constexpr uint32_t kMaxSge = 16;
constexpr uint32_t kKeyTagBits = 12;  // low bits of a key; they change when its slot is reused
constexpr uint32_t kMaxMr = UINT32_MAX >> kKeyTagBits;

inline ibv_mtu mtu_code(uint32_t mtu) { return ibv_mtu(IBV_MTU_256 + std::countr_zero(mtu / 256)); }

struct Qp;

// A queue of fixed capacity. The caller checks for room.
template <class T>
class Fifo {
  public:
    explicit Fifo(size_t capacity)
        : items_(std::bit_ceil(capacity)), mask_(uint32_t(items_.size() - 1)) {}

    uint32_t size() const { return tail_ - head_; }
    T& front() { return items_[head_ & mask_]; }
    T& peek(uint32_t ahead) { return items_[(head_ + ahead) & mask_]; }  // may be stale
    T& push() { return items_[tail_++ & mask_]; }
    void unpush() { --tail_; }
    void pop() { ++head_; }
    void clear() { head_ = tail_; }

  private:
    std::vector<T> items_;
    uint32_t mask_, head_ = 0, tail_ = 0;
};

struct Pd : ibv_pd {
    unsigned users;
    Pd* base = nullptr;  // of a parent domain, which stands for it
};

struct Ah : ibv_ah {
    bool global;
    bool reachable;  // for a device that is not scripted
    ibv_ah_attr path;
    PortGid source;
    uint32_t mac = 0;  // of the destination when the handle was made
};

struct alignas(64) Region {
    uint32_t key;
    unsigned access;
    const ibv_pd* pd;  // null while the slot is free
    uint64_t iova;
    uint64_t length;
    char* memory;
};

struct Context : verbs_context {
    // The memory an SGE names, or null if its key, bounds or rights are wrong.
    char* resolve(const ibv_pd* pd, const ibv_sge& sge, unsigned access) const {
        const uint32_t index = sge.lkey >> kKeyTagBits;
        if (index >= regions.size()) return nullptr;
        const Region& region = regions[index];
        const uint64_t offset = sge.addr - region.iova;
        const bool valid = region.key == sge.lkey && region.pd == pd &&
                           (region.access & access) == access && offset <= region.length &&
                           sge.length <= region.length - offset;
        return valid ? region.memory + offset : nullptr;
    }

    BiasedLock lock;
    uint64_t* counters = new_counters();
    bool late_dma = false;  // sends wait in a queue before they are read
    uint64_t polls = 0;
    std::vector<Region> regions{Region{}};  // slot 0 stays free, so that key 0 is never valid
    std::vector<uint32_t> free_regions;
    std::vector<Qp*> qps;
    EventQueue<ibv_async_event> async_events;
    std::unique_ptr<SharedFile> bell_file;
    Mapping<Bell> bell;
    std::thread notifier;
    bool closing = false;
};

inline Context& context_of(ibv_context* context) {
    char* outer = reinterpret_cast<char*>(context) - offsetof(verbs_context, context);
    return *static_cast<Context*>(reinterpret_cast<verbs_context*>(outer));
}

struct Channel : ibv_comp_channel {
    EventQueue<ibv_cq*> events;
};

struct Completion {
    ibv_wc wc;
    uint32_t* free_slots;  // of the work queue it came from
    uint32_t slots;        // given back to that queue when the completion is polled
};

struct Cq : ibv_cq {
    explicit Cq(int capacity) : ibv_cq{}, entries(size_t(capacity)) { cqe = capacity; }

    uint32_t room() const { return uint32_t(cqe) - entries.size(); }

    // The entry to fill in.
    Completion& add(bool solicited) {
        if (room() == 0) [[unlikely]]
            return overflow();
        if (matches(armed, solicited)) [[unlikely]]
            raise_event();
        return entries.push();
    }

    [[gnu::noinline]] Completion& overflow();
    [[gnu::noinline]] void raise_event();
    void remove_entries_of(const Qp& qp);

    Fifo<Completion> entries;
    std::vector<Qp*> receivers;
    unsigned users = 0;
    Interest armed = kNoPacket;
    uint32_t events_raised = 0;
    bool overrun = false;
    bool lock_free = false;
};

struct Send {
    Packet packet;
    uint64_t wr_id;
    uint32_t destination;  // host and QP number; 0 if the address handle leads nowhere
    bool signaled;
};

// A send whose memory has not been read yet.
struct LateSend {
    void release() {
        stalled = false;
        due_ns = due_poll = 0;
    }

    Send send;
    const Ah* ah;
    bool stalled;
    uint64_t due_ns;
    uint64_t due_poll;
    ibv_wc_status status;
    std::vector<ibv_sge> sges;  // empty for an inline send
    std::vector<char> bytes_at_post;
};

struct Receive {
    uint64_t wr_id;
    uint32_t sge_count;
};

// A packet that waits for later ones to overtake it.
struct HeldPacket {
    Packet packet;
    char payload[kMaxMtu];
};

struct Qp : ibv_qp {
    Qp(Context& owner, const ibv_qp_cap& cap, std::unique_ptr<SharedFile> file);

    Cq& sent() const { return *static_cast<Cq*>(send_cq); }
    Cq& received() const { return *static_cast<Cq*>(recv_cq); }

    Context& owner;
    const ibv_qp_cap cap;
    bool signal_all = false;
    uint32_t qkey = 0;
    uint32_t sq_psn = 0;
    const uint32_t mtu;
    const uint16_t lid;
    bool flushes_sends = false;  // these two: see Profile::flushes_until_reset
    bool flushes_receives = false;

    uint32_t free_sends;
    uint32_t unsignaled = 0;  // finished sends that wait for a later completion
    uint64_t random = 0;
    uint32_t last_destination = 0;
    Writer* last_writer = nullptr;
    std::unordered_map<uint32_t, std::unique_ptr<Writer>> writers;
    Fifo<LateSend> late_sends;

    uint32_t free_receives;
    Fifo<Receive> receives;
    Fifo<ibv_sge> receive_sges;
    Inbox inbox;
    uint32_t next_lane = 0;
    uint64_t clock_ns = 0;  // the time when it was last read
    std::vector<HeldPacket> held;

    const ibv_gid gid;
    uint16_t pkey_index = 0;
    Pd* parent_domain = nullptr;
    std::deque<const Ah*> executed_with;  // the handles of the latest late sends
};

// For the verbs that return an errno value, and those that return a pointer.
inline int fail(int error) { return errno = error; }
inline std::nullptr_t fail_null(int error) {
    errno = error;
    return nullptr;
}

// send.cc
int post_send(ibv_qp* handle, ibv_send_wr* wr, ibv_send_wr** bad_wr);
int scripted_post_send(ibv_qp* handle, ibv_send_wr* wr, ibv_send_wr** bad_wr);
[[gnu::noinline]] void run_late_sends(Qp& qp);
bool has_send_with(Qp& qp, const Ah& ah);  // one that no polled completion covers; needs late DMA

// routing.cc
struct Hop {
    uint32_t destination = 0;  // as in Send
    bool source_is_gone = false;
};
bool leads_to_own_port(const Ah& ah);
uint32_t find_mac(const Ah& ah);
// See Datagram::way.
uint32_t find_way(const Ah& ah);
Hop find_hop(const Qp& qp, const Ah& ah, uint32_t qpn, uint64_t length);

// receive.cc
int post_recv(ibv_qp* handle, ibv_recv_wr* wr, ibv_recv_wr** bad_wr);
int scripted_post_recv(ibv_qp* handle, ibv_recv_wr* wr, ibv_recv_wr** bad_wr);
void receive_injected(Qp& qp, std::span<const std::byte> bytes);
void deliver_for_poll(Qp& qp, uint32_t wanted);
[[gnu::noinline]] void deliver_all(Qp& qp);
[[gnu::noinline]] void flush_receives(Qp& qp);
uint64_t next_arrival_ns(Qp& qp, Interest interest);  // UINT64_MAX if none is on its way

// cq.cc
int poll_cq(ibv_cq* handle, int wanted, ibv_wc* wc);
int scripted_poll_cq(ibv_cq* handle, int wanted, ibv_wc* wc);
int req_notify_cq(ibv_cq* handle, int solicited_only);

// qp.cc
[[gnu::noinline]] void enter_error_state(Qp& qp);

// lock_free.cc
void offer_lock_free_queues(Context& context);

// notifier.cc
void start_notifier(Context& context);
void stop_notifier(Context& context);

}  // namespace shmverbs
