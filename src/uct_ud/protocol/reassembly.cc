#include "uct_ud/protocol/reassembly.h"

#include <algorithm>
#include <new>
#include <utility>

namespace uct_ud {
namespace {

// Of one connection. It bounds each search, and leaves some of the budget to others.
constexpr std::size_t kMostUnfinished = 64;

constexpr std::size_t units_in(std::size_t bytes) noexcept {
    return (bytes + wire::kFragmentUnit - 1) / wire::kFragmentUnit;
}

}  // namespace

std::unique_ptr<Reassembly::Packet> Reassembly::unlink(std::unique_ptr<Packet>& place) noexcept {
    std::unique_ptr<Packet> packet = std::move(place);
    place = std::move(packet->older_);
    if (newest_) ++budget_.left_;
    return packet;
}

void Reassembly::push(std::unique_ptr<Packet> packet) noexcept {
    if (newest_) --budget_.left_;
    packet->older_ = std::move(newest_);
    newest_ = std::move(packet);
}

bool Reassembly::make_newest(Psn psn) noexcept {
    std::size_t count = 0;
    for (std::unique_ptr<Packet>* place = &newest_; *place; place = &(*place)->older_, ++count) {
        if ((*place)->psn_ != psn) continue;
        push(unlink(*place));
        return true;
    }
    if (count == 0 || (count < kMostUnfinished && budget_.left_ > 0)) {
        if (std::unique_ptr<Packet> fresh{new (std::nothrow) Packet}) push(std::move(fresh));
    }
    return !empty();
}

std::unique_ptr<Reassembly::Packet> Reassembly::add(std::span<const std::byte> datagram,
                                                    const wire::Fragment& fragment) noexcept {
    wire::Header header = wire::read_header(datagram.data());
    if (!make_newest(header.psn)) return nullptr;
    Packet& packet = *newest_;
    if (packet.psn_ != header.psn || packet.type_ != fragment.type ||
        packet.total_ != fragment.total) {
        packet.psn_ = header.psn;
        packet.type_ = fragment.type;
        packet.total_ = fragment.total;
        packet.units_.reset();
    }
    const auto bytes = datagram.subspan(wire::kFragmentOverhead);
    std::ranges::copy(bytes, &packet.bytes_[wire::kHeaderSize + fragment.offset]);
    const std::size_t end = units_in(fragment.offset + bytes.size());
    for (std::size_t unit = units_in(fragment.offset); unit < end; ++unit)
        packet.units_[unit] = true;
    if (packet.units_.count() < units_in(packet.total_)) return nullptr;
    header.type = fragment.type;
    wire::write_header(packet.bytes_.data(), header);
    return unlink(newest_);
}

void Reassembly::drop_before(Psn expected) noexcept {
    for (std::unique_ptr<Packet>* place = &newest_; *place;) {
        if ((*place)->psn_.before(expected)) {
            static_cast<void>(unlink(*place));
        } else {
            place = &(*place)->older_;
        }
    }
}

}  // namespace uct_ud
