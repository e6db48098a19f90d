#include "support/fixtures.h"

#include <cstdlib>

namespace uct_ud::test {

void PrintTo(Medium medium, std::ostream* out) {
    constexpr std::array kNames{"sim", "udp", "verbs"};
    *out << kNames.at(static_cast<std::size_t>(medium));
}

void DatapathTest::SetUp() {
    if (medium() != Medium::kVerbs || std::getenv("TEST_VERBS_DEVICE") != nullptr) return;
    ASSERT_EQ(std::getenv("TEST_REQUIRE_VERBS"), nullptr) << "TEST_VERBS_DEVICE names no device";
    GTEST_SKIP() << "TEST_VERBS_DEVICE names no device";
}

void WireTest::watch(sim::Network::Hook rule) {
    seen.clear();
    net().set_hook([this, rule = std::move(rule)](Packet& packet) {
        seen.push_back(packet);
        return rule ? rule(packet) : Fate::kDeliver;
    });
}

void WireTest::watch(Fate fate, const Node& from, Type type, unsigned count) {
    watch([fate, sender = from.index(), type, count](const Packet& packet) mutable {
        if (count == 0 || packet.from != sender || !packet.is(type)) return Fate::kDeliver;
        --count;
        return fate;
    });
}

std::vector<sim::Packet> WireTest::sent(const Node& from, Type type) const {
    std::vector<Packet> found;
    for (const Packet& packet : seen) {
        if (packet.from == from.index() && packet.is(type)) found.push_back(packet);
    }
    return found;
}

void WireTest::send_junk(const Node& from, const Node& to, int count) {
    for (int i = 0; i < count; ++i) {
        net().inject({.from = from.index(), .to = to.index(), .bytes = {std::byte{0}}});
    }
}

}  // namespace uct_ud::test
