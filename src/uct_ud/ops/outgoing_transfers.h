// Our large messages on one flow: an offer, the peer's answer, and then the segments.
#pragma once

#include <boost/intrusive/set.hpp>

#include "uct_ud/ops/completions.h"

namespace uct_ud {

class OutgoingTransfers {
    /// One that has segments still to be made.
    struct Transfer : QueueLink, boost::intrusive::set_base_hook<> {
        std::uint64_t id = 0;
        std::span<const std::byte> rest;
        std::uint32_t key = 0;
        bool zero_copy = false;
        bool accepted = false;
        Operation* operation = nullptr;
    };

  public:
    /// One for each interface.
    using Pool = Recycler<Transfer>;

    OutgoingTransfers(Channel& channel, Completions& completions, Pool& pool) noexcept
        : channel_{channel}, completions_{completions}, pool_{pool} {}

    /// Requires that the offer has been admitted.
    Status offer(HandlerId id, std::span<const std::byte> header, const RegisteredBytes& payload,
                 Completion* completion) noexcept;
    Cause on_answer(const wire::Transfer& answer) noexcept;
    [[nodiscard]] bool has_segment() const noexcept {
        return !streaming_.empty() && channel_.sender().has_segment_room();
    }
    /// Requires has_segment(), a buffer and room in the device.
    void send_segment() noexcept;

    /// The operation is over when the peer has all that has been accepted for sending.
    void await_all(Operation& operation) noexcept;
    /// Cancels those that the peer has not answered.
    void withdraw_offers() noexcept;
    void abort(Status status) noexcept;

    [[nodiscard]] std::size_t size() const noexcept { return all_.size(); }
    [[nodiscard]] bool is_idle() const noexcept { return all_.empty(); }

  private:
    struct IdOf {
        using type = std::uint64_t;  // NOLINT(readability-identifier-naming): Boost's name
        type operator()(const Transfer& transfer) const noexcept { return transfer.id; }
    };

    void retire(Transfer& transfer, Status status) noexcept;
    void release_flushes() noexcept;

    Channel& channel_;
    Completions& completions_;
    Pool& pool_;
    boost::intrusive::set<Transfer, boost::intrusive::key_of_value<IdOf>> all_;
    Fifo<Transfer> streaming_;  ///< The accepted ones, in the order of the answers.
    std::uint64_t next_id_ = 0;
};

}  // namespace uct_ud
