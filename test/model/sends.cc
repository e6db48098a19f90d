// The ways to send, and the marks behind them.
#include <algorithm>
#include <cstring>

#include "model/inner.h"

namespace uct_ud::model {
namespace {

using Bytes = std::span<const std::byte>;

constexpr std::size_t kContents = 4093;

std::vector<RegisteredBytes> cut_buffer(const Operation& operation, std::size_t count) {
    std::vector<RegisteredBytes> payload;
    for (const Bytes piece : cut(*operation.app->world, Bytes{operation.buffer}, count)) {
        payload.push_back({piece, operation.region});
    }
    return payload;
}

Status send_by_packing(Side& side, HandlerId id, Bytes bytes) {
    bool packed = false;
    const Status status = side.endpoint->am_bcopy(id, [&](std::span<std::byte> buffer) {
        expect(!std::exchange(packed, true), side, "the pack callback ran twice");
        std::ranges::copy(bytes.first(std::min(bytes.size(), buffer.size())), buffer.begin());
        if (side.app->world->one_in(8)) {
            const Status inner = side.endpoint->am_short(0, bytes);
            expect(inner == Status::kInvalidState, side, "a pack callback could send", inner);
        }
        return bytes.size();
    });
    expect(packed == (status == Status::kOk || status == Status::kTooLarge), side,
           "the pack callback runs if and only if the send can be accepted", status);
    return status;
}

// Each operation has memory of its own, which is freed the moment that it completes.
void lend(Operation& operation, Bytes bytes, bool registered) {
    App& app = *operation.app;
    operation.buffer.assign(bytes.begin(), bytes.end());
    if (!registered || bytes.empty()) return;
    const auto region = app.iface->register_memory(operation.buffer);
    expect(static_cast<bool>(region), app, "memory was not registered", region.status());
    operation.region = *region;
}

Status send_from_memory(Side& side, Sent& message, Bytes bytes) {
    App& app = *side.app;
    World& world = *app.world;
    Operation& operation = prepare(app, &side, Operation::Kind::kSend);
    operation.message = &message;
    operation.moment = message.moment;
    Status status = Status::kOk;
    if (message.kind == SendKind::kLarge) {
        lend(operation, content(message.content + 1, message.payload), !world.one_in(2));
        status = side.endpoint->am_large_iov(
            message.id, bytes, cut_buffer(operation, world.one_in(3) ? 1 + world.choose(9) : 1),
            completion_of(operation));
    } else {
        const Bytes header = bytes.first(world.choose(bytes.size() + 1));
        lend(operation, bytes.subspan(header.size()), true);
        const std::size_t count = 1 + world.choose(app.iface->capabilities().max_iov);
        status = side.endpoint->am_zcopy(message.id, header, cut_buffer(operation, count),
                                         completion_of(operation));
    }
    expect(status != Status::kOk, side, "a send from user memory must not complete at once");
    start(operation, status);
    if (operation.open && operation.region != nullptr && world.one_in(4)) {
        expect(app.iface->deregister_memory(operation.region) == Status::kBusy, side,
               "a region in use was deregistered");
    }
    return status;
}

Status call(Side& side, Sent& message, Bytes bytes) {
    const World& world = *side.app->world;
    switch (message.kind) {
        case SendKind::kShort:
            return side.endpoint->am_short(message.id, bytes);
        case SendKind::kIov:
            return side.endpoint->am_short_iov(message.id, cut(world, bytes, 1 + world.choose(6)));
        case SendKind::kEager:
            if (!world.one_in(2)) return side.endpoint->am_eager(message.id, bytes);
            return side.endpoint->am_eager_iov(message.id, cut(world, bytes, 1 + world.choose(6)));
        case SendKind::kPacked:
            return send_by_packing(side, message.id, bytes);
        default:
            return send_from_memory(side, message, bytes);
    }
}

std::size_t limit_of(const Endpoint& endpoint, SendKind kind) {
    if (kind == SendKind::kEager) return kMaxEager;
    return kind == SendKind::kLarge ? endpoint.max_large_header() : endpoint.max_message();
}

// Only its own packets, its own peer or the device may hold an endpoint back.
void check_isolation(Side& side) {
    const EndpointStats stats = side.endpoint->stats();
    expect(stats.unacknowledged > 0 || stats.credit == 0 || !side.pending.empty() ||
               side.app->host->sum(&sim::Device::unfinished_posts) > 0,
           side, "it holds nothing, yet a send was refused");
}

}  // namespace

Bytes content(std::size_t key, std::size_t size) {
    static const std::vector<std::byte> table = [] {
        std::vector<std::byte> bytes(kContents + std::max(kLargestPayload, kMaxEager + 1));
        sim::Random random{1};
        for (std::byte& byte : bytes) byte = static_cast<std::byte>(random.next());
        return bytes;
    }();
    return Bytes{table}.subspan(key % kContents, size);
}

bool is_refused_for_good(Side& side, Status status) {
    if (const Status error = current_error(side); error != Status::kOk) {
        expect(status == error, side, "a failed endpoint must return its error", status);
    } else if (side.app->closing || !side.has_address) {
        expect(is_error(status), side, "an endpoint that cannot work took a call", status);
    } else {
        return false;
    }
    return true;
}

Status send(Side& side, SendPlan plan) {
    World& world = *side.app->world;
    if (side.app->closing) plan.kind = SendKind::kShort;  // no memory can be registered
    if (side.sent.empty()) plan.size = std::max(plan.size, kLabelSize);
    const std::size_t limit = limit_of(*side.endpoint, plan.kind);
    const std::uint32_t mark = side.endpoint->mark();
    const std::uint64_t moment = world.next_moment();
    Sent& message = side.sent.emplace_back(Sent{plan, moment, 61 * moment});
    const Bytes source = content(message.content, plan.size);
    std::vector<std::byte> bytes{source.begin(), source.end()};
    if (side.sent.size() == 1) std::memcpy(bytes.data(), &side.number, kLabelSize);

    const Status status = call(side, message, bytes);
    note(*side.app, "#{} sends kind {} id {} size {}+{}: {}", side.number,
         static_cast<int>(plan.kind), plan.id, plan.size, plan.payload, to_string(status));
    if (!is_refused_for_good(side, status) && status != Status::kNoResource) {
        expect(plan.size > limit ? status == Status::kTooLarge : !is_error(status), side,
               "a send is refused if and only if it is too large", status);
    }
    if (status == Status::kNoResource) check_isolation(side);
    if (status != Status::kOk && status != Status::kInProgress) {
        expect(side.endpoint->mark() == mark, side, "part of a refused message was taken", status);
        side.sent.pop_back();
        return status;
    }
    expect(side.pending.empty() || side.in_turn, side, "a send overtook a pending request");
    side.sent_unhandled |= plan.id == kUnhandled;
    side.sent_large |= plan.kind == SendKind::kLarge;
    if (plan.kind == SendKind::kEager) side.longest_eager = std::max(side.longest_eager, plan.size);
    message.mark = side.endpoint->mark();
    return status;
}

void check_marks(const Side& side) {
    if (side.app->world->forged) return;
    auto message = side.sent.rbegin();
    for (std::size_t count = side.sent.size(); count > 0; --count, ++message) {
        const bool delivered = side.endpoint->has_delivered(message->mark);
        expect(!delivered || message->delivered, side, "a mark is passed before its message");
        if (count > side.promised) continue;
        return expect(delivered, side, "a message is acknowledged, and its mark is not");
    }
}

}  // namespace uct_ud::model
