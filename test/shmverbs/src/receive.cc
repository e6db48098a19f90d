// The receive queue.
//
// A real device matches a packet to a receive when it arrives. Here the receiving program does that
// work later, a few packets per poll. To get the same outcome, the backlog is settled before every
// call that could change it: one that adds receives, makes room in the CQ or changes the QP.
#include <algorithm>

#include "objects.h"

namespace shmverbs {
namespace {

constexpr size_t kMaxHeld = 64;
constexpr uint32_t kGrhSize = sizeof(ibv_grh);

// The wire does not carry the sender's GID, so both ends get the receiver's.
[[gnu::noinline]] void write_global_header(const Qp& qp, const Packet& packet, void* out) {
    const Device& device = device_of(qp.context);
    if (device.profile.link != Link::kInfiniBand) {
        // As for IPv4 on RoCE v2: undefined bytes that may pass for IPv6, then the IP header.
        memset(out, 0x66, kGrhSize);
        static_cast<char*>(out)[kGrhSize / 2] = 0x45;
        return;
    }
    const uint32_t transport_bytes = packet.flags & kImmediate ? 28 : 24;  // BTH, DETH, ICRC
    const ibv_grh grh{.version_tclass_flow = htobe32(6u << 28),
                      .paylen = htobe16(uint16_t(transport_bytes + ((packet.length + 3u) & ~3u))),
                      .next_hdr = 0x1b,
                      .hop_limit = 1,
                      .sgid = qp.gid,
                      .dgid = qp.gid};
    memcpy(out, &grh, kGrhSize);
}

void write_grh(const Qp& qp, const Packet& packet, void* out) {
    if (packet.flags & kGlobal) {
        write_global_header(qp, packet, out);
    } else {
        memset(out, 0xa5, kGrhSize);  // undefined on hardware
    }
}

// Takes `count` SGEs off the queue and spreads the packet over them.
[[gnu::noinline]] ibv_wc_status scatter(Qp& qp, uint32_t count, const Packet& packet,
                                        const char* payload) {
    char grh[kGrhSize];
    write_grh(qp, packet, grh);
    const uint32_t total = kGrhSize + packet.length;
    uint32_t done = 0;
    bool registered = true;
    for (; count > 0; --count, qp.receive_sges.pop()) {
        const ibv_sge& sge = qp.receive_sges.front();
        const uint32_t size = std::min(sge.length, total - done);
        if (size == 0 || !registered) continue;
        char* out = qp.owner.resolve(qp.pd, sge, IBV_ACCESS_LOCAL_WRITE);
        if (!out) {
            violation("qp %#x: lkey %#x does not allow writing the %u bytes to receive at %#lx",
                      qp.qp_num, sge.lkey, sge.length, sge.addr);
            registered = false;
            continue;
        }
        const uint32_t header = done < kGrhSize ? std::min(size, kGrhSize - done) : 0;
        if (header > 0) memcpy(out, grh + done, header);
        if (size > header)
            memcpy(out + header, payload + (done + header - kGrhSize), size - header);
        done += size;
    }
    return !registered ? IBV_WC_LOC_PROT_ERR : done < total ? IBV_WC_LOC_LEN_ERR : IBV_WC_SUCCESS;
}

ibv_wc_status place(Qp& qp, uint32_t sge_count, const Packet& packet, const char* payload) {
    const ibv_sge& sge = qp.receive_sges.front();
    char* out = sge_count == 1 && sge.length >= kGrhSize + packet.length
                    ? qp.owner.resolve(qp.pd, sge, IBV_ACCESS_LOCAL_WRITE)
                    : nullptr;
    if (!out) [[unlikely]]
        return scatter(qp, sge_count, packet, payload);
    qp.receive_sges.pop();
    __builtin_prefetch(reinterpret_cast<void*>(qp.receive_sges.peek(4).addr + kGrhSize), 1);
    write_grh(qp, packet, out);
    memcpy(out + kGrhSize, payload, bytes_to_move(packet.length));
    return IBV_WC_SUCCESS;
}

// Completes the oldest receive. The caller adds what only a successful completion has.
ibv_wc& complete(Qp& qp, ibv_wc_status status, bool solicited) {
    ++qp.owner.counters[kRecvCqes];
    Completion& entry = qp.received().add(solicited || status != IBV_WC_SUCCESS);
    entry.wc = {.wr_id = qp.receives.front().wr_id, .status = status, .opcode = IBV_WC_RECV};
    entry.wc.qp_num = qp.qp_num;
    entry.free_slots = &qp.free_receives;
    entry.slots = 1;
    qp.receives.pop();
    return entry.wc;
}

[[gnu::noinline]] void stop_receives(Qp& qp) {
    if (!device_of(qp.context).profile.flushes_until_reset) return enter_error_state(qp);
    qp.flushes_receives = true;
    flush_receives(qp);
}

void arrive(Qp& qp, const Packet& packet, const char* payload) {
    if (qp.state < IBV_QPS_RTR || qp.receives.size() == 0) [[unlikely]] {
        ++qp.owner.counters[kNoReceiveDrops];
        return;
    }
    if (packet.qkey != qp.qkey) [[unlikely]] {
        ++qp.owner.counters[kQkeyDrops];
        return;
    }
    const ibv_wc_status status = place(qp, qp.receives.front().sge_count, packet, payload);
    ibv_wc& wc = complete(qp, status, packet.flags & kSolicited);
    if (status != IBV_WC_SUCCESS) [[unlikely]]
        return stop_receives(qp);
    wc.byte_len = kGrhSize + packet.length;
    wc.imm_data = packet.immediate;
    wc.src_qp = packet.source_qpn;
    wc.slid = qp.lid;
    wc.wc_flags = (packet.flags & kGlobal ? IBV_WC_GRH : 0) |
                  (packet.flags & kImmediate ? IBV_WC_WITH_IMM : 0);
}

bool is_due(Qp& qp, const Packet& packet) {
    return packet.due_ns <= qp.clock_ns || packet.due_ns <= (qp.clock_ns = now_ns());
}

[[gnu::noinline]] void hold(Qp& qp, const Packet& packet, const char* payload) {
    qp.held.reserve(kMaxHeld);
    HeldPacket& held = qp.held.emplace_back();
    held.packet = packet;
    held.packet.due_ns = now_ns() + config.reorder_ns;
    memcpy(held.payload, payload, packet.length);
}

[[gnu::noinline]] void release_held(Qp& qp, auto should_release) {
    for (auto held = qp.held.begin(); held != qp.held.end();) {
        if (should_release(held->packet)) {
            arrive(qp, held->packet, held->payload);
            held = qp.held.erase(held);
        } else {
            ++held;
        }
    }
}

// Returns whether a packet had arrived on the lane.
bool take_one(Qp& qp, Reader& lane) {
    const Packet& packet = lane.cell(lane.head()).packet;
    if (!lane.filled(lane.head()) || !is_due(qp, packet)) return false;
    const char* payload = lane.payload(lane.head(), packet.length);
    if (packet.overtakers && qp.held.size() < kMaxHeld) [[unlikely]] {
        hold(qp, packet, payload);
    } else {
        arrive(qp, packet, payload);
        if (!qp.held.empty()) [[unlikely]]
            release_held(qp, [](Packet& held) { return --held.overtakers == 0; });
    }
    lane.pop();
    return true;
}

// Takes up to `limit` packets from the lanes in turn, or until `wanted` receives are complete.
void deliver(Qp& qp, uint32_t limit, uint32_t wanted) {
    auto& lanes = qp.inbox.lanes();
    const size_t lane_count = lanes.size();
    const uint32_t posted = qp.receives.size();
    for (size_t idle = 0; idle < lane_count;) {
        if (limit == 0 || posted - qp.receives.size() >= wanted) return;
        Reader& lane = lanes[qp.next_lane];
        if (++qp.next_lane == lane_count) qp.next_lane = 0;
        if (take_one(qp, lane))
            --limit, idle = 0;
        else
            ++idle;
    }
    if (!qp.held.empty()) [[unlikely]]
        release_held(qp, [&](const Packet& held) { return is_due(qp, held); });
}

// Delivers the whole backlog if it may hold more than `allowance` packets.
void settle(Qp& qp, uint32_t allowance) {
    auto& lanes = qp.inbox.lanes();
    if (qp.held.size() > allowance) [[unlikely]]
        return deliver_all(qp);
    allowance -= uint32_t(qp.held.size());
    if (lanes.size() > 1) allowance /= uint32_t(lanes.size());
    for (Reader& lane : lanes)
        if (lane.holds_more_than(allowance)) [[unlikely]]
            return deliver_all(qp);
}

}  // namespace

[[gnu::flatten]] void deliver_all(Qp& qp) {
    uint32_t backlog = 0;  // counted first, so that a busy sender cannot keep this call going
    for (const Reader& lane : qp.inbox.lanes())
        for (uint32_t position = lane.head(); lane.filled(position); ++position) ++backlog;
    deliver(qp, backlog + 1, UINT32_MAX);
}

void deliver_for_poll(Qp& qp, uint32_t wanted) {
    qp.inbox.on_poll(qp.received().armed);
    if (qp.receives.size() > qp.received().room()) settle(qp, qp.received().room());
    deliver(qp, wanted + config.ring_slots, wanted);
}

uint64_t next_arrival_ns(Qp& qp, Interest interest) {
    uint64_t earliest = UINT64_MAX;
    const auto consider = [&](const Packet& packet) {
        if (matches(interest, packet.flags & kSolicited))
            earliest = std::min(earliest, packet.due_ns);
    };
    for (const Reader& lane : qp.inbox.lanes())
        for (uint32_t position = lane.head(); lane.filled(position); ++position)
            consider(lane.cell(position).packet);
    for (const HeldPacket& held : qp.held) consider(held.packet);
    return earliest;
}

void flush_receives(Qp& qp) {
    while (qp.receives.size()) complete(qp, IBV_WC_WR_FLUSH_ERR, true);
    qp.receive_sges.clear();
}

[[gnu::flatten]] int post_recv(ibv_qp* handle, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
    Qp& qp = *static_cast<Qp*>(handle);
    Guard guard(qp.owner.lock);
    settle(qp, qp.receives.size());
    for (; wr; wr = wr->next) {
        const bool invalid =
            qp.state == IBV_QPS_RESET || uint32_t(wr->num_sge) > qp.cap.max_recv_sge;
        if (invalid || qp.free_receives == 0) [[unlikely]] {
            *bad_wr = wr;
            return fail(invalid ? EINVAL : ENOMEM);
        }
        --qp.free_receives;
        qp.receives.push() = {wr->wr_id, uint32_t(wr->num_sge)};
        for (int i = 0; i < wr->num_sge; ++i) qp.receive_sges.push() = wr->sg_list[i];
        if (qp.state == IBV_QPS_ERR || qp.flushes_receives) [[unlikely]]
            flush_receives(qp);
    }
    return 0;
}

int scripted_post_recv(ibv_qp* handle, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
    for (; wr; wr = wr->next) {
        const Gate gate("ibv_post_recv", &device_of(handle->context));
        ibv_recv_wr alone{wr->wr_id, nullptr, wr->sg_list, wr->num_sge}, *ignored;
        if (const int error = gate.error ? gate.error : post_recv(handle, &alone, &ignored)) {
            *bad_wr = wr;
            return fail(error);
        }
    }
    return 0;
}

void receive_injected(Qp& qp, std::span<const std::byte> bytes) {
    deliver_all(qp);
    const Packet packet{.qkey = qp.qkey, .length = uint16_t(bytes.size()), .flags = kGlobal};
    arrive(qp, packet, bytes.empty() ? "" : reinterpret_cast<const char*>(bytes.data()));
}

}  // namespace shmverbs
