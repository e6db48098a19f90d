// A peer that sends what no provider would.
#include "fabric/base/envelope.h"
#include "node.h"
#include "uct_ud/uct_ud.h"

namespace fabric_test {
namespace {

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

/// Sends `packets` on a plain uct_ud connection to a node, which must end it and go on working.
/// `prepare` is given the node and its index of the sender.
void expect_cut_off(const std::vector<Packet>& packets,
                    const std::function<void(Node&, fi_addr_t)>& prepare = {}) {
    Node node;
    uct_ud::Config config;
    ASSERT_FALSE(config.read_environment());
    const uct_ud::Iface::Ptr iface = *uct_ud::Iface::open(config);
    for (uct_ud::HandlerId id = 0; id < uct_ud::fabric::kHandlerCount; ++id) {
        iface->set_handler(id, [](void*, uct_ud::Message&) {}, nullptr);
    }
    uct_ud::Endpoint& endpoint = **iface->connect(*uct_ud::Address::parse(node.name()));
    const Network net{&node};
    const auto run_until = [&](const auto& done) {
        net.run_until([&] { return iface->progress(), done(); });
    };
    run_until([&] { return endpoint.connected(); });
    if (prepare) {
        Name name{};
        const uct_ud::Address address = iface->address();
        std::ranges::copy(address.bytes(), name.begin());
        prepare(node, node.insert(name));
    }
    for (const Packet& packet : packets) {
        ASSERT_EQ(endpoint.am_short(static_cast<uct_ud::HandlerId>(packet.kind), packet.bytes),
                  uct_ud::Status::kOk);
    }
    run_until([&] { return is_error(endpoint.status()); });
    EXPECT_EQ(endpoint.status(), uct_ud::Status::kClosedByPeer);
    net.exchange(node, node);
}

TEST(ForeignPeer, IsCutOffAtItsFirstBadPacket) {
    constexpr std::uint16_t kSumOfInt32 = FI_SUM | FI_INT32 << 8U;
    int position = 0;
    for (const std::vector<Packet>& packets : std::initializer_list<std::vector<Packet>>{
             {{Kind::kSend, 7}},
             {{Kind::kWrite, 8}},
             {{Kind{uct_ud::fabric::kHandlerCount - 1}, 15}},
             {{{.size = 65537}}},
             {{{.size = 1}, 2}},
             {{{.size = 5}}, {Envelope{}}},
             {{{.size = 5}}, {Kind::kMoreRequest, 6}},
             {{Kind::kMoreRequest, 0}},
             {{Kind::kMoreAnswer, 1}},
             {{{.size = (1ULL << 40U) + 1, .kind = Kind::kAnnounce}}},
             {{{.address = 1, .kind = Kind::kPull}}},
             {{{.address = 1, .kind = Kind::kRelease}}},
             {{{.kind = Kind::kAnswer}}},
             {{{.kind = Kind::kAbort, .code = 1}}},
             {{{.kind = Kind::kFlow, .code = 3}}},
             {{{.size = 3, .kind = Kind::kAtomic, .code = kSumOfInt32}, 3}},
             {{{.size = 4100, .kind = Kind::kAtomic, .code = kSumOfInt32}}},
             {{{.size = 4, .kind = Kind::kAtomic, .code = FI_SUM | 99U << 8U}, 4}},
         }) {
        SCOPED_TRACE(position++);
        expect_cut_off(packets);
    }
}

TEST(ForeignPeer, CanNeitherPullNorAnswerMoreThanTheBufferHolds) {
    Bytes bytes(kLarge);
    expect_cut_off({{{.size = kLarge + 1, .address = 1, .kind = Kind::kPull}}},
                   [&](Node& node, fi_addr_t peer) { node.send(peer, bytes, 1); });
    expect_cut_off({{{.size = 9, .kind = Kind::kAnswer}, 9}}, [&](Node& node, fi_addr_t peer) {
        check(fi_read(node.ep, bytes.data(), 8, nullptr, peer, 0, 1, &bytes));
    });
}

}  // namespace
}  // namespace fabric_test
