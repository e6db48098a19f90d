#include "node.h"

#include <sched.h>

#include <algorithm>

#include "failure.h"
#include "uct_ud/device.h"

namespace ud_perf {
namespace {

using namespace std::chrono_literals;
using uct_ud::DatapathKind;

constexpr std::size_t kPollsPerLook = 1024;
constexpr auto kTick = 100ms;
constexpr auto kSetUpTime = 3s;

bool picks_udp_address(const uct_ud::Config& config) {
    if (!config.device.empty() || config.datapath == DatapathKind::kVerbs) return false;
    return config.datapath == DatapathKind::kUdp ||
           std::ranges::none_of(require(uct_ud::list_devices(config)), [](const auto& device) {
               return device.usable && device.datapath == DatapathKind::kVerbs;
           });
}

void cancel_endpoints(uct_ud::Iface& iface) {
    std::vector<uct_ud::Endpoint*> endpoints(iface.endpoints({}));
    iface.endpoints(endpoints);
    for (uct_ud::Endpoint* endpoint : endpoints)
        static_cast<void>(endpoint->close(uct_ud::CloseMode::kCancel));
}

}  // namespace

Node::Node(uct_ud::Config config) : config_{std::move(config)} {
    allow_for(0);
    if (!picks_udp_address(config_)) open(1);
}

// After a failure or a signal nobody polls, so each interface would linger for the peer timeout.
void Node::close() {
    if (std::uncaught_exceptions() > 0) {
        for (const auto& iface : ifaces_) cancel_endpoints(*iface);
    }
    ifaces_.clear();
}

void Node::attach(Control& control) {
    control_ = &control;
    last_advance_ = Clock::now();
    if (ifaces_.empty()) {
        config_.datapath = DatapathKind::kUdp;
        config_.device = control.local_device();
    }
}

void Node::open(std::size_t count) {
    while (ifaces_.size() < count) {
        throw_if_interrupted();
        ifaces_.push_back(require(uct_ud::Iface::open(config_)));
        ifaces_.back()->set_error_handler(on_error, this);
        if (control_ != nullptr) control_->send_heartbeat();
    }
    last_advance_ = Clock::now();
}

void Node::on_error(void* arg, uct_ud::Endpoint& endpoint, const uct_ud::Error& error) {
    auto& self = *static_cast<Node*>(arg);
    if (error.status() == uct_ud::Status::kClosedByPeer && self.on_peer_close) {
        self.on_peer_close(endpoint);
    } else {
        self.report_failure(error.message());
    }
}

void Node::look_up() {
    throw_if_interrupted();
    throw_if_failed();
    was_idle_ = work_ == 0 && polls_left_ == 0;
    if (was_idle_) sched_yield();
    work_ = 0;
    polls_left_ = polls_per_look_;
    if (const auto now = Clock::now(); now >= next_tick_) tick(now);
}

void Node::tick(Clock::time_point now) {
    // Time in which this process did not run, as when it was stopped, is no standstill.
    if (now - next_tick_ > kSetUpTime) last_advance_ = now;
    next_tick_ = now + kTick;
    const std::uint64_t count = count_messages ? count_messages() : 0;
    if (count != last_count_) {
        last_count_ = count;
        last_advance_ = now;
        control_->send_heartbeat();
    }
    if (control_->receive()) last_advance_ = now;
    if (now - last_advance_ > patience_) {
        fail("nothing has moved for {} s; the other side is stopped, or the test hangs{}",
             std::chrono::duration_cast<std::chrono::seconds>(patience_).count(),
             describe_state ? describe_state() : "");
    }
    if (on_tick) on_tick();
}

std::string Node::hear() {
    for (;;) {
        if (control_->receive()) last_advance_ = Clock::now();
        if (auto line = control_->take_line()) return *std::move(line);
        poll();
        if (was_idle_ && !keeps_cpu_) control_->nap();
    }
}

void Node::expect(std::string_view line) {
    if (hear() != line) fail("the other side is out of step; use the same release on both");
}

void Node::barrier() {
    tell("here");
    expect("here");
}

void Node::report_failure(std::string cause) {
    if (failure_.empty()) failure_ = std::move(cause);
    polls_left_ = 1;
}

void Node::throw_if_failed() const {
    if (failure_.empty()) return;
    // If the other side gave up first, our failure is only the echo of that.
    while (control_->receive() || control_->take_line()) {
    }
    fail("{}", failure_);
}

void Node::keep_cpu() {
    keeps_cpu_ = true;
    polls_per_look_ =
        static_cast<unsigned>(std::max<std::size_t>(kPollsPerLook / ifaces_.size(), 1));
}

void Node::allow_for(std::uint64_t bytes_in_flight) {
    // Longer than the peer timeout, whose error says more; and 1 MB/s is a very slow link.
    constexpr std::chrono::nanoseconds kLongest = 24h;
    patience_ = 2 * std::min(config_.peer_timeout, kLongest) + kSetUpTime +
                std::chrono::microseconds{bytes_in_flight};
}

}  // namespace ud_perf
