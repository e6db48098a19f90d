// Our large messages on one flow: an offer, the peer's answer, and then the segments.
#pragma once

#include "uct_ud/ops/completions.h"
#include "uct_ud/ops/piece_list.h"
#include "uct_ud/ops/rotation.h"

namespace uct_ud {

class OutgoingTransfers {
    struct Source {
        std::span<const std::byte> bytes;
        std::uint32_t key = 0;
        bool zero_copy = false;
    };
    /// One that has segments still to be made.
    struct Transfer : Rotation::Entry, boost::intrusive::set_base_hook<> {
        std::uint64_t id = 0;
        std::uint64_t offset = 0;  ///< Of `rest`.
        PieceList<Source> rest;
        Operation* operation = nullptr;  ///< Null once it is canceled.
    };

  public:
    /// One for each interface.
    using Pool = Recycler<Transfer>;

    OutgoingTransfers(Channel& channel, Completions& completions, Pool& pool) noexcept
        : channel_{channel}, completions_{completions}, pool_{pool} {}

    /// Requires that the offer has been admitted, and that the payload is valid.
    Status offer(HandlerId id, std::span<const std::byte> header,
                 std::span<const RegisteredBytes> payload, Completion* completion) noexcept;
    Cause on_answer(const wire::Transfer& answer) noexcept;
    [[nodiscard]] bool has_segment() const noexcept {
        return !rotation_.empty() && channel_.sender().has_segment_room();
    }
    /// Sends from one to `most`. Requires has_segment(), a buffer and room in the device.
    void send_segments(std::uint32_t most) noexcept;

    /// The operation is over when the peer has all that has been accepted for sending.
    void await_all(Operation& operation) noexcept;
    /// Ends one that reports to `completion`, without waiting for the peer. False if there is none.
    [[nodiscard]] bool cancel(const Completion& completion) noexcept;
    /// Cancels those that the peer has not answered.
    void withdraw_offers() noexcept;
    void abort(Status status) noexcept;

    /// `next`, or if segments come just before it, the first of them.
    [[nodiscard]] Psn before_segments(Psn next) const noexcept {
        return next == segments_end_ ? segments_begin_ : next;
    }
    /// Those that are not canceled.
    [[nodiscard]] std::size_t size() const noexcept { return wanted_.size(); }
    [[nodiscard]] bool is_idle() const noexcept { return wanted_.empty() && canceled_.empty(); }

  private:
    struct IdOf {
        using type = std::uint64_t;  // NOLINT(readability-identifier-naming): Boost's name
        type operator()(const Transfer& transfer) const noexcept { return transfer.id; }
    };
    using ById = boost::intrusive::set<Transfer, boost::intrusive::key_of_value<IdOf>>;

    [[nodiscard]] Source source_of(const RegisteredBytes& piece, Operation& operation) noexcept;
    [[nodiscard]] Transfer* find(std::uint64_t id) noexcept;
    [[nodiscard]] std::uint64_t take_id() noexcept;
    [[nodiscard]] std::uint32_t send_run(HandlerId marks, std::uint32_t most) noexcept;
    void send_one(HandlerId marks) noexcept;
    void take_back(std::uint64_t id, Operation& operation, Status status) noexcept;
    void destroy(Transfer& transfer) noexcept;
    void retire(Transfer& transfer, Status status) noexcept;
    void release_flushes() noexcept;

    Channel& channel_;
    Completions& completions_;
    Pool& pool_;
    ById wanted_;
    ById canceled_;      ///< Until the peer declines them, or has an empty segment coming.
    Rotation rotation_;  ///< Those of both sets that the peer has accepted.
    Psn segments_begin_ = channel_.sender().window().next();  ///< Of the last that went in a row.
    Psn segments_end_ = segments_begin_;
    /// An offer takes a PSN, so no id of an earlier flow comes again, for a late answer to hit.
    std::uint64_t next_id_ = channel_.sender().window().next().raw();
};

}  // namespace uct_ud
