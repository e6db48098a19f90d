// Receives, counts and checks the messages of one size, on all of this side's interfaces.
#pragma once

#include <deque>
#include <vector>

#include "buffer.h"
#include "mesh.h"

namespace ud_perf {

class Receiver {
  public:
    /// Takes over the data handlers; the interfaces must not progress once it is gone.
    Receiver(Node& node, Mesh& mesh, std::size_t size, const Plan& plan);
    Receiver(const Receiver&) = delete;
    Receiver& operator=(const Receiver&) = delete;
    ~Receiver() = default;

    /// Returns when `count` more messages have come than earlier calls waited for.
    void await(std::uint64_t count) {
        awaited_ += count;
        while (received_ < awaited_) node_.poll();
    }
    /// Throws if more have come than were waited for.
    void require_no_surplus() const;

    [[nodiscard]] std::uint64_t received() const { return received_; }
    /// How many were compared and found right.
    [[nodiscard]] std::uint64_t checked() const { return checked_; }

    /// In the rpc test, the id of each message's flow is added here, for the caller to remove.
    std::vector<std::uint32_t>& arrivals() { return arrivals_; }

  private:
    /// A large message on its way in.
    struct Transfer : uct_ud::Completion {
        Receiver* receiver = nullptr;
        Buffer buffer;  ///< Only with --verify; otherwise all share one.
        Flow place;
    };

    static void count_message(void* arg, uct_ud::Message& message);
    static void check_message(void* arg, uct_ud::Message& message);
    static void note_message(void* arg, uct_ud::Message& message);
    static void on_offer(void* arg, uct_ud::Message& header, uct_ud::Offer& offer);
    static void on_transfer_done(uct_ud::Completion& completion);

    Transfer& take_transfer();
    /// The flow as it was before this message, which is then counted in it.
    Flow take_place(const uct_ud::Endpoint& endpoint);
    bool check_size(std::size_t size);
    void check(const Flow& place, std::span<const std::byte> bytes);

    Node& node_;
    Mesh& mesh_;
    std::size_t size_;
    bool verify_;
    bool notes_arrivals_;
    std::vector<std::uint32_t> arrivals_;
    std::uint64_t received_ = 0;
    std::uint64_t awaited_ = 0;
    std::uint64_t checked_ = 0;
    volatile std::byte first_byte_{};
    Buffer shared_buffer_;
    std::deque<Transfer> transfers_;
    std::vector<Transfer*> idle_transfers_;
};

}  // namespace ud_perf
