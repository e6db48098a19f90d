// A plugin that uses the library, for a host that does not.
#include <chrono>
#include <thread>

#include "uct_ud/uct_ud.h"

/// Opens two interfaces and closes them, with a message in between if `talk`. True on success.
extern "C" bool use_library(bool background, bool talk) {
    uct_ud::Config config{.device = "127.0.0.1", .mtu = 1024, .linger = {}, .tx_buffers = 8};
    config.background_progress = background;
    const auto a = uct_ud::Iface::open(config);
    const auto b = uct_ud::Iface::open(config);
    if (!a || !b || !(*a)->event_fd()) return false;
    if (!talk) return true;

    bool arrived = false;
    auto handler = [&](uct_ud::Message&) { arrived = true; };
    (*b)->set_handler(0, handler);
    const auto endpoint = (*a)->connect((*b)->address());
    if (!endpoint || (*endpoint)->am_short(0, {}) != uct_ud::Status::kOk) return false;
    while (!arrived && (*endpoint)->status() == uct_ud::Status::kOk) {
        if ((*a)->progress() + (*b)->progress() == 0) std::this_thread::yield();
    }
    return arrived;
}
