#include "uct_ud/datapath/udp/path_outlet.h"

#include "uct_ud/datapath/udp/routes.h"

namespace uct_ud::udp {

int PathOutlet::socket_for(bool silent_host) noexcept {
    const bool is_due = sender_ ? silent_host && queued_bytes(sender_.get()) >= send_buffer_ / 2
                                : coarse_time() >= retry_at_;
    if (is_due) replace();
    return sender_ ? sender_.get() : main_.socket_for(silent_host);
}

bool PathOutlet::make_room(int fd, bool moved, Nanos now) noexcept {
    if (!sender_) return main_.make_room(fd, moved, now);
    if (!clog_.on_full(moved, now)) return false;
    replace();
    return true;
}

// The kernel still sends what the old one holds.
bool PathOutlet::replace() noexcept {
    retry_at_ = coarse_time() + kSecond;
    if (!sender_.reopen(socket_.fd.get(), [this] { return socket_.open_sender(); })) return false;
    send_buffer_ = send_buffer_of(sender_.get());
    return true;
}

}  // namespace uct_ud::udp
