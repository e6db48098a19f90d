// One UCT endpoint: makes random calls of it, and judges all that comes of them.
#pragma once

#include <uct/api/uct.h>

#include <array>
#include <list>
#include <map>
#include <span>

#include "window.h"

namespace uct_ud::test {

/// Also the ids of the handlers. Each lane is ordered; the second may overtake the first.
enum Lane : std::uint8_t { kSync, kAsync };

class Stream {
  public:
    Stream(Run& run, Program& from, Program& to, uct_ep_h handle);
    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;

    void pair_with(Stream& partner) { partner_ = &partner; }
    [[nodiscard]] uct_ep_h handle() const { return handle_; }

    void act();
    /// Queues a pending request if there is no room.
    void send();
    void destroy();

    void on_message(Lane lane, std::uint32_t counter);
    void on_error(ucs_status_t status);
    void on_fence();
    /// A call of its program may have reset its connection.
    void on_own_reset() { has_asked_ = true; }

    /// Whether nothing is outstanding, and all has arrived that has no excuse.
    [[nodiscard]] bool is_settled() const;
    /// No check or acknowledgement can be outstanding any more.
    void on_long_rest() { has_asked_ = has_accessed_ = false; }
    /// What has not arrived yet may be lost.
    void excuse() { is_excused_ = true; }
    [[nodiscard]] const Program& receiver() const { return to_; }
    [[nodiscard]] const std::string& name() const { return name_; }

  private:
    using Counts = std::array<std::uint32_t, 2>;  ///< Of messages, by lane.

    struct Operation : uct_completion_t {
        Stream* stream;
        bool is_ordered;
        Counts covers;  ///< The messages that its success confirms.
        std::vector<std::byte> payload;
        uct_mem_h memory;
        Window* window = nullptr;  ///< Of a get or a put.
        bool is_fenced = false;
        bool is_slow =
            false;  ///< A flush that may wait for accesses, and so for longer than sends.
    };
    struct Request : uct_pending_req_t {
        Stream* stream;
        bool is_async;
    };

    void expect(bool holds, const char* broken) const { run_.expect(holds, broken, name_); }
    void note(const std::string& call, ucs_status_t status) const;
    void expect_outcome(ucs_status_t status) const;
    [[nodiscard]] bool has_cause_to_fail() const;

    ucs_status_t try_send();
    ucs_status_t send_zero_copy(Lane lane, std::size_t size);
    ucs_status_t try_access();
    /// Judges what a send or an access has returned.
    ucs_status_t on_tried(const std::string& call, ucs_status_t status);
    void open_windows();
    void on_sent(Lane lane);
    [[nodiscard]] bool has_arrived(const Counts& covers) const;
    void expect_in_order(const Operation& operation) const;
    void flush(unsigned flags);
    void fence();
    void check();
    void purge();
    static ucs_status_t on_turn(uct_pending_req_t* request);

    Operation& begin(bool is_ordered);
    /// Forgets the operation unless `status` is UCS_INPROGRESS.
    ucs_status_t on_begun(Operation& operation, ucs_status_t status);
    void end(Operation& operation);
    static void on_complete(uct_completion_t* completion);
    void expect_confirmed(const Counts& covers) const;

    Run& run_;
    Program& from_;
    Program& to_;
    uct_ep_h handle_;  ///< Null once destroyed.
    std::uint32_t number_;
    std::string name_;
    Stream* partner_ = nullptr;

    Counts sent_{};
    Counts received_{};
    /// For each message of kSync, what had arrived of the partner's when it was sent.
    std::vector<Counts> answers_;
    std::list<Operation> operations_;
    std::list<Request> requests_;
    /// Each with the messages that were sent before its access.
    std::list<std::pair<Window*, Counts>> unopened_;
    bool has_asked_ = false;  ///< Some call may have made the peer owe an answer.
    bool has_accessed_ = false;
    bool must_fail_ = false;  ///< An access has.
    bool is_canceled_ = false;
    bool has_failed_ = false;
    bool is_excused_ = false;
    bool in_turn_ = false;
};

}  // namespace uct_ud::test
