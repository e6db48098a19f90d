// The shared-memory "cable".
//
// Each QP owns an inbox file. Each QP that sends to it claims one lane in that file: a ring with
// one producer and one consumer. A packet is one cell, plus a bulk slot if it does not fit.
#pragma once

#include <vector>

#include "shared_file.h"

namespace shmverbs {

constexpr uint32_t kMaxMtu = 4096;
constexpr uint32_t kMaxLanes = 1024;

// A destination is a host number above a QP number.
constexpr uint32_t kQpnBits = 24, kQpnMask = (1u << kQpnBits) - 1, kMaxHost = 255;

// What the inbox files of a host are called. Only those of host 0 are for other processes.
std::string inbox_kind(uint32_t host);

enum PacketFlag : uint8_t { kGlobal = 1, kSolicited = 2, kImmediate = 4 };

// Which packets raise a completion event. Ordered: each level includes the one before.
enum Interest : uint32_t { kNoPacket, kSolicitedPackets, kAllPackets };

inline bool matches(Interest interest, bool solicited) {
    return interest >= (solicited ? kSolicitedPackets : kAllPackets);
}

struct Packet {
    uint64_t due_ns;  // arrival time, or 0 for at once
    uint32_t source_qpn;
    uint32_t qkey;
    uint32_t immediate;
    uint16_t length;
    uint8_t flags;
    uint8_t overtakers;  // how many later packets are to arrive first
};

struct alignas(128) Cell {
    Packet packet;
    std::atomic<uint32_t> stamp;  // position + 1 once the cell is filled
    char payload[100];
};

// Wakes the notifier thread of one context.
struct Bell : FileHeader {
    void ring();
    void wait(uint32_t seen_rings, uint64_t timeout_ns);

    std::atomic<uint32_t> rings;
};

struct InboxHeader : FileHeader {
    uint32_t ring_slots;
    uint32_t bell_number;
    std::atomic<uint32_t> lane_count;
    std::atomic<Interest> lately_armed;  // spares senders a fence while nobody waits for events
    alignas(128) std::atomic<Interest> armed;
    alignas(128) std::atomic<bool> claimed[kMaxLanes];
};

class Lane {
  public:
    Lane(const SharedFile& inbox, uint32_t index, uint32_t slots);

    uint32_t slots() const { return mask_ + 1; }
    Cell& cell(uint32_t position) const { return cells_[position & mask_]; }

    char* payload(uint32_t position, uint32_t length) const {
        return length <= sizeof Cell::payload ? cell(position).payload
                                              : bulk_ + (position & mask_) * kBulkStride;
    }

    bool filled(uint32_t position) const {
        return cell(position).stamp.load(std::memory_order_acquire) == position + 1;
    }

  protected:
    static constexpr size_t kBulkStride = kMaxMtu + 64;  // keeps slots off the same cache sets

    struct Control {
        alignas(128) std::atomic<uint32_t> head;
        alignas(128) uint32_t parked_tail;  // where the lane's next sender starts
    };

    Mapping<Control> control_;
    Cell* cells_;
    char* bulk_;
    uint32_t mask_;
};

// The receiving end of a lane.
class Reader : public Lane {
  public:
    using Lane::Lane;

    uint32_t head() const { return head_; }
    void pop() { control_->head.store(++head_, std::memory_order_release); }

    // Keeps looking at the same empty cell for as long as it can, as that one is cached.
    bool holds_more_than(uint32_t count) {
        if (count >= slots()) return false;
        if (probe_ - head_ > count || filled(probe_)) probe_ = head_ + count;
        return filled(probe_);
    }

  private:
    uint32_t head_ = 0;
    uint32_t probe_ = 0;
};

// The sending end of a lane.
class Writer : public Lane {
  public:
    // Null if there is no such QP.
    static std::unique_ptr<Writer> connect(uint32_t destination);
    ~Writer();

    bool connected() const { return inbox_->open.load(std::memory_order_relaxed); }

    // Where to put the next payload, or null if the ring is full.
    char* reserve(uint32_t length) {
        if (tail_ - known_head_ > mask_) [[unlikely]] {
            known_head_ = control_->head.load(std::memory_order_acquire);
            if (tail_ - known_head_ > mask_) return nullptr;
        }
        return payload(tail_, length);
    }

    void publish(const Packet& packet) {
        Cell& next = cell(tail_);
        // Field by field: one wide copy would stall until the payload's stores have left the core.
        next.packet = {packet.due_ns, packet.source_qpn, packet.qkey,      packet.immediate,
                       packet.length, packet.flags,      packet.overtakers};
        next.stamp.store(++tail_, std::memory_order_release);
        __builtin_prefetch(&cell(tail_ + kPrefetchDistance), 1);
        const bool solicited = packet.flags & kSolicited;
        if (matches(inbox_->lately_armed.load(std::memory_order_relaxed), solicited)) [[unlikely]]
            wake_receiver(solicited);
    }

  private:
    static constexpr uint32_t kPrefetchDistance = 8;

    Writer(const SharedFile& file, Mapping<InboxHeader> inbox, Mapping<Bell> bell, uint32_t index);
    [[gnu::noinline]] void wake_receiver(bool solicited);

    Mapping<InboxHeader> inbox_;
    Mapping<Bell> bell_;
    uint32_t index_;
    uint32_t tail_;
    uint32_t known_head_;
};

class Inbox {
  public:
    Inbox(std::unique_ptr<SharedFile> file, uint32_t bell_number);

    std::vector<Reader>& lanes() {
        if (header_->lane_count.load(std::memory_order_acquire) != lanes_.size()) [[unlikely]]
            map_new_lanes();
        return lanes_;
    }

    // Asks senders to ring the bell once. Packets sent earlier are visible when this returns,
    // unless it returns true: senders made no fence until now, so look again a little later.
    bool arm(Interest interest);
    // For a receiver that is polling. On hardware, having once waited costs its senders nothing.
    void on_poll(Interest interest) {
        if (polls_left_ != 0 && --polls_left_ == 0) header_->lately_armed = interest;
    }

  private:
    [[gnu::noinline]] void map_new_lanes();

    std::unique_ptr<SharedFile> file_;
    Mapping<InboxHeader> header_;
    std::vector<Reader> lanes_;
    uint32_t polls_left_ = 0;
};

}  // namespace shmverbs
