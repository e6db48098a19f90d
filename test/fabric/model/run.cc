#include "run.h"

#include <cstdlib>

namespace fabric_model {
namespace {

using uct_ud::kMicrosecond;
using uct_ud::kMillisecond;
using uct_ud::kSecond;
using uct_ud::sim::Activity;

constexpr uct_ud::Nanos kTimeout = 30 * kSecond;
/// Enough to recover from any loss, and far less than any keepalive, which would hide a stall.
constexpr uct_ud::Nanos kCalm = 8 * kSecond;
/// For a connection to time out on one side and then on the other.
constexpr uct_ud::Nanos kUntilAllKnow = 5 * kTimeout;
constexpr std::size_t kPauseBytes = std::size_t{16} << 20U;

template <class Value>
Value one_of(uct_ud::sim::Random& random, std::initializer_list<Value> values) {
    return values.begin()[random.below(values.size())];
}

}  // namespace

Run::Run(std::uint64_t seed)
    : world_{seed},
      random_{~seed},
      size_{2 + random_.below(Program::kMostPrograms - 1)},
      has_short_keepalive_{random_.chance(0.2)},
      writes_under_long_reads_{random_.chance(0.3)} {
    network_.keep_trace(std::getenv("TEST_SEED") != nullptr ? 2000 : 0);
    has_short_keepalive_ ? setenv("UCTUD_KEEPALIVE", "auto", 1) : unsetenv("UCTUD_KEEPALIVE");
    for (std::size_t index = 0; index < size_; ++index) {
        setenv("UCTUD_MTU", one_of(random_, {"1024", "4096", "4096"}), 1);
        setenv("UCTUD_MAX_WINDOW", one_of(random_, {"4", "1024", "1024"}), 1);
        setenv("UCTUD_TX_BUFFERS", one_of(random_, {"64", "256"}), 1);
        uct_ud::sim::ProcessOptions options{.wakes_only_itself = true, .has_recursive_lock = false};
        options.host.device.read_delay = one_of<Nanos>(random_, {0, 3 * kMicrosecond});
        options.host.device.completion_delay = one_of<Nanos>(random_, {0, 20 * kMicrosecond});
        options.host.device.needs_registration = random_.chance(0.8);
        options.host.device.check_bytes = !writes_under_long_reads_;
        const ProgramOptions wishes{random_.chance(0.5), random_.chance(0.3)};
        programs_.push_back(
            std::make_unique<Program>(world_.add_process(options), ledger_, index, wishes));
    }
    for (const auto& program : programs_) {
        for (const auto& peer : programs_) program->meet(*peer);
    }
}

Run::~Run() {
    for (const auto& program : programs_) program->process().set_activity(Activity::kAbsent);
}

bool Run::can_call(const Program& program) {
    return program.is_open() && program.process().activity() != Activity::kStopped;
}

void Run::pick_weather() {
    network_.faults() = {.loss = one_of(random_, {0.0, 0.01, 0.1, 0.3}),
                         .duplicate = one_of(random_, {0.0, 0.05}),
                         .reorder = one_of(random_, {0.0, 0.1})};
}

void Run::pick_activity(Program& program) {
    if (!can_call(program)) return;
    program.process().set_activity(
        one_of(random_, {Activity::kAbsent, Activity::kSleeping, Activity::kPolling}));
}

void Run::interrupt(Program& program, Nanos duration) {
    if (!can_call(program) || std::exchange(is_interrupted_, true)) return;
    const bool stops = random_.chance(0.5);
    network_.note(program.process().host().name() + (stops ? " is stopped" : " is cut off"));
    if (stops) program.process().set_activity(Activity::kStopped);
    for (const auto& other : programs_) {
        if (stops || other.get() == &program) continue;
        network_.block(program.process().host(), other->process().host());
        if (random_.chance(0.8)) network_.block(other->process().host(), program.process().host());
    }
    network_.after(duration, [this, &program, stops] {
        network_.note(program.process().host().name() + " is back");
        is_interrupted_ = false;
        network_.heal();
        if (stops) program.process().set_activity(Activity::kAbsent);
    });
}

void Run::send_message(Program& program, std::size_t to) {
    const std::uint64_t tag = random_.below(kTags);
    if (random_.chance(0.3)) {
        program.inject(to, tag, random_.below(Program::kInjectSize + 1));
        return;
    }
    const auto size = one_of<std::size_t>(
        random_, {0, random_.below(100U), random_.below(5000U), random_.below(20'000U),
                  kEagerSize - 1 + random_.below(4U), Program::kLongestMessage});
    program.send(
        to, tag, size,
        one_of<std::uint64_t>(random_, {0, 0, 0, FI_DELIVERY_COMPLETE, FI_MATCH_COMPLETE}));
}

void Run::send_to_silent_receive(Program& program, Program& receiver) {
    if (!can_call(receiver)) return;
    const std::uint64_t tag = kTags + random_.below(std::uint64_t{1} << 50U);
    const auto size = random_.chance(0.03)
                          ? Program::kWorthPinning
                          : one_of<std::size_t>(random_, {5000, Program::kLongestMessage});
    Operation& receive = receiver.receive_silently(program.index(), tag, size);
    receive.message = program.send(receiver.index(), tag, size);
    if (random_.chance(0.5)) program.write(receiver.index(), 8, true);
}

// Several in a row, as long ones must keep their order with whatever follows.
void Run::access(Program& program, std::size_t to) {
    do {
        const auto size = one_of<std::size_t>(
            random_, {random_.below(6000U), random_.below(6000U), random_.below(Program::kSlice),
                      kEagerSize + random_.below(2U), Program::kSlice});
        const unsigned choice = random_.below(10U);
        if (choice < 5) {
            program.write(to, size, random_.chance(0.5));
        } else if (choice < 8 && (size <= kEagerSize || writes_under_long_reads_)) {
            program.read(to, size);
        } else {
            program.access_spare(to, size, choice == 9);
        }
    } while (random_.chance(0.3));
}

void Run::close_spare_under_access(Program& program, Program& target) {
    program.access_spare(target.index(), Program::kSlice, random_.chance(0.5));
    network_.run_for(random_.below(40 * kMicrosecond));
    if (can_call(target)) target.replace_spare();
}

void Run::make_call(Program& program) {
    Program& peer = any_program();
    const std::size_t to = peer.index();
    const unsigned choice = random_.below(100U);
    if (random_.chance(0.2)) program.say_more_follows();
    if (random_.chance(0.3)) program.register_next_buffer();
    if (random_.chance(0.2)) program.close_a_buffers_region();
    if (random_.chance(0.02))
        program.process().devices().front()->options().registration_failures = 1;
    if (choice < 32) return send_message(program, to);
    if (choice < 57) {
        return program.receive(random_.chance(0.5) ? to : kAnyone,
                               random_.chance(0.5) ? random_.below(kTags) : kAnyTag);
    }
    if (choice < 61) return send_to_silent_receive(program, peer);
    if (choice < 71) return access(program, to);
    if (choice < 74) return close_spare_under_access(program, peer);
    if (choice < 77) return program.fetch_and_add(to);
    if (choice < 87) return pick_activity(program);
    if (choice < 88) return interrupt(program, random_.below(kSecond));
    const std::vector<Operation*> posted = ledger_.posted(program.index());
    if (choice < 90 && !posted.empty())
        return program.cancel(*posted[random_.below(posted.size())]);
    program.process().call([&] { program.poll(1 + random_.below(4U)); });
}

void Run::call_at_random(std::size_t calls) {
    for (; calls > 0; --calls) {
        Program& program = any_program();
        if (!can_call(program)) continue;
        if (random_.chance(0.2)) program.process().call([&] { program.poll(1); });
        make_call(program);
        network_.run_for(one_of<Nanos>(random_, {0, 0, 0, random_.below(30 * kMicrosecond),
                                                 random_.below(10 * kMillisecond)}));
    }
}

// No time passes between the calm and the verdict, so a poll cannot make up for the thread.
void Run::settle(Nanos duration) {
    network_.run_for(random_.below(kMillisecond));
    for (const auto& program : programs_) {
        if (program->process().activity() != Activity::kPolling) continue;
        program->process().set_activity(one_of(random_, {Activity::kAbsent, Activity::kSleeping}));
    }
    network_.faults() = {};
    network_.run_for(duration);
    for (const auto& program : programs_) {
        if (!program->is_open()) continue;
        const bool sleeps = program->process().is_asleep() && !program->is_signaled();
        const std::size_t entries = program->process().call([&] { return program->poll(); });
        require(!sleeps || entries == 0, "a sleeper was not woken for an entry");
    }
    ledger_.check_settled();
    for (const auto& program : programs_) {
        for (const auto& peer : programs_) {
            require(
                !ledger_.is_sound(program->index(), peer->index()) || program->has_written(*peer),
                "writes have not landed in their order");
        }
    }
    if (!network_.violations().empty()) throw Breach{network_.violations().front()};
}

void Run::receive_everything() {
    for (const auto& program : programs_) {
        if (!program->is_open()) continue;
        // Each may go to another message than the one that it is posted for.
        for (std::size_t left = ledger_.untaken(program->index()).size(); left > 0; --left) {
            program->receive(kAnyone, kAnyTag);
        }
    }
    settle(is_damaged_ ? kUntilAllKnow : kCalm);
}

void Run::idle_outage() {
    receive_everything();
    ledger_.allow_impatience(has_short_keepalive_);
    for (const auto& program : programs_) {
        if (program->is_open() && random_.chance(0.5)) program->receive(any_program().index(), 0);
    }
    // In the middle of a handshake the library may owe an answer, but the programs owe nothing.
    network_.run_for(one_of<Nanos>(random_, {0, kSecond}));
    const Nanos duration = 2 * kTimeout + random_.below(3 * kTimeout);
    interrupt(any_program(), duration);
    network_.run_for(duration + 1);
    // With a short keepalive one side may have ended a connection that the other still trusts.
    if (has_short_keepalive_) settle(kUntilAllKnow);
    ledger_.allow_impatience(false);
}

void Run::busy_outage() {
    call_at_random(random_.below(20U));
    network_.run_until([&] { return !is_interrupted_; }, kTimeout);
    Program& victim = any_program();
    for (const auto& other : programs_) ledger_.excuse(victim.index(), other->index());
    is_damaged_ = true;
    const Nanos duration = kTimeout / 2 + random_.below(3 * kTimeout);
    interrupt(victim, duration);
    call_at_random(random_.below(20U));
    network_.run_for(duration);
}

void Run::close_one() {
    call_at_random(random_.below(20U));
    Program& leaving = any_program();
    if (!can_call(leaving)) return;
    is_damaged_ = true;
    leaving.close();
}

void Run::flood() {
    constexpr std::size_t kEnough = 2 * kPauseBytes / Program::kInjectSize;
    constexpr std::size_t kInFlight = 4096;  // A window and a backlog, twice.
    Program& sender = *programs_[0];
    Program& receiver = *programs_[1];
    settle(kCalm);
    if (is_damaged_) return;
    const bool sleeps = random_.chance(0.5);
    receiver.process().set_activity(sleeps ? Activity::kSleeping : Activity::kAbsent);
    std::size_t sent = 0;
    for (int refusals = 0; refusals < 100 && sent < kEnough; network_.run_for(kMillisecond)) {
        const std::size_t more = sender.flood(receiver.index(), kEnough - sent);
        refusals = more == 0 ? refusals + 1 : 0;
        sent += more;
    }
    require(sleeps || sent < kPauseBytes / Program::kInjectSize + kInFlight,
            "an absent receiver took messages without bound");
    require(!sleeps || sent == kEnough, "a sleeping receiver kept later messages out");
    settle(kCalm);
    while (receiver.discard_flood_message()) --sent;
    require(sent == 0, "a flood did not arrive whole");
    network_.run_for(kSecond);
    // It is held back no longer, so this completes without a match.
    sender.send(receiver.index(), 0, kEagerSize);
    settle(kCalm);
}

void Run::finish() {
    receive_everything();
    for (const auto& program : programs_) {
        for (Operation* receive : ledger_.posted(program->index())) program->cancel(*receive);
    }
    settle(is_damaged_ ? kUntilAllKnow : kCalm);
    ledger_.check_finished();
    for (const auto& program : programs_) {
        if (program->is_open()) program->close();
    }
    ledger_.check_finished();
}

void Run::play() {
    for (unsigned rounds = 2 + random_.below(5U); rounds > 0; --rounds) {
        for (const auto& program : programs_) pick_activity(*program);
        const unsigned trouble = random_.below(1000U);
        if (trouble < 200) idle_outage();
        if (trouble >= 985) flood();
        pick_weather();
        if (trouble >= 200 && trouble < 300) busy_outage();
        if (trouble >= 300 && trouble < 380) close_one();
        call_at_random(one_of<std::size_t>(random_, {1, 3, 10, 40}));
        settle(is_damaged_ ? kUntilAllKnow : kCalm);
    }
    finish();
}

}  // namespace fabric_model
