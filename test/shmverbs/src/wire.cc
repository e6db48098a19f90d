#include "wire.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "config.h"
#include "report.h"

namespace shmverbs {
namespace {

constexpr size_t kLaneAlignment = 65536;  // a multiple of every common page size
static_assert(sizeof(InboxHeader) <= kLaneAlignment);

}  // namespace

void Bell::ring() {
    ++rings;
    syscall(SYS_futex, &rings, FUTEX_WAKE, 1, nullptr, nullptr, 0);
}

void Bell::wait(uint32_t seen_rings, uint64_t timeout_ns) {
    const timespec timeout{time_t(timeout_ns / 1'000'000'000), long(timeout_ns % 1'000'000'000)};
    syscall(SYS_futex, &rings, FUTEX_WAIT, seen_rings, &timeout, nullptr, 0);
}

Lane::Lane(const SharedFile& inbox, uint32_t index, uint32_t slots) : mask_(slots - 1) {
    const size_t used = sizeof(Control) + slots * (sizeof(Cell) + kBulkStride);
    const size_t size = (used / kLaneAlignment + 1) * kLaneAlignment;
    control_ = inbox.map<Control>(kLaneAlignment + index * size, size);
    cells_ = reinterpret_cast<Cell*>(control_.get() + 1);
    bulk_ = reinterpret_cast<char*>(cells_ + slots);
}

std::string inbox_kind(uint32_t host) {
    static const pid_t first_user = getpid();  // a forked child keeps its parent's hosts
    return host ? "p" + std::to_string(first_user) + "h" + std::to_string(host) + "qp" : "qp";
}

std::unique_ptr<Writer> Writer::connect(uint32_t destination) {
    const auto file =
        SharedFile::find(inbox_kind(destination >> kQpnBits).c_str(), destination & kQpnMask);
    if (!file) return nullptr;
    auto inbox = file->map<InboxHeader>();
    const auto bell = SharedFile::find("bell", inbox->bell_number);
    if (!bell) return nullptr;
    for (uint32_t i = 0; i < kMaxLanes; ++i)
        if (!inbox->claimed[i].exchange(true))
            return std::unique_ptr<Writer>(
                new Writer(*file, std::move(inbox), bell->map<Bell>(), i));
    errno = EUSERS;
    fatal("too many QPs send to one QP");
}

Writer::Writer(const SharedFile& file, Mapping<InboxHeader> inbox, Mapping<Bell> bell,
               uint32_t index)
    : Lane(file, index, inbox->ring_slots),
      inbox_(std::move(inbox)),
      bell_(std::move(bell)),
      index_(index),
      tail_(control_->parked_tail),
      known_head_(control_->head) {
    uint32_t count = inbox_->lane_count;
    while (count <= index && !inbox_->lane_count.compare_exchange_weak(count, index + 1)) {
    }
}

Writer::~Writer() {
    control_->parked_tail = tail_;
    inbox_->claimed[index_] = false;
}

void Writer::wake_receiver(bool solicited) {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (matches(inbox_->armed, solicited) && inbox_->armed.exchange(kNoPacket) != kNoPacket)
        bell_->ring();
}

Inbox::Inbox(std::unique_ptr<SharedFile> file, uint32_t bell_number)
    : file_(std::move(file)), header_(file_->map<InboxHeader>()) {
    header_->ring_slots = config.ring_slots;
    header_->bell_number = bell_number;
    header_->open = 1;
}

bool Inbox::arm(Interest interest) {
    constexpr uint32_t kPollsOfABusyReceiver = 1024;
    polls_left_ = kPollsOfABusyReceiver;
    const bool raises_fence = interest > header_->lately_armed;
    if (raises_fence) header_->lately_armed = interest;
    header_->armed = interest;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    return raises_fence;
}

void Inbox::map_new_lanes() {
    while (lanes_.size() < header_->lane_count)
        lanes_.emplace_back(*file_, uint32_t(lanes_.size()), header_->ring_slots);
}

}  // namespace shmverbs
