#include "sim/host.h"

#include <algorithm>

#include "sim/network.h"
#include "uct_ud/api/stepping.h"
#include "uct_ud/datapath/bond/bond.h"
#include "uct_ud/iface/environment.h"

namespace uct_ud::sim {
namespace {

/// Polling takes no virtual time, so a host that never runs out of work is made to let some pass.
constexpr int kMaxPollsPerInstant = 256;
constexpr Nanos kMinSpin = 50;
constexpr Nanos kMaxSpin = 100 * kMicrosecond;
/// The least that one sleep of a killed host takes, so that it is soon done lingering.
constexpr Nanos kKilledSleep = 200 * kMillisecond;

#ifdef NDEBUG
constexpr bool kAsserts = false;
#else
constexpr bool kAsserts = true;
#endif

std::string name_for(std::size_t index) {
    if (index < 26) return {static_cast<char>('a' + index)};
    return std::string{"h"}.append(std::to_string(index));
}

}  // namespace

Host::Host(Network& network, std::size_t index, HostOptions options)
    : network_{network},
      index_{index},
      name_{name_for(index)},
      options_{std::move(options)},
      uplink_{options_.link},
      downlink_{options_.link} {}

std::unique_ptr<Device> Host::open_datapath() {
    auto device = std::make_unique<Device>(*this, options_.device, owner_->options_.config);
    device_ = device.get();
    killed_ = false;
    return device;
}

std::unique_ptr<Datapath> Host::open_cards() {
    if (cards_.size() == 1) return open_datapath();
    std::vector<BondMember<Datapath>> members;
    for (Host* card : cards_) {
        members.push_back(
            {card->open_datapath(),
             members.empty() ? std::uint8_t{} : options_.more_cards[members.size() - 1].tier});
    }
    return *open_bond(
        std::move(members),
        {.rails = count_rails(options_.config.rails, 0), .pins_twice = options_.pins_twice}, this,
        log_);
}

void Host::renumber() {
    renumberings_ = static_cast<std::uint8_t>((renumberings_ + 1) % 100);
    if (device_ != nullptr) device_->on_renumbered();
}

Error Host::open() {
    if (device_ != nullptr) return Error{Status::kInvalidState, "%s is still open", name_.c_str()};
    Random seeds{Random{network_.seed()}.next() ^ (index_ << 32U | ++openings_)};
    Config config = options_.config;
    config.background_progress = false;  // Polling::kBackground stands in for the thread
    auto opened = open_iface(
        config,
        {.datapath = open_cards(),
         .clock = this,
         .seed = seeds.next(),
         .first_psn = options_.first_psn,
         .first_post_number = options_.first_post_number,
         .thresholds = options_.thresholds,
         .origin = wire::make_origin(static_cast<std::uint32_t>(100 + openings_), "sim", name_)});
    if (!opened) return opened.error();
    iface_ = opened->release();
    wake();
    return {};
}

void Host::kill() {
    if (iface_ == nullptr || killed_) return;
    network_.note(name_ + " is killed");
    for (Host* card : cards_) {
        card->killed_ = true;
        card->device_->advance();
    }
    static_cast<void>(iface_->close());
}

void Host::forget_device() noexcept {
    device_ = nullptr;
    iface_ = nullptr;
}

void Host::set_polling(Polling polling) {
    polling_ = polling;
    wake();
}

void Host::check_leaks() {
    if (iface_ == nullptr) return;
    const IfaceStats stats = iface_->stats();
    // A bond keeps the route of a trial, and the first to its host, until that has finished.
    const std::uint64_t of_trials =
        sum([](const Device& card) { return card.counters().abandons > 0 ? 2U : 0U; });
    if (sum(&Device::routes) > stats.address_handles + of_trials)
        network_.add_violation(name_ + ": leaked a route");
    if (sum(&Device::retained_buffers) > stats.rx_spare_buffers_in_use) {
        network_.add_violation(name_ + ": leaked a receive buffer");
    }
}

std::uint64_t Host::read() noexcept {
    wake();
    const Nanos now = network_.now();
    const auto drift = static_cast<Nanos>(static_cast<double>(now) * options_.clock_drift);
    return options_.clock_origin + static_cast<std::uint64_t>(now + drift + clock_skew_);
}

Nanos Host::true_time(Nanos duration) const noexcept {
    const double share = options_.clock_drift / (1 + options_.clock_drift);
    return duration - static_cast<Nanos>(static_cast<double>(duration) * share);
}

void Host::sleep(Nanos duration) noexcept {
    if (killed_) {
        clock_skew_ += std::max(duration, kKilledSleep);
        return;
    }
    ++depth_;
    network_.run_for(std::max<Nanos>(duration, 1));
    --depth_;
}

void Host::wake() {
    if (owner_ != this) return owner_->wake();
    if (ready_ || depth_ > 0) return;
    ready_ = true;
    network_.ready_.push_back(this);
}

bool Host::may_poll() const noexcept {
    return iface_ != nullptr && !killed_ && depth_ == 0 && polling_ != Polling::kPaused;
}

unsigned Host::progress() {
    if (iface_ == nullptr) return 0;
    ++depth_;
    const unsigned work = iface_->progress();
    --depth_;
    wake();
    return work;
}

void Host::compute(Nanos duration) {
    const unsigned depth = std::exchange(depth_, 0);
    const bool computed = std::exchange(computing_, true);
    wake();
    network_.run_for(duration);
    computing_ = computed;
    depth_ = depth;
}

unsigned Host::poll_once() {
    const std::size_t waiting = waiting_packets();
    ++depth_;
    const bool with_user = runs_user();
    const unsigned work = with_user ? iface_->progress() : progress_without_callbacks(*iface_);
    const std::size_t left = std::min(waiting, waiting_packets());
    if (with_user && loop_ && iface_ != nullptr) loop_();
    if (kAsserts && options_.validates && iface_ != nullptr) validate_if_due();
    --depth_;
    const Nanos cost = static_cast<Nanos>(waiting - left) * options_.packet_cost;
    busy_until_ = network_.now() + std::max(cost, options_.poll_interval);
    return work;
}

// A validation visits every flow, so an interface with many has one in as many polls.
void Host::validate_if_due() {
    constexpr std::uint64_t kManyEndpoints = 64;
    if (--polls_until_validation_ > 0) return;
    validate(*iface_);
    const std::uint64_t endpoints = iface_->stats().endpoints;
    polls_until_validation_ = endpoints < kManyEndpoints ? 1 : endpoints;
}

void Host::take_turn() {
    ready_ = false;
    for (Host* card : cards_) {
        Device* const device = card->device_;
        if (device != nullptr && card->device_timer_ == kNever && device->unfinished_posts() > 0)
            device->advance();
    }
    int polls_in_vain = 0;
    for (int polls = 0; polls < kMaxPollsPerInstant && polls_in_vain < 2; ++polls) {
        if (!may_poll()) return;
        if (busy_until_ > network_.now()) {
            take_turn_at(busy_until_);
            return;
        }
        const unsigned work = poll_once();
        if (iface_ == nullptr) return;
        ++depth_;  // idle_time() reads the clock, which must not ask for another turn
        // A completion that came during this call woke nobody. It gets one more call, as the
        // interface may not want it.
        const bool news = waiting_packets() > 0 || (work > 0 && sum(&Device::has_completions) > 0);
        const Nanos idle = news ? 0 : idle_time(*iface_, runs_user());
        --depth_;
        if (idle > 0 || work > 0) spin_time_ = 0;
        if (idle > 0) {
            if (idle < kNever - network_.now()) take_turn_at(network_.now() + true_time(idle));
            return;
        }
        polls_in_vain = work == 0 ? polls_in_vain + 1 : 0;
    }
    if (polls_in_vain > 0) ++futile_polls_;
    spin_time_ = std::clamp(2 * spin_time_, kMinSpin, kMaxSpin);
    take_turn_at(network_.now() + spin_time_);
}

// A spinning process has just found its queue empty, which the protocol uses to tell time on the
// wire from time in the queue.
void Host::poll_before_arrival() {
    const Nanos now = network_.now();
    if (!may_poll() || primed_at_ == now || busy_until_ > now || options_.poll_interval > 0) return;
    if (options_.poll_jitter > 0 && waiting_packets() > 0) return;
    primed_at_ = now;
    // The interface dates an empty poll by the clock reading of the call before it.
    poll_once();
    if (may_poll() && busy_until_ <= now) poll_once();
}

bool Host::receive(Packet& packet) {
    if (const Nanos jitter = owner_->options_.poll_jitter; jitter > 0) {
        owner_->take_turn_at(network_.now() + network_.random().below(jitter));
    } else {
        wake();
    }
    return device_->receive(packet);
}

// A timer that is set too early only costs a poll, so it is never moved to a later time.
void Host::take_turn_at(Nanos time) {
    if (time >= turn_timer_) return;
    turn_timer_ = time;
    network_.schedule(time, Network::Step::kTurn, index_);
}

void Host::advance_device_at(Nanos time) {
    if (time >= device_timer_) return;
    device_timer_ = time;
    network_.schedule(time, Network::Step::kDevice, index_);
}

void Host::on_turn_timer() {
    if (turn_timer_ > network_.now()) return;
    turn_timer_ = kNever;
    wake();
}

void Host::on_device_timer() {
    if (device_timer_ > network_.now()) return;
    device_timer_ = kNever;
    if (device_ != nullptr) device_->advance();
}

}  // namespace uct_ud::sim
