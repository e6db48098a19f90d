#include "ledger.h"

#include <rdma/fi_errno.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace fabric_model {
namespace {

using Kind = Operation::Kind;

constexpr int kReturned = 0xdd;
// The CQ data of a write: the number of messages before it, its initiator, and whether it is
// ordered.
constexpr unsigned kInitiatorShift = 32;
constexpr unsigned kOrderedShift = 48;

bool is_untouched(const Bytes& buffer) {
    return buffer.empty() ||
           (buffer[0] == std::byte{kReturned} &&
            std::memcmp(buffer.data(), buffer.data() + 1, buffer.size() - 1) == 0);
}

bool holds(const Bytes& buffer, const Message& message) {
    const Bytes sent = pattern(message.size, message.id);
    return sent.empty() || std::memcmp(buffer.data(), sent.data(), sent.size()) == 0;
}

}  // namespace

Bytes pattern(std::size_t size, std::uint64_t seed) {
    Bytes bytes(size + sizeof seed);
    for (std::size_t at = 0; at < size; at += sizeof seed) {
        const std::uint64_t word = ((seed + 1) << 24U | at) * 0x9e37'79b9'7f4a'7c15 + seed;
        std::memcpy(&bytes[at], &word, sizeof word);
    }
    bytes.resize(size);
    return bytes;
}

bool Operation::fits(const Message& sent) const {
    return sent.to == owner && (peer == kAnyone || peer == sent.from) &&
           (tag == kAnyTag ? sent.tag < kTags : tag == sent.tag);
}

Operation& Ledger::start(Operation operation) {
    operation.number = operations_.size();
    return operations_.emplace_back(std::move(operation));
}

std::uint64_t Ledger::mark_write(std::size_t from, bool is_ordered) const {
    return next_id() | from << kInitiatorShift | std::uint64_t{is_ordered} << kOrderedShift;
}

// Whoever still reads the buffer gets wrong bytes, and whoever writes it is found at the end.
void Ledger::finish(Operation& operation) {
    require(!std::exchange(operation.is_over, true), "an operation ended twice");
    if (!operation.buffer.empty())
        std::memset(operation.buffer.data(), kReturned, operation.buffer.size());
}

void Ledger::on_write(const Operation& write) {
    for (Operation& read : operations_) {
        if (read.owner == write.owner && read.peer == write.peer && !read.is_on_spare &&
            read.expected.size() > kOrderedRead) {
            read.expected.clear();
        }
    }
}

void Ledger::on_spare_closed(std::size_t program, Bytes bytes) {
    std::memset(bytes.data(), kReturned, bytes.size());
    closed_regions_.push_back(std::move(bytes));
    for (Operation& access : operations_) {
        access.is_canceled |= access.is_on_spare && access.peer == program;
    }
}

void Ledger::on_entry(std::size_t program, const fi_cq_tagged_entry& entry) {
    if ((entry.flags & FI_REMOTE_WRITE) != 0) {
        const std::size_t from = static_cast<std::uint16_t>(entry.data >> kInitiatorShift);
        if (entry.data >> kOrderedShift == 0) return;
        return check_silent_receives(from, program, static_cast<std::uint32_t>(entry.data));
    }
    require(entry.op_context != nullptr, "an inject made an entry");
    auto& operation = *static_cast<Operation*>(entry.op_context);
    require(operation.owner == program && operation.kind != Kind::kSilentReceive,
            "an entry that nobody asked for");
    if (operation.kind == Kind::kReceive) on_received(operation, entry);
    if (operation.kind == Kind::kAccess) on_accessed(operation);
    finish(operation);
}

void Ledger::on_received(Operation& receive, const fi_cq_tagged_entry& entry) {
    require(entry.data < messages_.size(), "a message that nobody sent");
    Message& message = messages_[entry.data];
    require(std::exchange(message.taker, &receive) == nullptr, "a message arrived twice");
    require(receive.fits(message) && entry.tag == message.tag, "a message went to a wrong receive");
    require(entry.len == message.size && holds(receive.buffer, message), "a message was damaged");
    check_silent_receives(message.from, message.to, message.id);
}

void Ledger::on_accessed(const Operation& access) const {
    if (!is_sound(access.owner, access.peer)) return;
    require(access.expected.empty() || access.buffer == access.expected,
            "an access did not see those before it, once each");
    for (const Operation& other : operations_) {
        if (&other == &access) return;
        require(other.is_over || other.kind != Kind::kAccess || other.owner != access.owner ||
                    other.peer != access.peer,
                "accesses completed out of order");
    }
}

void Ledger::check_silent_receives(std::size_t from, std::size_t to, std::uint64_t before) {
    if (!is_sound(from, to)) return;
    for (Operation& receive : operations_) {
        const Message* message = receive.message;
        if (receive.kind != Kind::kSilentReceive || receive.is_over || message == nullptr ||
            message->from != from || message->to != to || message->id >= before) {
            continue;
        }
        require(holds(receive.buffer, *message), "an entry overtook an earlier message's bytes");
        receive.message->taker = &receive;
        finish(receive);
    }
}

