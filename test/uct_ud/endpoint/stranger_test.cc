// Someone who knows where an interface is, but was not given its address.
#include <set>

#include "support/fixtures.h"
#include "uct_ud/wire/address_blob.h"

namespace uct_ud::test {
namespace {

using Strangers = WireTest;

TEST_F(Strangers, NothingThatIsAnsweredLetsThemConnect) {
    Node& stranger = add();
    Node& server = add();
    wire::AddressFields guess = *wire::read_address(server.address().bytes());
    ++guess.identity.incarnation;
    watch();
    ASSERT_TRUE(stranger->connect(wire::to_address(guess)));
    ASSERT_EQ(wait_for_failure(stranger), Status::kPeerRestarted);

    const Packet request = sent(stranger, Type::kConnectRequest).at(0);
    wire::Control control = request.control().value();
    Packet probe = request;
    for (const Type type : {Type::kConnectRequest, Type::kConnectReply, Type::kAckRequest,
                            Type::kClose, Type::kReset, Type::kAck}) {
        for (const std::uint8_t version : {wire::kVersion, std::uint8_t{1}}) {
            control.header = {.type = type,
                              .handler = version,
                              .connection = type == Type::kConnectRequest ? 0U : 1U};
            probe.set_control(control);
            net().inject(probe);
        }
    }
    run_for(kMillisecond);
    ASSERT_EQ(sent(server, Type::kReset).size(), 9U);

    std::set<std::uint64_t> words;
    for (const Packet& packet : seen) {
        if (packet.from != server.index()) continue;
        for (std::size_t at = 0; at + 8 <= packet.bytes.size(); ++at) {
            words.insert(wire::load<std::uint64_t>(&packet.bytes[at]));
        }
    }
    for (const std::uint64_t word : words) {
        guess.identity.incarnation = word;
        ASSERT_TRUE(stranger->connect(wire::to_address(guess)));
    }
    run_for(10 * kMillisecond);
    EXPECT_TRUE(server.accepted.empty());
    EXPECT_EQ(stranger.failures.size(), 1 + words.size());
}

}  // namespace
}  // namespace uct_ud::test
