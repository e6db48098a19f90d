// One libfabric program of a run. It tells the ledger of each call and each completion.
#pragma once

#include <rdma/fi_endpoint.h>

#include <array>
#include <deque>

#include "ledger.h"
#include "sim/process/process.h"

namespace fabric_model {

struct ProgramOptions {
    bool orders_accesses = false;  ///< It asks for FI_ORDER_WAS and FI_ORDER_RAS.
    bool automatic_progress = false;
};

/// Any call may throw a Breach. A transfer that gets -FI_EAGAIN is left out.
class Program {
  public:
    static constexpr std::size_t kMostPrograms = 4;
    /// Every receive holds this much.
    static constexpr std::size_t kLongestMessage = 80'000;
    /// Each peer has this much of a program's window to itself.
    static constexpr std::size_t kSlice = 200'000;
    static constexpr std::size_t kInjectSize = 960;
    static constexpr std::size_t kWorthPinning = std::size_t{1} << 20U;

    /// Its index is its address at every program.
    Program(uct_ud::sim::Process& process, Ledger& ledger, std::size_t index,
            const ProgramOptions& options);
    ~Program();
    Program(const Program&) = delete;
    Program& operator=(const Program&) = delete;

    [[nodiscard]] uct_ud::sim::Process& process() const { return process_; }
    [[nodiscard]] std::size_t index() const { return index_; }
    [[nodiscard]] bool is_open() const { return ep_ != nullptr; }
    /// Call for each program in turn.
    void meet(const Program& peer);

    /// Both hold for the next send, write or read. The first holds for an atomic too.
    void say_more_follows() { more_ = FI_MORE; }
    /// Unless `is_named`, the operation is not given the region's descriptor.
    void register_next_buffer(bool is_named = true) { registers_ = true, names_region_ = is_named; }
    /// Closes the region of the oldest such buffer, which its operation may still be using.
    void close_a_buffers_region();

    /// Null if it was not accepted.
    Message* send(std::size_t to, std::uint64_t tag, std::size_t size, std::uint64_t flags = 0);
    Message* inject(std::size_t to, std::uint64_t tag, std::size_t size);
    void receive(std::size_t from, std::uint64_t tag, std::size_t size = kLongestMessage);
    Operation& receive_silently(std::size_t from, std::uint64_t tag, std::size_t size);
    void cancel(Operation& receive);
    void write(std::size_t to, std::size_t size, bool with_data);
    void read(std::size_t to, std::size_t size);
    void fetch_and_add(std::size_t to);
    /// Reads the peer's spare region, or writes to it what it holds already.
    void access_spare(std::size_t to, std::size_t size, bool writes);
    /// Closes the spare region, and gives its key to new memory.
    void replace_spare();
    /// Whether its part of the peer's window holds what its accesses have left there.
    [[nodiscard]] bool has_written(const Program& peer) const;

    /// Reads up to `most` completions, and returns how many.
    std::size_t poll(std::size_t most = ~std::size_t{0});
    /// Whether whoever sleeps on the queue's descriptor would wake.
    [[nodiscard]] bool is_signaled() const;
    /// Closes the endpoint, which lets time pass.
    void close();

    /// Sends messages that the ledger does not know until one is refused, and returns how many.
    std::size_t flood(std::size_t to, std::size_t most);
    /// Takes one of those, if it has come.
    bool discard_flood_message();

  private:
    /// What this program's accesses have left in its part of a peer's window.
    struct Slice {
        std::uint64_t count = 0;
        std::array<std::byte, kSlice> bytes{};
    };

    void open(const ProgramOptions& options);
    void open_spare();
    void note(const fi_cq_err_entry& error) const;
    /// Makes the call for the operation that was started last.
    template <class Call>
    bool is_accepted(Operation& operation, Call call);
    /// Reads or writes the buffer of that operation.
    bool access(Operation& operation, bool writes, std::uint64_t flags = 0);
    [[nodiscard]] std::uint64_t place(std::size_t offset) const {
        return index_ * sizeof(Slice) + offset;
    }

    uct_ud::sim::Process& process_;
    Ledger& ledger_;
    std::size_t index_;
    bool orders_accesses_;
    fid_fabric* fabric_ = nullptr;
    fid_domain* domain_ = nullptr;
    fid_av* av_ = nullptr;
    fid_cq* cq_ = nullptr;
    fid_ep* ep_ = nullptr;
    fid_mr* mr_ = nullptr;
    fid_mr* spare_mr_ = nullptr;
    std::deque<fid_mr*> buffer_mrs_;
    std::uint64_t more_ = 0;
    bool registers_ = false;
    bool names_region_ = false;
    void* desc_ = nullptr;
    Bytes spare_;
    int descriptor_ = -1;
    std::array<Slice, kMostPrograms> window_{};
    std::array<Slice, kMostPrograms> shadows_{};
};

}  // namespace fabric_model
