#include "sim/network.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace uct_ud::sim {
namespace {

constexpr std::size_t kMaxViolations = 100;

std::string format_time(Nanos time) {
    const std::string fraction = std::to_string(kMicrosecond + time % kMicrosecond).substr(1);
    return std::to_string(time / kMicrosecond) + "." + fraction + "us ";
}

}  // namespace

Host& Network::add_closed_host(const HostOptions& options) {
    burst_left_.push_back(0);
    Host& added = *hosts_.emplace_back(std::make_unique<Host>(*this, hosts_.size(), options));
    for (const CardOptions& card : options.more_cards) {
        HostOptions own{.device = options.device, .link = card.link, .machine = added.machine()};
        own.device.name += std::to_string(added.cards_.size());
        cards_.push_back(std::make_unique<Host>(*this, kFirstCard + cards_.size(), own));
        cards_.back()->owner_ = &added;
        added.cards_.push_back(cards_.back().get());
    }
    return added;
}

Host& Network::add_host(const HostOptions& options) {
    Host& added = add_closed_host(options);
    if (const Error error = added.open()) throw std::runtime_error{error.message()};
    return added;
}

std::size_t Network::add_bottleneck(const LinkOptions& options) {
    bottlenecks_.emplace_back(options);
    return bottlenecks_.size() - 1;
}

void Network::kill_all() {
    for (const auto& each : hosts_) each->kill();
}

void Network::wake_all() {
    for (const auto& each : hosts_) each->wake();
}

void Network::run_for(Nanos duration) {
    run_until([] { return false; }, duration);
}

// A host that lingers runs the network from inside this loop, so time may pass `end`.
bool Network::run_until(const std::function<bool()>& done, Nanos limit) {
    const Nanos end = now_ + std::min(limit, kNever - now_);
    wake_all();
    for (;;) {
        settle();
        if (done()) return true;
        if (now_ >= end) return false;
        if (!ready_.empty()) settle();
        now_ = std::max(now_, events_.empty() ? end : std::min(end, events_.top().time));
    }
}

void Network::settle() {
    for (;;) {
        if (!events_.empty() && events_.top().time <= now_) {
            const Event event = events_.top();
            events_.pop();
            handle(event);
        } else if (!ready_.empty()) {
            Host* next = ready_.front();
            ready_.pop_front();
            next->take_turn();
        } else if (!idle_hook_ || !idle_hook_()) {
            return;
        }
    }
}

void Network::schedule(Nanos time, Step step, std::size_t subject) {
    events_.push({time, next_order_++, static_cast<std::uint32_t>(subject), step});
}

void Network::after(Nanos delay, std::function<void()> action) {
    schedule(now_ + delay, Step::kAction, actions_.put(std::move(action)));
}

void Network::after(Nanos delay, Host& host, std::function<void()> action) {
    const auto act_and_wake = [&host, action = std::move(action)] {
        action();
        host.wake();
    };
    schedule(now_ + delay, Step::kHostAction, actions_.put(act_and_wake));
}

void Network::handle(const Event& event) {
    if (event.step == Step::kTurn) {
        host(event.subject).on_turn_timer();
    } else if (event.step == Step::kDevice) {
        host(event.subject).on_device_timer();
    } else if (event.step == Step::kAction) {
        actions_.take(event.subject)();
        wake_all();
    } else if (event.step == Step::kHostAction) {
        actions_.take(event.subject)();
    } else {
        forward(in_flight_.take(event.subject), event.step);
    }
}

void Network::forward(Packet packet, Step step) {
    Host& receiver = host(packet.to);
    if (step == Step::kLeaf || step == Step::kSpine) {
        cross_cable(std::move(packet), step);
    } else if (step == Step::kBottleneck) {
        cross(bottlenecks_[receiver.options_.behind.value_or(0)], std::move(packet),
              Step::kDownlink);
    } else if (step == Step::kDownlink) {
        cross(receiver.downlink_, std::move(packet), Step::kArrival);
    } else {
        receiver.owner().poll_before_arrival();
        deliver(std::move(packet));
    }
}

void Network::transmit(Packet packet) {
    Host& sender = host(packet.from);
    ++counters_.sent;
    counters_.sent_sequenced += packet.is_sequenced() ? 1U : 0U;
    const Way way = way_of(packet);
    const Nanos at_switch = sender.uplink_.carry(now_, packet.bytes.size()) + way.delay;
    const Fate fate = hook_ ? hook_(packet) : Fate::kDeliver;
    if (fate == Fate::kHold) {
        record(packet, " (held)");
        held_.push_back(std::move(packet));
    } else if (fate == Fate::kDrop) {
        lose(packet, " (dropped)");
    } else if (!has_host(packet.to) ||
               blocked_.contains({sender.machine(), host(packet.to).machine()})) {
        lose(packet, " (no path)");
    } else if (packet.bytes.size() > faults_.path_mtu) {
        lose(packet, " (too large)");
    } else if (random_.chance(way.loss)) {
        lose(packet, " (bad path)");
    } else if (is_lost_by_chance(packet)) {
        lose(packet, " (lost)");
    } else {
        const bool twice = fate == Fate::kDuplicate || random_.chance(faults_.duplicate);
        record(packet, twice ? " (duplicated)" : "");
        if (twice) enter_switch(packet, at_switch);
        enter_switch(std::move(packet), at_switch);
    }
}

