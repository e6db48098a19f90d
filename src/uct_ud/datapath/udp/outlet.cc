#include "uct_ud/datapath/udp/outlet.h"

#include <utility>

namespace uct_ud::udp {
namespace {

constexpr std::uint64_t kSilentShare = 8;
/// A socket that is only waiting for its link takes another datagram sooner than this.
constexpr Nanos kClogTime = 20 * kMillisecond;

}  // namespace

bool ClogWatch::on_full(bool moved, Nanos now) noexcept {
    if (moved || full_since_ == kNever) full_since_ = now;
    if (now - full_since_ < kClogTime) return false;
    full_since_ = now;
    return true;
}

int Outlet::socket_with_room() noexcept {
    const int main = socket_.fd.get();
    if (queued_bytes(main) < socket_.send_buffer / kSilentShare) {
        clogged_ = false;
        return main;
    }
    if (!twin_) twin_ = socket_.open_twin();
    return twin_ ? twin_.get() : main;
}

bool Outlet::make_room(int fd, bool moved, Nanos now) noexcept {
    if (fd == twin_.get()) {
        twin_ = {};  // the kernel still sends what it holds
        return true;
    }
    return clog_.on_full(moved, now) && !std::exchange(clogged_, true);
}

}  // namespace uct_ud::udp
