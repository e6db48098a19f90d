#include "uct_ud/ops/outgoing_parts.h"

namespace uct_ud {
namespace {

static_assert(kMaxEager == wire::kMaxEagerSize);

class PartWriter {
  public:
    PartWriter(std::span<const std::span<const std::byte>> pieces, std::size_t size,
               std::size_t room) noexcept
        : next_piece_{pieces.data()},
          part_{.size = static_cast<std::uint32_t>(size)},
          room_{static_cast<std::uint32_t>(room)} {}

    [[nodiscard]] std::uint32_t count() const noexcept { return (part_.size + room_ - 1) / room_; }
    /// Gives `skb` the body of the next part.
    void operator()(Skb& skb) noexcept {
        wire::write_part(skb.data() + wire::kHeaderSize, part_);
        skb.own.length = wire::kHeaderSize + wire::kPartSize;
        std::size_t missing = std::min(room_, part_.size - part_.offset);
        part_.offset += room_;
        for (; missing > piece_.size(); piece_ = *next_piece_++) {
            skb.append(piece_);
            missing -= piece_.size();
        }
        skb.append(piece_.first(missing));
        piece_ = piece_.subspan(missing);
    }

  private:
    std::span<const std::byte> piece_;
    const std::span<const std::byte>* next_piece_;
    wire::Part part_;
    std::uint32_t room_;
};

[[gnu::noinline]] bool send_checked_part(Channel& channel, HandlerId id,
                                         PartWriter& write) noexcept {
    Transmitter& tx = channel.port().tx();
    if (tx.can_take_data(false)) {
        Skb& skb = tx.take();
        write(skb);
        channel.sender().enter_window(skb, wire::Type::kPart, id, Urgency::kNone);
        return true;
    }
    Draft draft;
    write(draft);
    channel.wake();
    return channel.sender().enter_draft(draft, wire::kind_of(wire::Type::kPart, id));
}

}  // namespace

[[gnu::flatten]] bool send_parts(Channel& channel, HandlerId id,
                                 std::span<const std::span<const std::byte>> pieces,
                                 std::size_t size) noexcept {
    const BatchScope batch{channel.port().tx(), true};
    channel.sender().tally().add(size);
    PartWriter write{pieces, size, channel.sender().path_payload() - wire::kPartSize};
    for (std::uint32_t left = write.count();; --left) {
        left -=
            channel.sender().enter_run(wire::kind_of(wire::Type::kPart, id), left, std::ref(write));
        if (left == 0) return true;
        if (!send_checked_part(channel, id, write)) return false;
    }
}

}  // namespace uct_ud
