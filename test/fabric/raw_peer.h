// A plain uct_ud connection to a node, on which a test sends packets of its own making.
#pragma once

#include <algorithm>
#include <list>

#include "fabric/base/envelope.h"
#include "node.h"
#include "uct_ud/uct_ud.h"

namespace fabric_test {

using uct_ud::fabric::Envelope;
using uct_ud::fabric::Kind;

struct Packet {
    Packet(Kind id, std::size_t size) : kind{id}, bytes(size) {}
    Packet(const Envelope& envelope, std::size_t payload = 0) : kind{envelope.kind} {
        Envelope::Room room;
        std::ranges::copy(envelope.encode(room), std::back_inserter(bytes));
        bytes.resize(bytes.size() + payload);
    }
    /// The header of an offer of `size` bytes.
    [[nodiscard]] Packet offering(std::size_t size) const {
        Packet offer = *this;
        offer.offered = size;
        return offer;
    }

    Kind kind;
    Bytes bytes;
    std::optional<std::size_t> offered;
};

/// It ignores all that the node sends, and keeps its offers. Every call that waits polls both.
class RawPeer {
  public:
    explicit RawPeer(Node& node) : node_{node} {
        uct_ud::Config config;
        check(config.read_environment() ? -FI_EINVAL : 0);
        iface_ = *uct_ud::Iface::open(config);
        for (uct_ud::HandlerId id = 0; id < uct_ud::fabric::kHandlerCount; ++id) {
            iface_->set_handler(id, [](void*, uct_ud::Message&) {}, nullptr);
            iface_->set_offer_handler(id, keep_offer, this);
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
    void send(const Packet& packet) {
        const uct_ud::HandlerId id = id_of(packet.kind);
        const uct_ud::RegisteredBytes payload{add_buffer(packet.offered.value_or(0))};
        run_until([&] {
            return (packet.offered
                        ? endpoint_->am_large(id, packet.bytes, payload, nullptr)
                        : endpoint_->am_eager(id, packet.bytes)) != uct_ud::Status::kNoResource;
        });
        settle();
    }
    /// Takes this much of the node's oldest offer, if there is one, or else declines it.
    void decide(std::optional<std::size_t> room) {
        if (offers_.empty()) return;
        uct_ud::Offer& offer = *offers_.front();
        offers_.pop_front();
        room ? static_cast<void>(offer.accept(add_buffer(*room), completions_.emplace_back()))
             : offer.decline();
        iface_->progress();
        settle();
    }

  private:
    static void keep_offer(void* self, uct_ud::Message& /*header*/, uct_ud::Offer& offer) {
        static_cast<RawPeer*>(self)->offers_.push_back(&offer);
    }
    Bytes& add_buffer(std::size_t size) { return buffers_.emplace_back(size); }
    void settle() const {
        const std::uint32_t mark = endpoint_->mark();
        static_cast<void>(endpoint_->check());  // Or the acknowledgement may be delayed.
        run_until([&] {
            return is_error(endpoint_->status()) ||
                   (endpoint_->connected() && endpoint_->has_delivered(mark));
        });
    }

    std::list<Bytes> buffers_;
    std::list<uct_ud::Completion> completions_;
    std::list<uct_ud::Offer*> offers_;
    Node& node_;
    uct_ud::Iface::Ptr iface_;
    uct_ud::Endpoint* endpoint_ = nullptr;
    fi_addr_t index_ = FI_ADDR_NOTAVAIL;
};

}  // namespace fabric_test
