// A plain uct_ud connection to a node, on which a test sends packets of its own making.
#pragma once

#include <algorithm>

#include "fabric/base/envelope.h"
#include "node.h"
#include "uct_ud/uct_ud.h"

namespace fabric_test {

using uct_ud::fabric::Envelope;
using uct_ud::fabric::Kind;

struct Packet {
    Packet(Kind id, std::size_t size) : kind{id}, bytes(size) {}
    Packet(const Envelope& envelope, std::size_t payload = 0)
        : Packet{envelope.kind, envelope.encoded_size() + payload} {
        envelope.encode(bytes.data());
    }

    Kind kind;
    Bytes bytes;
};

/// It ignores all that the node sends. Every call that waits polls both.
class RawPeer {
  public:
    explicit RawPeer(Node& node) : node_{node} {
        uct_ud::Config config;
        check(config.read_environment() ? -FI_EINVAL : 0);
        iface_ = *uct_ud::Iface::open(config);
        for (uct_ud::HandlerId id = 0; id < uct_ud::fabric::kHandlerCount; ++id) {
            iface_->set_handler(id, [](void*, uct_ud::Message&) {}, nullptr);
        }
        endpoint_ = *iface_->connect(*uct_ud::Address::parse(node.name()));
        settle();
        Name name{};
        const uct_ud::Address address = iface_->address();
        std::ranges::copy(address.bytes(), name.begin());
        index_ = node.insert(name);
    }

    /// The node's index of this peer.
    [[nodiscard]] fi_addr_t index() const { return index_; }
    [[nodiscard]] uct_ud::Endpoint& endpoint() const { return *endpoint_; }

    void run_until(const std::function<bool()>& done) const {
        Network{&node_}.run_until([&] { return iface_->progress(), done(); });
    }
    /// Returns once the node has taken the packet, or the connection has ended.
    void send(const Packet& packet) const {
        const auto id = static_cast<uct_ud::HandlerId>(packet.kind);
        run_until(
            [&] { return endpoint_->am_short(id, packet.bytes) != uct_ud::Status::kNoResource; });
        settle();
    }

  private:
    void settle() const {
        run_until([&] { return endpoint_->flush() != uct_ud::Status::kInProgress; });
    }

    Node& node_;
    uct_ud::Iface::Ptr iface_;
    uct_ud::Endpoint* endpoint_ = nullptr;
    fi_addr_t index_ = FI_ADDR_NOTAVAIL;
};

}  // namespace fabric_test
