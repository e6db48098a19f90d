#include "uct_ud/port/resets.h"

#include <algorithm>

namespace uct_ud {

std::optional<Pair> Resets::way_back(const wire::Control& to, bool& takes_detour) noexcept {
    const DeviceAddress& told = to.hello.sender.device;
    if (told.link != LinkKind::kUdp) {
        const Plan plan = plan_links(datapath_, told);
        if (plan.empty()) return {};
        return plan[takes_detour ? mix(++turns_) % plan.size() : 0];
    }
    Card target{told};
    if (to.source != nullptr &&
        !(datapath_.is_this_host(told) && datapath_.is_this_host(*to.source))) {
        target.address = *to.source;
        const bool is_told = std::ranges::count(host_addresses_of(told), to.source->host) > 0;
        if (is_told) target.address.port = told.port;
        takes_detour &= is_told;  // a stranger gets no more than it sent
    }
    if (datapath_.check_reachable(target.address)) return {};
    return pair_with(datapath_, target, nullptr);
}

void Resets::send(const wire::Control& to, wire::Reason reason, std::uint32_t path) noexcept {
    bool takes_detour = (to.report.flags & wire::Report::kUnanswered) != 0;
    const std::optional<Pair> by = way_back(to, takes_detour);
    if (!by) return;
    Reset reset{.peer = to.hello.sender,
                .by = *by,
                .peer_id = to.hello.sender_connection,
                .named_id = to.header.connection,
                .reason = reason,
                .path = takes_detour ? 0 : path,
                .takes_detour = false};
    post_or_queue(reset);
    reset.takes_detour = true;
    if (takes_detour) post_or_queue(reset);
}

void Resets::post_or_queue(const Reset& reset) noexcept try {
    if (tx_.can_post_control()) return post(reset);
    if (waiting_.size() < kMostWaiting) waiting_.push_back(reset);
} catch (const std::bad_alloc&) {
    return;  // as if it were lost
}

void Resets::update(Nanos now) noexcept {
    for (; has_waiting() && tx_.can_post_control(); waiting_.pop_back()) post(waiting_.back());
    if (now >= kept_until_) release_hosts();
}

void Resets::post(const Reset& reset) noexcept {
    const DeviceAddress& peer = reset.by.remote.address;
    Host* host = routes_.acquire(peer, reset.by.local);
    if (host == nullptr) return;
    if (!routes_.resolve(*host)) return routes_.release(*host);
    wire::Control control;
    control.header = {
        .type = wire::Type::kReset, .handler = wire::kVersion, .connection = reset.peer_id};
    control.hello = {.sender = self_,
                     .sender_connection = reset.named_id,
                     .reason = reset.reason,
                     .target_device = wire::fingerprint(reset.peer.device),
                     .target_incarnation = reset.peer.incarnation};
    const bool has_others = reset.takes_detour && host->paths() > 1;
    const std::uint32_t path = has_others ? routes_.take_detour(*host) : reset.path;
    if (!reset.takes_detour || path != 0) {
        tx_.post_control(control,
                         {host->route(path < host->made_paths() ? path : 0), peer.port, peer.qkey},
                         false);
    }
    has_others ? release_later(*host) : routes_.release(*host);
}

// A host without users would lose the handle that is being made, and take the same detour again.
void Resets::release_later(Host& host) noexcept {
    if (kept_.size() == kMostKept || std::ranges::find(kept_, &host) != kept_.end())
        return routes_.release(host);
    if (kept_.empty()) kept_until_ = time_.last() + keeping_time_;
    kept_.push_back(&host);
}

void Resets::release_hosts() noexcept {
    for (Host* host : kept_) routes_.release(*host);
    kept_.clear();
    kept_until_ = kNever;
}

}  // namespace uct_ud
