// A packet of several messages that waits in a batch, and so can still grow.
#pragma once

#include "common/copy.h"
#include "uct_ud/memory/skb.h"
#include "uct_ud/protocol/volume.h"
#include "uct_ud/wire/format.h"

namespace uct_ud {

/// The packet's length and its last record's repeats are right only after seal().
class OpenBundle {
  public:
    /// Makes the message in `skb` a bundle's first record. Returns false, with nothing
    /// changed, unless it and the next message of `next_size` are both small. Requires !is_open().
    [[nodiscard]] bool open(Skb& skb, std::size_t next_size, std::size_t max_payload) noexcept {
        const wire::Header header = wire::read_header(skb.data());
        const wire::Record record{header.handler, skb.own.length - wire::kHeaderSize};
        if (header.type != wire::Type::kMessage || skb.marks.user_piece_count > 0 ||
            skb.marks.resent ||
            4 * wire::Record{0, std::max(record.size, next_size)}.length() > max_payload) {
            return false;
        }
        skb_ = &skb;
        record_ = skb.data() + wire::kHeaderSize;
        at_ = record_ + record.length();
        end_ = record_ + max_payload;
        kind_ = record.header();
        std::byte* const data = record_ + wire::kRecordHeaderSize;
        std::memmove(data, record_, record.size);
        std::fill(data + record.size, at_, std::byte{0});
        wire::store(record_, kind_);
        wire::store(skb.data(),
                    wire::with_stamp(wire::kind_of(wire::Type::kBundle, 0), header.stamped));
        return true;
    }

    /// Adds a message like the last one, if it fits. Requires that it is not empty.
    [[nodiscard]] bool repeat(std::uint8_t handler, std::span<const std::byte> data) noexcept {
        assert(!data.empty());
        if (wire::Record{handler, data.size()}.header() != kind_ ||
            wire::padded(data.size()) > room()) {
            return false;
        }
        write(data);
        return true;
    }

    /// Adds any message, if it fits. Requires a size within max_payload.
    [[nodiscard]] bool append(std::uint8_t handler, std::span<const std::byte> data) noexcept {
        if (!data.empty() && repeat(handler, data)) return true;
        const wire::Record record{handler, data.size()};
        if (record.length() > room()) return false;
        count_repeats();
        joined_.add(data.size());
        record_ = at_;
        kind_ = record.header();
        wire::store(record_, kind_);
        at_ += wire::kRecordHeaderSize;
        write(data);
        return true;
    }

    [[nodiscard]] bool is_open() const noexcept { return skb_ != nullptr; }
    /// All the messages that have ever been added.
    [[nodiscard]] Tally joined() const noexcept {
        Tally all = joined_;
        if (is_open()) all.add(wire::read_record(record_).size, repeats());
        return all;
    }
    void seal() noexcept {
        if (skb_ == nullptr) return;
        count_repeats();
        skb_->own.length = static_cast<std::uint32_t>(at_ - skb_->data());
        skb_ = nullptr;
        end_ = at_;
    }

  private:
    [[nodiscard]] std::size_t room() const noexcept { return static_cast<std::size_t>(end_ - at_); }

    void write(std::span<const std::byte> data) noexcept {
        std::byte* const start = at_;
        const std::size_t padded = wire::padded(data.size());
        at_ = start + padded;
        if (padded != data.size()) wire::store(start + padded - 8, std::uint64_t{0});
        copy_bytes(start, data);
    }

    [[nodiscard]] std::size_t repeats() const noexcept {
        const wire::Record record = wire::read_record(record_);
        const auto length = static_cast<std::size_t>(at_ - record_);
        return length == record.length() ? 0
                                         : (length - record.length()) / wire::padded(record.size);
    }

    void count_repeats() noexcept {
        wire::Record record = wire::read_record(record_);
        record.repeats = repeats();
        if (record.repeats == 0) return;
        wire::store(record_, record.header());
        joined_.add(record.size, record.repeats);
    }

    std::byte* at_ = nullptr;
    std::byte* end_ = nullptr;
    std::uint64_t kind_ = 0;  ///< The last record's header, without repeats.
    std::byte* record_ = nullptr;
    Skb* skb_ = nullptr;
    Tally joined_;  ///< But for the repeats of an open record.
};

}  // namespace uct_ud
