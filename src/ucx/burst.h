// Lets the fragments of a long message share doorbells, for which UCT has no call.
#pragma once

#include "uct_ud/iface.h"

namespace uct_ud::ucx {

/// A send that fills its packet is taken to announce another. What follows it is batched, up to
/// the first send that does not, or the next progress call. Should neither come, background
/// progress posts it.
class Burst {
  public:
    void open(uct_ud::Iface& iface) noexcept {
        iface_ = &iface;
        // The kernel takes a whole batch as one packet. An adapter should not wait long for work.
        most_ = iface.capabilities().datapath == DatapathKind::kUdp ? 64 : 8;
    }

    void after_send(bool filled_packet) noexcept {
        if (!filled_packet || length_ == most_) end();
        if (filled_packet && length_++ == 0) iface_->begin_batch();
    }

    void end() noexcept {
        if (length_ == 0) [[likely]]
            return;
        length_ = 0;
        iface_->end_batch();
    }

  private:
    uct_ud::Iface* iface_ = nullptr;
    unsigned length_ = 0;
    unsigned most_ = 0;
};

}  // namespace uct_ud::ucx
