// The send queue: checks, fault injection and late DMA.
#include <span>

#include "objects.h"

namespace shmverbs {
namespace {

constexpr uint32_t kUseOwnQkey = 0x80000000;

// A real device does not wait to be polled, so SHMVERBS_LATE_POLLS lapses after this long.
constexpr uint64_t kLatePollsLapseNs = 5'000'000;

// The pieces of one payload, after their keys were checked.
struct Gather {
    void add(const char* memory, uint32_t size) {
        pieces[count++] = {memory, size};
        length += size;
    }

    void copy_to(char* out) const {
        uint64_t left = bytes_to_move(length);
        for (uint32_t i = 0; i < count && left > 0; out += pieces[i++].size) {
            const uint64_t size = std::min<uint64_t>(pieces[i].size, left);
            memcpy(out, pieces[i].memory, size);
            left -= size;
        }
    }

    struct {
        const char* memory;
        uint32_t size;
    } pieces[kMaxSge];
    uint32_t count = 0;
    uint64_t length = 0;
};

// Returns the SGE that is not registered, if any.
const ibv_sge* gather(const Qp& qp, std::span<const ibv_sge> sges, bool is_inline, Gather& out) {
    for (const ibv_sge& sge : sges) {
        if (sge.length == 0) continue;
        const char* memory =
            is_inline ? reinterpret_cast<char*>(sge.addr) : qp.owner.resolve(qp.pd, sge, 0);
        if (!memory) [[unlikely]]
            return &sge;
        out.add(memory, sge.length);
    }
    return nullptr;
}

// Uniform in [0, 1), by SplitMix64.
double draw(Qp& qp) {
    uint64_t bits = qp.random += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return double(int64_t((bits ^ bits >> 31) >> 11)) * 0x1p-53;
}

// Returns how many copies of the packet arrive.
int inject_faults(Qp& qp, Packet& packet) {
    uint64_t* counters = qp.owner.counters;
    if (config.loss > 0 && draw(qp) < config.loss) {
        ++counters[kInjectedDrops];
        return 0;
    }
    if (config.reorder > 0 && draw(qp) < config.reorder) {
        ++counters[kInjectedReorders];
        packet.overtakers = uint8_t(1 + draw(qp) * config.reorder_depth);
    }
    if (config.duplicate > 0 && draw(qp) < config.duplicate) {
        ++counters[kInjectedDuplicates];
        return 2;
    }
    return 1;
}

[[gnu::noinline]] Writer* find_writer(Qp& qp, uint32_t destination) {
    auto& writer = qp.writers[destination];
    if (!writer || !writer->connected()) writer = Writer::connect(destination);
    qp.last_destination = destination;
    return qp.last_writer = writer.get();
}

void transmit(Qp& qp, Send& send, const Gather& payload) {
    Writer* writer = qp.last_writer;
    if (!writer || send.destination != qp.last_destination || !writer->connected())
        writer = find_writer(qp, send.destination);
    int copies = config.faults ? inject_faults(qp, send.packet) : 1;
    if (!writer) [[unlikely]] {
        qp.owner.counters[kUnreachableDrops] += uint64_t(copies);
        return;
    }
    send.packet.length = uint16_t(payload.length);
    send.packet.due_ns = config.delay_ns ? now_ns() + config.delay_ns : 0;
    for (; copies > 0; --copies) {
        if (char* slot = writer->reserve(uint32_t(payload.length))) [[likely]] {
            payload.copy_to(slot);
            writer->publish(send.packet);
        } else {
            ++qp.owner.counters[kRingFullDrops];
        }
    }
}

[[gnu::noinline]] void stop_sends(Qp& qp) {
    const Profile& profile = device_of(qp.context).profile;
    qp.flushes_sends = profile.flushes_until_reset;
    if (profile.stops_on_failed_send) qp.state = IBV_QPS_SQE;
}

// Puts a send on the wire, or fails it, and completes it.
void execute(Qp& qp, Send& send, const Gather& payload, ibv_wc_status status) {
    if (qp.state != IBV_QPS_RTS || qp.flushes_sends) [[unlikely]]
        status = IBV_WC_WR_FLUSH_ERR;
    else if (status != IBV_WC_SUCCESS) [[unlikely]]
        stop_sends(qp);
    else
        transmit(qp, send, payload);

    ++qp.unsignaled;
    if (!send.signaled && status == IBV_WC_SUCCESS) return;
    ++qp.owner.counters[kSendCqes];
    Completion& entry = qp.sent().add(status != IBV_WC_SUCCESS);
    entry.wc = {.wr_id = send.wr_id, .status = status, .opcode = IBV_WC_SEND};
    entry.wc.qp_num = qp.qp_num;
    entry.free_slots = &qp.free_sends;
    entry.slots = qp.unsignaled;
    qp.unsignaled = 0;
}

[[gnu::noinline]] void defer(Qp& qp, const Send& send, const ibv_send_wr& wr,
                             std::span<const ibv_sge> sges, const Gather& payload,
                             ibv_wc_status status) {
    const Profile& profile = device_of(qp.context).profile;
    LateSend& late = qp.late_sends.push();
    late.send = send;
    late.ah = static_cast<const Ah*>(wr.wr.ud.ah);
    late.stalled = false;
    late.due_ns = now_ns() + profile.late_ns;
    late.due_poll = profile.late_polls ? qp.owner.polls + profile.late_polls + 1 : 0;
    late.status = status;
    late.sges.clear();
    late.bytes_at_post.clear();
    if (status != IBV_WC_SUCCESS) return;
    late.sges.assign(sges.begin(), sges.end());
    late.bytes_at_post.resize(payload.length);
    payload.copy_to(late.bytes_at_post.data());
}

void report_changes(const Qp& qp, const LateSend& late, const char* bytes) {
    const auto& before = late.bytes_at_post;
    if (before.empty() || memcmp(bytes, before.data(), before.size()) == 0) return;
    size_t changed = 0, first = 0;
    for (size_t i = 0; i < before.size(); ++i)
        if (bytes[i] != before[i] && changed++ == 0) first = i;
    violation(
        "qp %#x wr_id %#lx: send buffer at %#lx changed while posted: "
        "%zu of %zu bytes, first at offset %zu",
        qp.qp_num, late.send.wr_id, late.sges[0].addr, changed, before.size(), first);
}

// As on hardware, what goes out is what the memory holds now.
void execute_late(Qp& qp, LateSend& late) {
    Gather payload;
    if (late.sges.empty() || qp.state != IBV_QPS_RTS) {
        if (!late.bytes_at_post.empty())
            payload.add(late.bytes_at_post.data(), uint32_t(late.bytes_at_post.size()));
    } else if (const ibv_sge* bad = gather(qp, late.sges, false, payload)) {
        violation("qp %#x wr_id %#lx: lkey %#x was deregistered while a send was posted", qp.qp_num,
                  late.send.wr_id, bad->lkey);
        late.status = IBV_WC_LOC_PROT_ERR;
    } else {
        char bytes[kMaxMtu];
        payload.copy_to(bytes);
        report_changes(qp, late, bytes);
    }
    execute(qp, late.send, payload, late.status);
    qp.executed_with.push_back(late.ah);
    if (qp.executed_with.size() > qp.cap.max_send_wr) qp.executed_with.pop_front();
}

uint64_t measure_clock_read_ns() {
    constexpr int kReads = 64;
    uint64_t best = UINT64_MAX;
    for (int round = 0; round < 16; ++round) {
        const uint64_t start = now_ns();
        for (int i = 1; i < kReads; ++i) now_ns();
        best = std::min(best, now_ns() - start);
    }
    return best / kReads;
}

// The first clock read, and on average half of the last, fall outside the measured interval.
[[gnu::noinline]] void spin(uint64_t ns) {
    static const uint64_t overhead = measure_clock_read_ns() * 3 / 2;
    for (const uint64_t end = now_ns() + ns - overhead; now_ns() < end;) {
    }
}

// Returns an errno value.
int post_one(Qp& qp, const ibv_send_wr& wr) {
    const bool with_immediate = wr.opcode == IBV_WR_SEND_WITH_IMM;
    const auto* ah = static_cast<const Ah*>(wr.wr.ud.ah);
    if (qp.state < IBV_QPS_RTS || (wr.opcode != IBV_WR_SEND && !with_immediate) ||
        uint32_t(wr.num_sge) > qp.cap.max_send_sge || !ah || ah->pd != qp.pd) [[unlikely]]
        return EINVAL;
    if (qp.free_sends == 0) [[unlikely]]
        return ENOMEM;

    const bool is_inline = wr.send_flags & IBV_SEND_INLINE;
    const std::span<const ibv_sge> sges(wr.sg_list, size_t(wr.num_sge));
    Gather payload;
    const ibv_sge* bad = gather(qp, sges, is_inline, payload);
    if (is_inline && (bad || payload.length > qp.cap.max_inline_data)) [[unlikely]] {
        violation("qp %#x wr_id %#lx: inline send is null or exceeds the QP's limit of %u bytes",
                  qp.qp_num, wr.wr_id, qp.cap.max_inline_data);
        return EINVAL;
    }
    ibv_wc_status status = IBV_WC_SUCCESS;
    if (bad) [[unlikely]] {
        violation("qp %#x wr_id %#lx: lkey %#x does not cover the %u bytes to send at %#lx",
                  qp.qp_num, wr.wr_id, bad->lkey, bad->length, bad->addr);
        status = IBV_WC_LOC_PROT_ERR;
    } else if (payload.length > qp.mtu) [[unlikely]] {
        violation("qp %#x wr_id %#lx: send of %lu bytes exceeds the MTU of %u", qp.qp_num, wr.wr_id,
                  payload.length, qp.mtu);
        status = IBV_WC_LOC_LEN_ERR;
    }

    Send send{
        .packet = {.source_qpn = qp.qp_num,
                   .qkey = wr.wr.ud.remote_qkey & kUseOwnQkey ? qp.qkey : wr.wr.ud.remote_qkey,
                   .immediate = with_immediate ? wr.imm_data : 0,
                   .flags = uint8_t((ah->global ? kGlobal : 0) | (with_immediate ? kImmediate : 0) |
                                    (wr.send_flags & IBV_SEND_SOLICITED ? kSolicited : 0))},
        .wr_id = wr.wr_id,
        .destination = ah->reachable ? wr.wr.ud.remote_qpn & 0xffffff : 0,
        .signaled = qp.signal_all || wr.send_flags & IBV_SEND_SIGNALED};
    --qp.free_sends;
    ++qp.owner.counters[kPosted];
    if (qp.owner.late_dma) [[unlikely]]
        defer(qp, Send(send), wr, is_inline ? sges.first(0) : sges, payload, status);
    else
        execute(qp, send, payload, status);
    return 0;
}

bool efa_accepts(const Qp& qp, const ibv_send_wr& wr) {
    return qp.state == IBV_QPS_RTS && (qp.signal_all || wr.send_flags & IBV_SEND_SIGNALED) &&
           !(wr.send_flags & ~unsigned(IBV_SEND_SIGNALED | IBV_SEND_INLINE));
}

// Routes the send that was just queued, and lets the test decide its fate.
Fate script_last_send(Qp& qp, const ibv_send_wr& wr) {
    Device& device = device_of(qp.context);
    LateSend& late = qp.late_sends.peek(qp.late_sends.size() - 1);
    const Fate fate = device.decide({.bytes = std::as_bytes(std::span(late.bytes_at_post)),
                                     .source_qpn = qp.qp_num,
                                     .destination_qpn = wr.wr.ud.remote_qpn,
                                     .signaled = late.send.signaled,
                                     .is_inline = (wr.send_flags & IBV_SEND_INLINE) != 0,
                                     .path = late.ah->path,
                                     .way = find_way(*late.ah)});
    if (fate == Fate::kRefuse) {
        qp.late_sends.unpush();
        ++qp.free_sends;
        return fate;
    }
    const Hop hop = find_hop(qp, *late.ah, wr.wr.ud.remote_qpn, late.bytes_at_post.size());
    late.send.destination = fate == Fate::kDrop ? 0 : hop.destination;
    if (fate == Fate::kFail || hop.source_is_gone) late.status = IBV_WC_LOC_QP_OP_ERR;
    if (wr.num_sge == 0 && device.profile.needs_gather_entry) late.status = IBV_WC_LOC_QP_OP_ERR;
    if (fate == Fate::kStall) device.stall();
    late.stalled = device.stalling || fate == Fate::kBreakDoorbell;
    return fate;
}

// Brings the send that goes next to the front. Returns false if none may go yet.
bool pick_late_send(Qp& qp, uint64_t now) {
    const auto is_ready = [&](const LateSend& late) {
        const uint64_t lapse = qp.owner.polls >= late.due_poll ? 0 : kLatePollsLapseNs;
        return !late.stalled && now >= late.due_ns + lapse;
    };
    const uint32_t count = qp.late_sends.size();
    if (qp.state == IBV_QPS_SQE) return device_of(qp.context).profile.flushes_stopped_sends;
    if (qp.state != IBV_QPS_RTS) return true;
    if (!device_of(qp.context).is_efa()) return is_ready(qp.late_sends.front());
    constexpr uint32_t kShuffleSpan = 4;
    const auto first = uint32_t(draw(qp) * std::min(count, kShuffleSpan));
    for (uint32_t step = 0; step < count; ++step) {
        uint32_t position = (first + step) % count;
        if (!is_ready(qp.late_sends.peek(position))) continue;
        for (; position > 0; --position) {
            std::swap(qp.late_sends.peek(position), qp.late_sends.peek(position - 1));
        }
        return true;
    }
    return false;
}

}  // namespace

[[gnu::flatten]] int post_send(ibv_qp* handle, ibv_send_wr* wr, ibv_send_wr** bad_wr) {
    Qp& qp = *static_cast<Qp*>(handle);
    if (config.post_ns) [[unlikely]]
        spin(config.post_ns);
    Guard guard(qp.owner.lock);
    ++qp.owner.counters[kPostCalls];
    for (; wr; wr = wr->next) {
        if (const int error = post_one(qp, *wr)) [[unlikely]] {
            *bad_wr = wr;
            return fail(error);
        }
    }
    return 0;
}

int scripted_post_send(ibv_qp* handle, ibv_send_wr* wr, ibv_send_wr** bad_wr) {
    Qp& qp = *static_cast<Qp*>(handle);
    const Device& device = device_of(qp.context);
    const Gate gate("ibv_post_send", &device);
    Guard guard(qp.owner.lock);
    ++qp.owner.counters[kPostCalls];
    int error = gate.error;
    while (wr && !error) {
        error = device.is_efa() && !efa_accepts(qp, *wr) ? EINVAL : post_one(qp, *wr);
        if (error == ENOMEM) violation("qp %#x: send posted to a full queue", qp.qp_num);
        if (error) break;
        const Fate fate = script_last_send(qp, *wr);
        if (fate == Fate::kRefuse || fate == Fate::kBreakDoorbell) error = ENOMEM;
        if (fate != Fate::kRefuse) wr = error ? nullptr : wr->next;
    }
    run_late_sends(qp);
    if (error) *bad_wr = wr;
    return error;
}

void run_late_sends(Qp& qp) {
    if (qp.late_sends.size() == 0) return;
    const uint64_t now = now_ns();
    for (; qp.late_sends.size() && pick_late_send(qp, now); qp.late_sends.pop()) {
        execute_late(qp, qp.late_sends.front());
    }
    if (qp.state == IBV_QPS_SQE && device_of(qp.context).profile.fails_like_soft_roce) {
        qp.state = IBV_QPS_ERR;
        flush_receives(qp);
    }
}

bool has_send_with(Qp& qp, const Ah& ah) {
    for (uint32_t i = 0; i < qp.late_sends.size(); ++i) {
        if (qp.late_sends.peek(i).ah == &ah) return true;
    }
    const uint32_t unpolled = qp.cap.max_send_wr - qp.free_sends - qp.late_sends.size();
    return std::count(qp.executed_with.end() - unpolled, qp.executed_with.end(), &ah) > 0;
}

}  // namespace shmverbs
