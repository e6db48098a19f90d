#include "sim/process/process.h"

#include "sim/process/world.h"
#include "uct_ud/api/stepping.h"

namespace uct_ud::sim {
namespace {

/// What a visit or a round of the application takes, so that a loop lets time pass.
constexpr Nanos kStepTime = 200;

}  // namespace

Process::Scope::Scope(Process& process, unsigned& depth) noexcept
    : process_{process}, outer_{std::exchange(process.world_.caller_, &process)}, depth_{depth} {
    ++depth_;
}

Process::Scope::~Scope() {
    --depth_;
    process_.has_run_ = true;
    process_.world_.caller_ = outer_;
}

Process::Process(World& world, ProcessOptions options)
    : world_{world},
      network_{world.network()},
      options_{std::move(options)},
      host_{network_.add_closed_host(options_.host)} {}

void Process::set_activity(Activity activity) noexcept {
    activity_ = activity;
    sleeps_on_ = -1;
    poll_due_ = spin_time_ = 0;
}

std::vector<Device*> Process::devices() const {
    std::vector<Device*> found;
    for (const Member& member : members_) {
        if (member.host->has_device()) found.push_back(&member.host->device());
    }
    return found;
}

std::vector<Iface*> Process::ifaces() const {
    std::vector<Iface*> found;
    for (const Member& member : members_) {
        if (member.host->has_device()) found.push_back(member.iface);
    }
    return found;
}

Result<std::string> Process::choose_device(const Config& config) const {
    for (const DeviceInfo& device : options_.devices) {
        if (device.usable && (config.device.empty() || config.device == device.name) &&
            (config.datapath == DatapathKind::kAuto || config.datapath == device.datapath)) {
            return device.name;
        }
    }
    return Error{Status::kNoDevice, "the simulated process has no device \"%s\" on datapath %s",
                 config.device.c_str(), to_string(config.datapath)};
}

std::unique_ptr<Device> Process::open_device(const std::string& name, const Config& config) {
    HostOptions options = options_.host;
    options.machine = host_.index();
    options.device.name = name;
    options.device.has_event_fd = true;
    options.config = config;
    last_opened_ = last_opened_ == nullptr ? &host_ : &network_.add_closed_host(options);
    last_opened_->options() = options;
    return last_opened_->open_datapath();
}

void Process::on_opened(Iface& iface) { members_.push_back({&iface, last_opened_}); }

bool Process::step() {
    if (visiting_ + calls_ == 0) {
        std::erase_if(members_, [](const Member& member) { return !member.host->has_device(); });
    }
    const Nanos now = network_.now();
    const auto wanted = [now](const Member& member) { return needs_visit(member, now); };
    auto member = members_.end();
    if (may_visit() && thread_free_at_ <= now) {
        // The one that has waited longest, so that a busy interface starves no other.
        for (auto each = members_.begin(); each != members_.end(); ++each) {
            const bool earlier = member == members_.end() || each->visit_due < member->visit_due;
            if (earlier && wanted(*each)) member = each;
        }
    }
    if (is_application_due() && (member == members_.end() || network_.random().chance(0.5))) {
        run_application();
        return true;
    }
    if (member == members_.end()) return false;
    visit(static_cast<std::size_t>(member - members_.begin()));
    return true;
}

Nanos Process::next_step_time() const {
    Nanos next = may_run_application() && !is_asleep() ? poll_due_ : kNever;
    if (!may_visit()) return next;
    if (thread_free_at_ > network_.now()) return std::min(next, thread_free_at_);
    for (const Member& member : members_) {
        if (member.host->has_device()) next = std::min(next, member.visit_due);
    }
    return next;
}

bool Process::may_visit() const noexcept {
    return activity_ != Activity::kStopped && visiting_ == 0;
}

bool Process::needs_visit(const Member& member, Nanos now) {
    return member.host->has_device() &&
           (member.visit_due <= now || is_background_called(*member.iface) ||
            (member.watches_device && member.host->device().has_event()));
}

void Process::visit(std::size_t index) {
    const Member member = members_[index];
    const bool has_event = member.watches_device && member.host->device().has_event();
    Rest rest;
    const auto visit_now = [&] {
        const Scope scope{*this, visiting_};
        rest = visit_in_background(*member.iface, has_event);
    };
    // A recursive lock that the application holds would let its own thread in.
    if (options_.has_recursive_lock && (calls_ > 0 || world_.holds_all_applications())) {
        world_.run_on_other_thread(visit_now);
    } else {
        visit_now();
    }
    ++visits_;
    const Nanos now = network_.now();
    members_[index].visit_due = rest.duration == kNever ? kNever : now + rest.duration;
    members_[index].watches_device = rest.watches_device;
    thread_free_at_ = now + kStepTime;
}

// During a visit that takes time, the application could only wait for the stand-in's lock.
bool Process::may_run_application() const noexcept {
    return (activity_ == Activity::kPolling || activity_ == Activity::kSleeping) &&
           calls_ + visiting_ == 0 && !world_.holds_all_applications();
}

bool Process::is_application_due() const {
    if (!may_run_application()) return false;
    if (is_asleep()) {
        if (options_.wakes_only_itself && !has_run_) return false;
        return has_run_ = World::is_readable(sleeps_on_);
    }
    return poll_due_ <= network_.now() ||
           (activity_ == Activity::kPolling && count_news() != news_seen_);
}

void Process::run_application() {
    const Scope scope{*this, calls_};
    const Application application = application_;  // it may replace itself
    wake_ups_ += std::exchange(sleeps_on_, -1) >= 0 ? 1U : 0U;
    news_seen_ = count_news();
    Nanos pause = kStepTime;
    if (application.progress()) {
        spin_time_ = 0;
    } else if (activity_ == Activity::kPolling) {
        pause = pause_after_idle_poll();
    } else if (activity_ == Activity::kSleeping) {
        sleeps_on_ = application.arm();
        // One that is woken at once, again and again, must let time pass too.
        if (is_asleep() && World::is_readable(sleeps_on_)) {
            sleeps_on_ = -1;
            ++wake_ups_;
        }
        spin_time_ = is_asleep() ? 0 : std::min(2 * spin_time_ + 1, options_.poll_interval);
        pause += spin_time_;
    }
    poll_due_ = network_.now() + pause;
}

// An application need not call each of its interfaces, so one that stays ready slows it down.
Nanos Process::pause_after_idle_poll() {
    Nanos idle = options_.poll_interval;
    for (const Member& member : members_) {
        if (!member.host->has_device()) continue;
        const bool has_packets = member.host->device().waiting_packets() > 0;
        idle = std::min(idle, has_packets ? 0 : idle_time(*member.iface));
    }
    spin_time_ = idle > 0 ? 0 : std::min(2 * spin_time_ + 1, options_.poll_interval);
    return std::max({idle, spin_time_, kStepTime});
}

std::uint64_t Process::count_news() const {
    std::uint64_t news = 0;
    for (const Member& member : members_) {
        if (member.host->has_device()) news += member.host->device().counters().news;
    }
    return news;
}

}  // namespace uct_ud::sim
