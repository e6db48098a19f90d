// What the programs of a run have asked for, and the promises that its outcome must keep.
#pragma once

#include <rdma/fi_eq.h>

#include <deque>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

namespace fabric_model {

using Bytes = std::vector<std::byte>;

/// A broken promise.
struct Breach : std::runtime_error {
    using runtime_error::runtime_error;
};

inline void require(bool condition, const char* promise) {
    if (!condition) throw Breach{promise};
}

inline constexpr std::size_t kAnyone = ~std::size_t{0};
inline constexpr std::uint64_t kAnyTag = ~std::uint64_t{0};
/// Ordinary tags are below this, and each receive that makes no entry has one of its own above.
inline constexpr std::uint64_t kTags = 4;
inline constexpr std::size_t kEagerSize = 65'536;
/// A longer read may see a later write.
inline constexpr std::size_t kOrderedRead = 4096;

/// Bytes that tell `seed` from any other, and each place from its neighbours.
Bytes pattern(std::size_t size, std::uint64_t seed);

struct Operation;

struct Message {
    std::uint64_t id = 0;  ///< Its place in the ledger, and its CQ data.
    std::size_t from = 0;
    std::size_t to = 0;
    std::uint64_t tag = 0;
    std::size_t size = 0;
    bool waits_for_match = false;
    const Operation* taker = nullptr;
};

/// Its address is the context.
struct Operation {
    enum class Kind : std::uint8_t { kSend, kReceive, kSilentReceive, kAccess };

    [[nodiscard]] bool fits(const Message& sent) const;

    Kind kind = Kind::kSend;
    std::size_t number = 0;  ///< In the order of the calls.
    std::size_t owner = 0;
    std::size_t peer = kAnyone;
    std::uint64_t tag = kAnyTag;
    Message* message = nullptr;  ///< Of a send, or a receive that makes no entry.
    Bytes buffer;
    Bytes expected;            ///< In the buffer of an access that fetches.
    bool is_canceled = false;  ///< By its owner, or by the close of its region.
    bool is_on_spare = false;  ///< An access to the region that its target may close.
    bool is_over = false;
};

/// Every call throws a Breach for what must not happen.
class Ledger {
  public:
    explicit Ledger(std::size_t programs) : programs_(programs) {}

    /// The provider has accepted it. Take it back with withdraw() if it has not.
    Operation& start(Operation operation);
    void withdraw() { operations_.pop_back(); }
    [[nodiscard]] std::uint64_t next_id() const { return messages_.size(); }
    Message& add(const Message& message) { return messages_.emplace_back(message); }
    /// A write with this CQ data, from a program that has asked for FI_ORDER_WAS or not.
    [[nodiscard]] std::uint64_t mark_write(std::size_t from, bool is_ordered) const;

    /// A write has been accepted, which the long reads before it may see.
    void on_write(const Operation& write);
    /// The bytes are the program's again, and the accesses to them may fail.
    void on_spare_closed(std::size_t program, Bytes bytes);

    void on_entry(std::size_t program, const fi_cq_tagged_entry& entry);
    void on_error(std::size_t program, const fi_cq_err_entry& entry);
    /// A call has returned an error.
    void on_refusal(std::size_t program, std::size_t peer);
    /// Before and after fi_close(), which may still read the buffers.
    void on_closing(std::size_t program) { programs_[program].is_closed = true; }
    void on_closed(std::size_t program);
    /// The buffer is the program's again.
    static void finish(Operation& operation);

    /// From now on operations between the two may fail, and messages be lost if the sender is told.
    void excuse(std::size_t one, std::size_t other);
    [[nodiscard]] bool is_excused(std::size_t one, std::size_t other) const;
    [[nodiscard]] bool is_sound(std::size_t one, std::size_t other) const;
    /// Whether a receive that names a silent peer may fail, as the keepalive is short.
    void allow_impatience(bool allowed) { impatient_ = allowed; }

    /// The messages to `program` that no receive has taken.
    [[nodiscard]] std::vector<const Message*> untaken(std::size_t program) const;
    /// Its receives that make an entry, and have not.
    [[nodiscard]] std::vector<Operation*> posted(std::size_t program);

    /// After a calm time, and with every queue read: all that could happen has.
    void check_settled();
    /// After the same, with receives for all messages, and the others canceled.
    void check_finished();

  private:
    struct Program {
        bool is_closed = false;
        bool has_had_error = false;
    };

    void on_received(Operation& receive, const fi_cq_tagged_entry& entry);
    void on_accessed(const Operation& access) const;
    void check_silent_receives(std::size_t from, std::size_t to, std::uint64_t before);
    void check_matching_order() const;
    [[nodiscard]] bool must_arrive(const Message& message) const;

    std::vector<Program> programs_;
    std::deque<Message> messages_;
    std::deque<Operation> operations_;
    std::vector<Bytes> closed_regions_;
    std::set<std::pair<std::size_t, std::size_t>> excused_;
    bool impatient_ = false;
};

}  // namespace fabric_model
