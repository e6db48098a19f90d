// Random UCT programs on the simulated network. TEST_RUNS says how many runs, and TEST_SEED the
// first; with that alone, one run is replayed with its trace.
#include "../support.h"
#include "program.h"
#include "support/payload.h"
#include "uct_ud/wire/format.h"
#include "ucx/devices.h"

namespace uct_ud::test {
namespace {

using sim::Activity;

/// The faults and the course of one run.
class Scenario {
  public:
    Scenario(std::uint64_t seed, Totals& totals) : run_{seed, totals} {
        const Variable window{"UCTUD_MAX_WINDOW", run_.pick({"4", "32", "1024"})};
        const Variable queue{"UCTUD_TX_QUEUE_DEPTH", run_.pick({"16", "512"})};
        for (int left = run_.pick({2, 2, 3}); left > 0; --left) programs_.emplace_back(run_);
        run_.may_reset = run_.chance(0.5);
        run_.has_accesses = run_.chance(0.6);
        has_long_outages_ = run_.chance(0.3);
        has_closes_ = run_.chance(0.3);
    }

    void play() {
        for (int phase = 0; phase < 2; ++phase) {
            run_.net.faults() = {.loss = run_.pick({0.0, 0.0, 0.02, 0.1}),
                                 .duplicate = run_.pick({0.0, 0.05}),
                                 .reorder = run_.pick({0.0, 0.1})};
            for (int left = 5 + run_.below(40); left > 0; --left) step();
            settle();
            rest();
        }
        finish();
    }

  private:
    Program& any_program() { return programs_[run_.below(programs_.size())]; }

    void step() {
        Program& one = any_program();
        Program& other = any_program();
        const int choice = run_.streams.empty() ? 0 : run_.below(100);
        if (!one.can_call()) {
            run_.net.run_for(run_.below(kPeerTimeout / 8));
        } else if (choice < 12) {
            &one != &other&& other.can_call() && run_.chance(0.4) ? one.pair_with(other)
                                                                  : one.connect(other);
        } else if (choice < 72) {
            one.act();
        } else if (choice < 86) {
            one.set_activity(
                run_.pick({Activity::kAbsent, Activity::kPolling, Activity::kSleeping}));
        } else if (choice < 93) {
            one.arm_and_leave();
        } else if (choice < 98) {
            interrupt(one, other);
        } else if (has_closes_) {
            one.close();
        }
        if (run_.chance(0.6)) {
            run_.net.run_for(
                run_.below(run_.pick({5 * kMicrosecond, kMillisecond, 300 * kMillisecond})));
        }
        for (Program& program : programs_) program.expect_bounded_memory();
    }

    // Stops `one`, or cuts it off from `other`.
    void interrupt(Program& one, Program& other) {
        const bool is_long = has_long_outages_ && run_.chance(0.5);
        const Nanos duration = run_.below(is_long ? 3 * kPeerTimeout : kPeerTimeout / 16);
        outages_ += duration;
        if (outages_ > kPeerTimeout / 4) {
            for (const Program& first : programs_) {
                for (const Program& second : programs_) run_.trouble(first, second);
            }
        }
        if (run_.chance(0.5)) {
            one.set_activity(Activity::kStopped);
            run_.net.after(duration, [&one] { one.set_activity(Activity::kSleeping); });
        } else {
            run_.net.note(one.name() + " is cut off from " + other.name());
            run_.world.partition(one.process(), other.process());
            run_.net.after(duration, [this] { run_.net.heal(); });
        }
        whole_at_ = std::max(whole_at_, run_.net.now() + duration);
    }

    // From here on only their descriptors wake the programs.
    void settle() {
        run_.is_settling = true;
        for (Program& program : programs_) {
            if (program.can_call()) program.set_activity(Activity::kSleeping);
        }
        run_.net.run_for(std::max<Nanos>(whole_at_ - run_.net.now(), 0) + 8 * kPeerTimeout);
        for (const Stream* stream : run_.streams) {
            run_.expect(stream->is_settled(), "a message or an operation hangs", stream->name());
        }
        outages_ = 0;
        run_.is_settling = false;
    }