Way Network::way_of(const Packet& packet) const {
    const auto found = ways_.find({packet.from, packet.to});
    if (found == ways_.end() || found->second.empty()) return {};
    return found->second[packet.flow_label % found->second.size()];
}

bool Network::is_lost_by_chance(const Packet& packet) {
    unsigned& burst_left = burst_left_[host(packet.from).owner().index()];
    if (faults_.burst == 0) burst_left = 0;
    if (burst_left == 0 && random_.chance(faults_.burst)) burst_left = faults_.burst_length;
    if (burst_left == 0) return random_.chance(faults_.loss);
    --burst_left;
    return true;
}

void Network::enter_switch(Packet packet, Nanos time) {
    if (random_.chance(faults_.reorder)) time += 1 + random_.below(faults_.reorder_delay);
    const Host& receiver = host(packet.to);
    Step step = Step::kDownlink;
    if (leaf_spine_ && leaf_spine_->leaf_of(receiver.machine()) !=
                           leaf_spine_->leaf_of(host(packet.from).machine())) {
        step = Step::kLeaf;
    } else if (receiver.options_.behind &&
               receiver.options_.behind != host(packet.from).options_.behind) {
        step = Step::kBottleneck;
    } else if (receiver.downlink_.options().gigabits == 0) {
        step = Step::kArrival;
        time += receiver.downlink_.options().delay;
    }
    schedule(time, step, in_flight_.put(std::move(packet)));
}

void Network::cross_cable(Packet packet, Step step) {
    const bool goes_up = step == Step::kLeaf;
    if (goes_up) {
        packet.spine = static_cast<std::uint32_t>(leaf_spine_->choose_spine(packet, random_));
    }
    const Host& end = host(goes_up ? packet.from : packet.to);
    Cable& cable = leaf_spine_->cable(leaf_spine_->leaf_of(end.machine()), packet.spine);
    if (random_.chance(cable.loss)) {
        ++counters_.lost_on_cable;
        return lose(packet, " (bad cable)");
    }
    cross(goes_up ? cable.up : cable.down, std::move(packet),
          goes_up ? Step::kSpine : Step::kDownlink);
}

void Network::cross(Link& link, Packet packet, Step next) {
    const std::size_t size = packet.bytes.size();
    const bool goes_first = link.options().favours_small && size < kSmallPacket;
    if (!goes_first && !link.has_room(now_, size)) {
        ++counters_.lost_in_switch;
        lose(packet, " (switch buffer full)");
        return;
    }
    counters_.longest_queue_bytes =
        std::max(counters_.longest_queue_bytes, link.queued_bytes(now_));
    packet.marked |= random_.chance(link.marked_share(now_));
    // Even the first in the queue waits for the rest of the packet that is leaving.
    const Nanos time =
        goes_first ? link.carry_first(now_, size, random_.unit()) : link.carry(now_, size);
    schedule(time, next, in_flight_.put(std::move(packet)));
}

void Network::release_held() {
    for (Packet& packet : std::exchange(held_, {})) inject(std::move(packet));
}

void Network::inject(Packet packet, Nanos delay) {
    if (!has_host(packet.to)) return;
    record(packet, " (injected)");
    schedule(now_ + delay, Step::kArrival, in_flight_.put(std::move(packet)));
}

void Network::deliver(Packet packet) {
    if (!has_host(packet.to) || host(packet.to).device_ == nullptr) {
        lose(packet, " (nobody there)");
    } else if (host(packet.to).receive(packet)) {
        ++counters_.delivered;
        counters_.marked += packet.marked ? 1U : 0U;
    } else {
        ++counters_.lost_in_receive_queue;
        lose(packet, " (no receive buffer)");
    }
}

void Network::lose(const Packet& packet, const char* cause) {
    ++counters_.lost;
    counters_.lost_sequenced += packet.is_sequenced() ? 1U : 0U;
    record(packet, cause);
}

void Network::record(const Packet& packet, const char* remark) {
    if (trace_limit_ == 0) return;
    const auto name = [this](std::size_t index) {
        return has_host(index) ? host(index).name() : "?";
    };
    note(name(packet.from) + ">" + name(packet.to) + " " + packet.describe() + remark);
}

void Network::note(const std::string& text) {
    if (trace_limit_ == 0) return;
    while (trace_.size() >= trace_limit_) trace_.pop_front();
    trace_.push_back(format_time(now_) + text);
}

std::string Network::trace() const {
    std::string text;
    for (const std::string& line : trace_) text.append(line).append("\n");
    return text;
}

void Network::add_violation(const std::string& text) {
    note("VIOLATION " + text);
    if (violations_.size() < kMaxViolations) violations_.push_back(format_time(now_) + text);
}

}  // namespace uct_ud::sim
