#include "uct_ud/ops/outgoing_transfers.h"

namespace uct_ud {

// An operation holds only a few regions. The pieces of any others are copied.
OutgoingTransfers::Source OutgoingTransfers::source_of(const RegisteredBytes& piece,
                                                       Operation& operation) noexcept {
    const DatapathInfo& device = channel_.port().device();
    const bool held = piece.region != nullptr && operation.try_use(*piece.region);
    return {piece.bytes, held ? piece.region->key() : 0,
            (held || !device.needs_registration) && device.max_pieces > 1};
}

// A segment has only the low half of an id, which an offer that has waited for ever may have too.
std::uint64_t OutgoingTransfers::take_id() noexcept {
    constexpr std::uint64_t kLap = std::uint64_t{1} << 32U;
    for (std::uint64_t twin = next_id_; twin >= kLap;) {
        twin -= kLap;
        if (find(twin) != nullptr) twin = ++next_id_;
    }
    return next_id_++;
}

Status OutgoingTransfers::offer(HandlerId id, std::span<const std::byte> header,
                                std::span<const RegisteredBytes> payload,
                                Completion* completion) noexcept {
    Transfer* transfer = pool_.create();
    if (transfer == nullptr) return Status::kNoMemory;
    Operation* operation = nullptr;
    if (transfer->rest.reserve(payload.size())) operation = completions_.start(completion, true);
    if (operation == nullptr) {
        pool_.destroy(*transfer);
        return Status::kNoMemory;
    }
    transfer->operation = operation;
    transfer->id = take_id();
    completions_.add_transfer(*operation, transfer->id);
    for (const RegisteredBytes& piece : payload) transfer->rest.add(source_of(piece, *operation));
    wanted_.push_back(*transfer);
    channel_.wake();

    Skb& skb = channel_.port().tx().take();
    wire::write_transfer(skb.data() + wire::kHeaderSize, {transfer->id, transfer->rest.size()});
    skb.own.length = wire::kHeaderSize + wire::kTransferSize;
    skb.append(header);
    channel_.sender().tally().add(header.size());
    channel_.sender().enter_window(skb, wire::Type::kOffer, id, Urgency::kNone);
    return Status::kInProgress;
}

OutgoingTransfers::Transfer* OutgoingTransfers::find(std::uint64_t id) noexcept {
    for (ById* transfers : {&wanted_, &canceled_}) {
        if (const auto found = transfers->find(id); found != transfers->end()) return &*found;
    }
    return nullptr;
}

void OutgoingTransfers::destroy(Transfer& transfer) noexcept {
    if (transfer.is_in_rotation()) {
        rotation_.remove(transfer);
        channel_.sender().set_bulk(!rotation_.empty());
    }
    ById& transfers = transfer.operation != nullptr ? wanted_ : canceled_;
    transfers.erase(transfers.iterator_to(transfer));
    pool_.destroy(transfer);
}

// Its segments in the window lose their bytes, and a resend then tells the peer that it has ended.
void OutgoingTransfers::take_back(std::uint64_t id, Operation& operation, Status status) noexcept {
    channel_.sender().drop_user_pieces([id](const Skb& skb) {
        return wire::read_header(skb.data()).type == wire::Type::kSegment &&
               wire::read_segment(skb.data() + wire::kHeaderSize).transfer ==
                   static_cast<std::uint32_t>(id);
    });
    completions_.finish_after_posts(operation, status);
}

// With kOk the transfer has all its segments in the window, and completes with them.
void OutgoingTransfers::retire(Transfer& transfer, Status status) noexcept {
    if (Operation* operation = transfer.operation) {
        if (status == Status::kOk) {
            completions_.await_segments(*operation);
        } else if (status == Status::kDeclined && transfer.is_in_rotation()) {
            take_back(transfer.id, *operation, status);
        } else {
            completions_.finish(*operation, status);
        }
    }
    destroy(transfer);
}

void OutgoingTransfers::release_flushes() noexcept {
    completions_.on_transfers_sent(wanted_.empty() ? next_id_ : wanted_.begin()->id);
}

void OutgoingTransfers::await_all(Operation& operation) noexcept {
    completions_.await_transfers(operation, next_id_);
    release_flushes();
}

Cause OutgoingTransfers::on_answer(const wire::Transfer& answer) noexcept {
    Transfer* transfer = find(answer.id);
    const bool declined = answer.size == wire::Transfer::kDeclined;
    // The peer may cancel after the last segment. Only a closed endpoint withdraws offers.
    if (transfer == nullptr) {
        return declined || channel_.lifecycle().is_closed() ? Cause::kNone : Cause::kBadPacket;
    }
    const bool too_much = transfer->operation != nullptr && answer.size > transfer->rest.size();
    if (!declined && (transfer->is_in_rotation() || too_much)) return Cause::kBadPacket;
    if (declined || answer.size == 0) {
        retire(*transfer, declined ? Status::kDeclined : Status::kOk);
        release_flushes();
    } else {
        transfer->rest.limit(answer.size);
        rotation_.add(*transfer, transfer->rest.size());
        channel_.sender().set_bulk(true);
    }
    channel_.wake_now();
    return Cause::kNone;
}

// Full segments from one piece, and not the last. Returns how many it sent.
[[gnu::flatten]] std::uint32_t OutgoingTransfers::send_run(HandlerId marks,
                                                           std::uint32_t most) noexcept {
    auto& transfer = static_cast<Transfer&>(rotation_.current());
    PieceList<Source>& rest = transfer.rest;
    const std::size_t size = channel_.sender().path_payload() - wire::kSegmentSize;
    if (rest.size() <= size) return 0;
    const Source source = rest.front();
    const std::size_t whole = std::min(rest.size() - 1, source.bytes.size()) / size;
    const auto write = [id = transfer.id, offset = transfer.offset, at = source.bytes.data(), size,
                        &source](Skb& skb) mutable {
        wire::write_segment(skb.data() + wire::kHeaderSize, id, offset);
        skb.own.length = wire::kHeaderSize + wire::kSegmentSize;
        source.zero_copy ? skb.attach({at, size}, source.key) : skb.append({at, size});
        at += size;
        offset += size;
    };
    const std::uint32_t count = channel_.sender().enter_run(
        wire::kind_of(wire::Type::kSegment, marks),
        static_cast<std::uint32_t>(std::min<std::size_t>({whole, most, rotation_.segments_left()})),
        write);
    if (count == 0) return 0;
    transfer.offset += rest.take(count * size).size();
    channel_.sender().tally().bytes += count * size;
    rotation_.on_segments(count, rest.size());
    return count;
}

void OutgoingTransfers::send_segments(std::uint32_t most) noexcept {
    assert(has_segment());
    const HandlerId marks = wire::kVersion | (channel_.sender().sprays() ? wire::kSprayedBit : 0);
    Transmitter& tx = channel_.port().tx();
    segments_begin_ = before_segments(channel_.sender().window().next());
    do {
        const std::uint32_t sent = send_run(marks, most);
        if (sent == 0) send_one(marks);
        most -= std::max(sent, 1U);
    } while (most > 0 && has_segment() && tx.can_post_data() && tx.can_take_data(true));
    segments_end_ = channel_.sender().window().next();
}

// A canceled transfer has no bytes left, so it sends the empty segment that says so.
void OutgoingTransfers::send_one(HandlerId marks) noexcept {
    auto& transfer = static_cast<Transfer&>(rotation_.current());
    PieceList<Source>& rest = transfer.rest;
    Skb& skb = channel_.port().tx().take();
    wire::write_segment(skb.data() + wire::kHeaderSize, transfer.id, transfer.offset);
    skb.own.length = wire::kHeaderSize + wire::kSegmentSize;
    const std::size_t size =
        std::min(rest.size(), channel_.sender().path_payload() - wire::kSegmentSize);
    // One that spans pieces is copied, as short packets would cost more.
    if (size > 0 && rest.front().zero_copy && rest.front().bytes.size() >= size) {
        const std::uint32_t key = rest.front().key;
        skb.attach(rest.take(size), key);
    } else {
        for (const std::size_t end = rest.size() - size; rest.size() > end;) {
            skb.append(rest.take(rest.size() - end));
        }
    }
    transfer.offset += size;
    channel_.sender().tally().bytes += size;
    const bool last = rest.size() == 0;
    channel_.sender().enter_window(skb, wire::Type::kSegment, marks,
                                   last ? Urgency::kAck : Urgency::kNone);
    if (!last) return rotation_.on_segments(1, rest.size());
    retire(transfer, Status::kOk);
    release_flushes();
}

bool OutgoingTransfers::cancel(const Completion& completion) noexcept {
    std::uint64_t id = 0;
    Operation* operation = completions_.take_transfer(completion, id);
    if (operation == nullptr) return false;
    if (const auto found = wanted_.find(id); found != wanted_.end()) {
        Transfer& transfer = *found;
        wanted_.erase(found);
        canceled_.insert(transfer);
        transfer.operation = nullptr;
        transfer.rest.limit(0);
        if (transfer.is_in_rotation()) {
            rotation_.remove(transfer);
            rotation_.add(transfer, 0);
        }
    }
    take_back(id, *operation, Status::kCanceled);
    release_flushes();
    channel_.wake_now();
    return true;
}

void OutgoingTransfers::withdraw_offers() noexcept {
    const std::size_t before = wanted_.size();
    for (auto next = wanted_.begin(); next != wanted_.end();) {
        Transfer& transfer = *next++;
        if (!transfer.is_in_rotation()) retire(transfer, Status::kCanceled);
    }
    if (wanted_.size() == before) return;
    channel_.lifecycle().on_data_lost();
    completions_.on_transfers_withdrawn();
}

void OutgoingTransfers::abort(Status status) noexcept {
    if (!wanted_.empty()) channel_.lifecycle().on_data_lost();
    while (!wanted_.empty()) retire(*wanted_.begin(), status);
    while (!canceled_.empty()) destroy(*canceled_.begin());
}

}  // namespace uct_ud
