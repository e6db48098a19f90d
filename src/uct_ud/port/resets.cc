#include "uct_ud/port/resets.h"

namespace uct_ud {

void Resets::send(const wire::Control& to, wire::Reason reason) noexcept try {
    if (datapath_.check_reachable(to.hello.sender.device)) return;
    const Reset reset{to.hello.sender, to.hello.sender_connection, to.header.connection, reason};
    if (tx_.can_post_control()) return post(reset);
    if (waiting_.size() < kMostWaiting) waiting_.push_back(reset);
} catch (const std::bad_alloc&) {
    return;  // as if it were lost
}

void Resets::send_waiting() noexcept {
    for (; has_waiting() && tx_.can_post_control(); waiting_.pop_back()) post(waiting_.back());
}

void Resets::post(const Reset& reset) noexcept {
    const DeviceAddress& peer = reset.peer.device;
    Host* host = routes_.acquire(peer);
    if (host == nullptr) return;
    if (routes_.resolve(*host)) {
        wire::Control control;
        control.header = {
            .type = wire::Type::kReset, .handler = wire::kVersion, .connection = reset.peer_id};
        control.hello = {.sender = self_,
                         .sender_connection = reset.named_id,
                         .reason = reset.reason,
                         .target_device = wire::fingerprint(peer),
                         .target_incarnation = reset.peer.incarnation};
        tx_.post_control(control, {host->route(), peer.port, peer.qkey}, false);
    }
    routes_.release(*host);
}

}  // namespace uct_ud