    // With nothing owed, nothing wakes, and the longest outage is no cause for a failure.
    void rest() {
        const auto wake_ups = [this] {
            std::uint64_t count = 0;
            for (const Program& each : programs_)
                count += each.process().visits() + each.process().wake_ups();
            return count;
        };
        for (Stream* stream : run_.streams) stream->on_long_rest();
        const std::uint64_t before = wake_ups();
        run_.world.partition(any_program().process(), any_program().process());
        run_.net.run_for(100 * kPeerTimeout);
        run_.net.heal();
        run_.expect(wake_ups() == before, "an idle process woke");
    }

    void finish() {
        run_.is_settling = true;
        for (Program& program : programs_) {
            if (program.is_open()) program.let_go();
        }
        run_.net.run_for(std::chrono::nanoseconds{2 * ucx::kIdleHorizon}.count());
        for (Program& program : programs_) program.expect_nothing_held();
        for (Program& program : programs_) program.close();
        for (const Program& program : programs_) program.expect_windows_untouched();
        for (const std::string& violation : run_.net.violations())
            run_.expect(false, violation.c_str());
        const std::string log = Log::take();
        run_.expect(log.empty(), log.c_str());
    }

    Run run_;
    std::deque<Program> programs_;
    bool has_long_outages_ = false;
    bool has_closes_ = false;
    Nanos outages_ = 0;   ///< Their sum since the last settling.
    Nanos whole_at_ = 0;  ///< When the last of them ends.
};

std::uint64_t number_in(const char* variable, std::uint64_t otherwise) {
    const char* text = std::getenv(variable);
    return text != nullptr ? std::stoull(text) : otherwise;
}

TEST(UcxModel, RandomProgramsKeepEveryPromise) {
    const Log log;
    const Variable failures{"UCX_UCTUD_FAILURE", "diag"};
    const Variable timeout{"UCTUD_PEER_TIMEOUT",
                           (std::to_string(kPeerTimeout / kSecond) + "s").c_str()};
    const Variable spares{"UCTUD_RX_SPARE_BUFFERS", std::to_string(kSpareBuffers).c_str()};
    const Variable buffers{"UCTUD_TX_BUFFERS", "64"};
    const std::uint64_t first = number_in("TEST_SEED", 1);
    const std::uint64_t runs =
        number_in("TEST_RUNS", std::getenv("TEST_SEED") != nullptr ? 1 : 300);
    test::Run::trace_lines = runs == 1 ? 100'000 : 0;
    Totals totals;
    for (std::uint64_t seed = first; seed < first + runs; ++seed) Scenario{seed, totals}.play();
    std::printf("%" PRIu64 " runs: %" PRIu64 " messages (%" PRIu64 " in the background), %" PRIu64
                " completions, %" PRIu64 " pending requests, %" PRIu64 " failures\n",
                runs, totals.messages, totals.in_background, totals.completions, totals.requests,
                totals.failures);
    std::printf("%" PRIu64 " gets, %" PRIu64 " puts, %" PRIu64 " refusals, %" PRIu64
                " held by a fence, %" PRIu64 " deregistrations in use, %" PRIu64
                " sends with a shared completion\n",
                totals.gets, totals.puts, totals.refusals, totals.fenced, totals.withdrawals,
                totals.shared);
    if (runs < 100) return;
    EXPECT_GT(std::min({totals.in_background, totals.completions, totals.requests, totals.failures,
                        totals.quiet_descriptors, totals.gets, totals.puts, totals.refusals,
                        totals.fenced, totals.withdrawals, totals.shared}),
              0U);
}

}  // namespace
}  // namespace uct_ud::test