void Ledger::on_error(std::size_t program, const fi_cq_err_entry& entry) {
    auto* operation = static_cast<Operation*>(entry.op_context);
    const std::size_t peer = operation != nullptr ? operation->peer : kAnyone;
    if (entry.err == FI_ECANCELED) {
        require(operation != nullptr && operation->is_canceled, "canceled unasked");
    } else if (!impatient_ || peer == kAnyone || operation->kind != Kind::kReceive) {
        on_refusal(program, peer);
    }
    if (operation != nullptr) finish(*operation);
}

void Ledger::on_refusal(std::size_t program, std::size_t peer) {
    bool has_cause = false;
    for (std::size_t other = 0; other < programs_.size(); ++other) {
        has_cause |= (peer == kAnyone || peer == other) && !is_sound(program, other);
    }
    require(has_cause, "an operation failed although nothing was lost");
    programs_[program].has_had_error = true;
}

void Ledger::on_closed(std::size_t program) {
    for (Operation& operation : operations_) {
        if (operation.owner == program && !operation.is_over) finish(operation);
    }
}

void Ledger::excuse(std::size_t one, std::size_t other) {
    excused_.insert(std::minmax(one, other));
}

bool Ledger::is_excused(std::size_t one, std::size_t other) const {
    return excused_.contains(std::minmax(one, other));
}

bool Ledger::is_sound(std::size_t one, std::size_t other) const {
    return !is_excused(one, other) && !programs_[one].is_closed && !programs_[other].is_closed;
}

bool Ledger::must_arrive(const Message& message) const {
    if (programs_[message.to].is_closed || is_excused(message.from, message.to)) return false;
    return !programs_[message.from].is_closed || !message.waits_for_match;
}

std::vector<const Message*> Ledger::untaken(std::size_t program) const {
    std::vector<const Message*> found;
    for (const Message& message : messages_) {
        if (message.to == program && message.taker == nullptr && message.tag < kTags) {
            found.push_back(&message);
        }
    }
    return found;
}

std::vector<Operation*> Ledger::posted(std::size_t program) {
    std::vector<Operation*> found;
    for (Operation& operation : operations_) {
        if (operation.owner == program && operation.kind == Kind::kReceive && !operation.is_over) {
            found.push_back(&operation);
        }
    }
    return found;
}

void Ledger::check_settled() {
    for (const Operation& operation : operations_) {
        if (operation.is_over) continue;
        const Message* sent = operation.message;
        if (operation.kind == Kind::kReceive) {
            const auto is_due = [&](const Message* m) {
                return operation.fits(*m) && must_arrive(*m);
            };
            require(std::ranges::none_of(untaken(operation.owner), is_due),
                    "a message has not reached the receive that waits for it");
        } else if (operation.kind == Kind::kSilentReceive) {
            require(sent == nullptr || !must_arrive(*sent) || holds(operation.buffer, *sent),
                    "a message has not reached its receive, which makes no entry");
        } else if (is_sound(operation.owner, operation.peer)) {
            if (sent != nullptr && sent->waits_for_match && sent->taker == nullptr) continue;
            throw Breach{std::string{sent != nullptr ? "a send" : "an access"} + " of " +
                         std::to_string(operation.buffer.size()) + " bytes from program " +
                         std::to_string(operation.owner) + " to " + std::to_string(operation.peer) +
                         " has not completed"};
        }
    }
}

void Ledger::check_finished() {
    check_matching_order();
    require(std::ranges::all_of(closed_regions_, is_untouched), "a closed region was written");
    for (const Operation& operation : operations_) {
        require(operation.is_over || operation.kind == Kind::kSilentReceive,
                "an operation never ended");
        require(!operation.is_over || is_untouched(operation.buffer),
                "a buffer was written after it was given back");
    }
    for (const Message& message : messages_) {
        if (message.taker != nullptr || message.tag >= kTags) continue;
        const Program& sender = programs_[message.from];
        require(!must_arrive(message), "a message was lost");
        require(sender.has_had_error || sender.is_closed || programs_[message.to].is_closed,
                "a message was lost, and its sender was not told");
    }
}

void Ledger::check_matching_order() const {
    for (const Message& later : messages_) {
        if (later.taker == nullptr) continue;
        for (const Message& earlier : messages_) {
            if (&earlier == &later) break;
            if (earlier.from != later.from || !later.taker->fits(earlier) ||
                !must_arrive(earlier)) {
                continue;
            }
            require(earlier.taker != nullptr && earlier.taker->number < later.taker->number,
                    "a message overtook an earlier one");
        }
    }
}

}  // namespace fabric_model
