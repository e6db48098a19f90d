// Packets from the library's own writers, through a capture file, decoded by tshark.
#include <set>

#include "datapath/port.h"
#include "tools/shell.h"
#include "uct_ud/wire/address_blob.h"
#include "uct_ud/wire/fragment.h"
#include "uct_ud/wire/origin.h"
#include "uct_ud/wire/part.h"
#include "uct_ud/wire/ping.h"
#include "uct_ud/wire/query.h"

namespace uct_ud::test {
namespace {

using wire::Type;

constexpr wire::ConnectionId kConnection = 0xabcdef012345;

std::byte* bytes_of(std::string& text) { return reinterpret_cast<std::byte*>(text.data()); }

std::string sequenced(Type type, const std::string& body, bool stamped = false) {
    std::string packet(wire::kHeaderSize, '\0');
    wire::write_header(bytes_of(packet), {type, stamped, 7, kConnection, Psn{100}, Psn{200}});
    return packet + body;
}

std::string record(std::uint8_t handler, std::string data, std::size_t repeats = 0) {
    std::string bytes(wire::kRecordHeaderSize, '\0');
    wire::store(bytes_of(bytes), wire::Record{handler, data.size(), repeats}.header());
    data.resize(wire::padded(data.size()));
    for (std::size_t i = 0; i <= repeats; ++i) bytes += data;
    return bytes;
}

std::string transfer(std::uint64_t id, std::uint64_t size) {
    std::string bytes(wire::kTransferSize, '\0');
    wire::write_transfer(bytes_of(bytes), {id, size});
    return bytes;
}

std::string segment(std::uint64_t offset, const std::string& data, std::uint8_t marks = 0) {
    std::string body(wire::kSegmentSize, '\0');
    wire::write_segment(bytes_of(body), 9, offset);
    std::string packet = sequenced(Type::kSegment, body + data);
    packet[wire::kHandlerOffset] = static_cast<char>(wire::kVersion | marks);
    return packet;
}

std::string part(wire::Part place, std::size_t length, bool stamped = false) {
    std::string body(wire::kPartSize + length, 'x');
    wire::write_part(bytes_of(body), place);
    return sequenced(Type::kPart, body, stamped);
}

std::string control(Type type, const std::vector<std::uint32_t>& sacked = {},
                    std::uint8_t version = wire::kVersion) {
    const DeviceAddress device{{0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1},
                               11,
                               0x12,
                               13,
                               0x14,
                               4096,
                               LinkKind::kRoceV2,
                               1U | 5U << DeviceAddress::kLmcShift};
    wire::Control fields{
        .header = {type, false, version, kConnection, Psn{5}, Psn{0xffff'fffe}},
        .hello = {{device, 0x15}, 0x16, 1, wire::Reason::kNoHandler, Psn{17}, 0x18, 0x19, 0x20},
        .report = {
            .echo = wire::Stamp{21}, .echo_wait = 22, .credit = 300, .flags = 2, .ack_delay = 23}};
    for (const std::uint32_t offset : sacked) fields.report.set_sacked(offset);
    std::string packet(wire::kMaxControlSize, '\0');
    packet.resize(wire::write_control(bytes_of(packet), fields));
    return packet;
}

std::string ping(const wire::Ping& fields) {
    std::string packet(wire::kPingSize, '\0');
    wire::write_ping(bytes_of(packet), fields);
    return packet;
}

class Dissector : public testing::Test {
  protected:
    void SetUp() override {
        if (!is_installed("tshark")) GTEST_SKIP() << "no tshark";
    }

    Port captured_port(const char* device = "127.0.0.1") {
        return Port{{.datapath = DatapathKind::kUdp, .device = device, .pcap = file}};
    }

    void capture(const Strings& packets) {
        Port port = captured_port();
        port.aim_at(port);
        for (const std::string& packet : packets) port.send_one(packet);
    }

    /// One line for each packet, with these fields between bars.
    Strings decode(const Strings& fields, const std::string& filter = "uctud") {
        std::string command = "tshark -n -X lua_script:" SOURCE_DIR "/tools/wireshark/uctud.lua";
        command += " -r " + file + " -Y '" + filter + "' -T fields -E 'separator=|'";
        for (const std::string& field : fields) command += " -e " + field;
        const Outcome outcome = run(command);
        EXPECT_EQ(outcome.exit_status, 0) << outcome.err;
        return lines_of(outcome.out);
    }

    std::size_t count_matches(const std::string& filter) {
        return decode({"frame.number"}, filter).size();
    }

    std::map<std::string, int> count_types() {
        std::map<std::string, int> types;
        for (const std::string& line : decode({"_ws.col.Info"}))
            ++types[line.substr(0, line.find(' '))];
        return types;
    }

    TemporaryFolder folder;
    std::string file = folder / "packets.pcap";
};

TEST_F(Dissector, ShowsFragmentsAndProbes) {
    std::string fragment(wire::kFragmentOverhead + 3, 'x');
    wire::write_fragment(bytes_of(fragment), {.type = Type::kOffer, .psn = Psn{9}}, 64, 67);
    std::string probe(300, '\0');
    wire::write_mtu_probe(bytes_of(probe), kConnection, {300, 7});
    capture({fragment, probe});
    EXPECT_EQ(decode({"uctud.type", "uctud.psn", "uctud.fragment.type", "uctud.fragment.offset",
                      "uctud.fragment.total", "uctud.data", "uctud.probe.round"}),
              (Strings{"6|9|3|64|67|787878|", "14||||||7"}));
}

TEST_F(Dissector, ReadsEverySequencedType) {
    capture({sequenced(Type::kMessage, "hi"), sequenced(Type::kMessage, "", true),
             sequenced(Type::kBundle, record(1, "abc", 1) + record(2, "") + record(3, "12345678")),
             sequenced(Type::kOffer, transfer(9, 1ULL << 33U) + "h"),
             sequenced(Type::kAnswer, transfer(9, 50)),
             sequenced(Type::kAnswer, transfer(9, wire::Transfer::kDeclined)), segment(0, "xyz"),
             segment(3, ""), sequenced(Type::kIntro, "me")});
    const std::string to = "|0x0000abcdef012345|";
    EXPECT_EQ(
        decode({"_ws.col.Info", "uctud.connection", "uctud.handler", "uctud.data"}),
        (Strings{"MESSAGE psn=100 ack=200 len=2" + to + "7|6869",
                 "MESSAGE psn=100 stamped len=0" + to + "7|",
                 "BUNDLE psn=100 ack=200 messages=4" + to + "1,2,3|616263,616263,3132333435363738",
                 "OFFER psn=100 ack=200 transfer=9 size=8589934592" + to + "7|68",
                 "ANSWER psn=100 ack=200 transfer=9 size=50" + to + "|",
                 "ANSWER psn=100 ack=200 transfer=9 declined" + to + "|",
                 "SEGMENT psn=100 ack=200 transfer=9 offset=0 len=3" + to + "|78797a",
                 "SEGMENT psn=100 ack=200 transfer=9 offset=3 canceled" + to + "|",
                 "INTRO psn=100 ack=200 len=2" + to + "|6d65"}));
}

TEST_F(Dissector, ShowsWhereASegmentBelongsAndWhatItSaysOfPaths) {
    std::string old = sequenced(Type::kSegment, transfer((1ULL << 32U) + 9, 0).substr(0, 8) + "x");
    old[wire::kHandlerOffset] = 2;
    std::string unanswered = control(Type::kAck);
    unanswered[wire::kHeaderSize + 10] = wire::Report::kUnanswered;
    capture({segment(4'000'000'000, "x", wire::kSprayedBit), old, unanswered});
    EXPECT_EQ(
        decode({"_ws.col.Info", "uctud.transfer.id", "uctud.segment.offset"}),
        (Strings{"SEGMENT psn=100 ack=200 transfer=9 offset=4000000000 len=1 sprayed|9|4000000000",
                 "SEGMENT psn=100 ack=200 transfer=4294967305 len=1|4294967305|",
                 "ACK ack=4294967294 credit=300 unanswered||"}));
}

TEST_F(Dissector, ShowsOriginsResendsAndLosses) {
    const std::string host(wire::Origin::kHostSize, 'h');
    const auto origin = wire::encode(wire::make_origin(4242, "lmp", host));
    std::string ack(wire::kMaxControlSize, '\0');
    ack.resize(wire::write_control(bytes_of(ack),
                                   {.header = {Type::kAck, false, wire::kVersion, kConnection},
                                    .report = {.flags = wire::Report::kWantsOrigin, .lost = 9},
                                    .origin = origin.data()}));
    std::string resend = sequenced(Type::kMessage, "", true);
    resend[0] |= wire::kResentBit;
    capture({ack, resend, ack.substr(0, ack.size() - 1)});
    EXPECT_EQ(decode({"_ws.col.Info", "uctud.report.lost", "uctud.report.wants_origin",
                      "uctud.origin.pid", "uctud.origin.program", "uctud.origin.host"}),
              (Strings{"ACK ack=0 credit=0|9|1|4242|lmp|" + host,
                       "MESSAGE psn=100 stamped len=0 resent|||||", "Malformed|||||"}));
}

TEST_F(Dissector, ShowsWhereAPartBelongs) {
    capture({part({0, 131072}, 128), part({70000, 70002}, 2, true)});
    EXPECT_EQ(decode({"_ws.col.Info", "uctud.handler", "uctud.part.offset", "uctud.part.size"}),
              (Strings{"PART psn=100 ack=200 offset=0 size=131072 len=128|7|0|131072",
                       "PART psn=100 stamped offset=70000 size=70002 len=2|7|70000|70002"}));
}

TEST_F(Dissector, ReadsEveryControlType) {
    capture({control(Type::kAck, {1, 2, 1023}), control(Type::kAckRequest),
             control(Type::kConnectRequest), control(Type::kConnectReply), control(Type::kClose),
             control(Type::kReset), control(Type::kConnectRequest, {}, 99)});
    const std::string report = " ack=4294967294 credit=300";
    EXPECT_EQ(
        decode({"_ws.col.Info", "uctud.report.sacked"}),
        (Strings{"ACK" + report + " sacked=3|4294967295,0,1021", "ACK_REQ" + report + "|",
                 "CREQ" + report + "|", "CREP" + report + "|", "CLOSE (no handler)" + report + "|",
                 "RESET (no handler)" + report + "|", "CREQ version=99|"}));
}

TEST_F(Dissector, ReadsARejectionAndTheDatagramsOfAListener) {
    const auto text = [](std::span<const std::byte> bytes) {
        return std::string{reinterpret_cast<const char*>(bytes.data()), bytes.size()};
    };
    const wire::Identity server{{.port = 7000, .mtu = 1000}};
    std::array<std::byte, wire::kMaxControlSize> close{};
    const std::size_t size = wire::write_control(
        close.data(), {.header = {Type::kClose, false, wire::kVersion},
                       .hello = {.sender = server, .reason = wire::Reason::kRejected},
                       .rejection = {std::byte{'n'}, std::byte{'o'}}});
    capture({text({close.data(), size}), text(wire::write_query(0xab)),
             text(wire::write_referral(0xab, wire::to_address({server})))});
    EXPECT_EQ(decode({"_ws.col.Info", "uctud.hello.port", "uctud.data"}),
              (Strings{"CLOSE (rejected) ack=0 credit=0|7000|6e6f",
                       "QUERY token=00000000000000ab||", "REFERRAL token=00000000000000ab|7000|"}));
}

TEST_F(Dissector, ShowsWhetherAListenerHasOneAddress) {
    Strings packets;
    for (const bool has_one : {false, true}) {
        const auto bytes = wire::write_referral(1, wire::to_address({{{.port = 7}}}), 2, has_one);
        packets.emplace_back(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    }
    capture(packets);
    EXPECT_EQ(count_matches("uctud.referral.one_address == 1 && frame.number == 2"), 1U);
    EXPECT_EQ(count_matches("uctud.referral.one_address == 0"), 1U);
}

TEST_F(Dissector, FindsEachFieldOfAPing) {
    const auto card = [](std::uint8_t n) {
        return Card{.address = {.host = {0xfd, n}, .port = 100U + n, .lid = n, .flags = 1},
                    .device = n,
                    .tier = static_cast<std::uint8_t>(n + 8)};
    };
    capture({ping({wire::Ping::kLeft,
                   wire::Stamp{1},
                   wire::Stamp{2},
                   3,
                   4,
                   5,
                   0,
                   7,
                   8,
                   card(1),
                   card(2),
                   {card(3), card(4)}}),
             ping({.flags = wire::Ping::kMoved, .echoed_token = 6})});
    EXPECT_EQ(decode({"_ws.col.Info", "uctud.connection", "uctud.ping.echoed_token"}),
              (Strings{"PING asks left cards=2||0x0000000000000000",
                       "PING answers moved cards=0||0x0000000000000006"}));
    EXPECT_EQ(decode({"uctud.stamp", "uctud.ping.echo", "uctud.ping.sender", "uctud.ping.target",
                      "uctud.token", "uctud.ping.network", "uctud.ping.cards_version"})
                  .at(0),
              "1|2|0x0000000000000003|0x0000000000000004|0x0000000000000005|0x00000007|8");
    EXPECT_EQ(decode({"uctud.card.host", "uctud.card.port", "uctud.card.lid", "uctud.card.flags",
                      "uctud.card.device", "uctud.card.tier"})
                  .at(0),
              "fd01::,fd02::,fd03::,fd04::|101,102,103,104|1,2,3,4|0x01,0x01,0x01,0x01|1,2,3,4|"
              "9,10,11,12");
}

TEST_F(Dissector, ShowsFeaturesInPlaceOfTheNetworkBeforeProtocol3) {
    capture({control(Type::kConnectRequest)});
    EXPECT_EQ(count_matches("uctud.hello.features"), 0U);
    file = SOURCE_DIR "/test/tools/protocol-2.pcap";
    EXPECT_GT(count_matches("uctud.hello.features"), 0U);
    EXPECT_EQ(count_matches("uctud.hello.network || uctud.referral.one_address"), 0U);
}

// UCTUD_PCAP of release 0.1.0 wrote the file, at a client that sent each kind of message.
TEST_F(Dissector, StillReadsACaptureOfProtocol1) {
    file = SOURCE_DIR "/test/tools/protocol-1.pcap";
    auto types = count_types();
    for (const char* type : {"CREQ", "CREP", "MESSAGE", "BUNDLE", "OFFER", "ANSWER", "SEGMENT",
                             "ACK", "CLOSE", "RESET"}) {
        EXPECT_GT(types[type], 0) << type;
    }
    EXPECT_EQ(types["Malformed"], 0);
    std::string payload;
    for (const std::string& line : decode({"uctud.type", "uctud.data"})) {
        if (line.starts_with("5|")) payload += line.substr(2);
    }
    EXPECT_EQ(payload, std::string(std::size_t{2} * 300, '7'));
    const Strings versions = decode({"uctud.version"});
    EXPECT_EQ(std::set(versions.begin(), versions.end()), (std::set<std::string>{"", "1"}));
}

// Packets that UCTUD_PCAP wrote under protocol 2: two runs of ud_perf, and one RECEIPT.
TEST_F(Dissector, StillReadsACaptureOfProtocol2) {
    file = SOURCE_DIR "/test/tools/protocol-2.pcap";
    auto types = count_types();
    for (const char* type : {"CREQ", "CREP", "MESSAGE", "BUNDLE", "OFFER", "ANSWER", "SEGMENT",
                             "ACK", "RECEIPT", "CLOSE", "RESET"}) {
        EXPECT_GT(types[type], 0) << type;
    }
    EXPECT_EQ(types["Malformed"], 0);
    const Strings versions = decode({"uctud.version"});
    EXPECT_EQ(std::set(versions.begin(), versions.end()), (std::set<std::string>{"", "2"}));
}

TEST_F(Dissector, FindsEachFieldOfAHandshake) {
    capture({control(Type::kConnectReply)});
    const std::map<std::string, std::string> expected{
        {"stamp", "5"},
        {"hello.host", "fe80::1"},
        {"hello.port", "11"},
        {"hello.qkey", "0x00000012"},
        {"hello.lid", "13"},
        {"hello.pkey", "0x0014"},
        {"hello.mtu", "4096"},
        {"hello.link", "4"},
        {"hello.lmc", "5"},
        {"hello.incarnation", "0x0000000000000015"},
        {"hello.connection", "0x0000000000000016"},
        {"hello.first_psn", "17"},
        {"hello.network", "0x00000018"},
        {"hello.target_device", "0x0000000000000019"},
        {"hello.target_incarnation", "0x0000000000000020"},
        {"report.ack_delay", "23"},
        {"report.echo", "21"},
        {"report.echo_wait", "22"}};
    Strings fields;
    std::string line;
    for (const auto& [field, value] : expected) {
        fields.push_back("uctud." + field);
        line.append(line.empty() ? "" : "|").append(value);
    }
    EXPECT_EQ(decode(fields), Strings{line});
}

TEST_F(Dissector, CallsEveryCutOrImpossiblePacketMalformed) {
    Strings packets{sequenced(Type{6}, ""),
                    sequenced(Type::kSegment, "1234567"),
                    sequenced(Type::kIntro, std::string(wire::kMaxPrivateData + 1, 'x')),
                    sequenced(Type::kQuery, ""),
                    sequenced(Type::kAck, std::string(wire::kReportSize, '\0'), true),
                    sequenced(Type::kBundle, std::string(8, '\xff')),
                    control(Type::kAck) + "x",
                    control(Type{19}),
                    ping({}) + "x",
                    ping({}).replace(3, 1, 1, char{kMaxCards + 1}),
                    part({0, 131073}, 128),
                    part({0, 1000}, 127),
                    part({999, 1000}, 2)};
    for (const std::string& whole :
         {control(Type::kClose, {1}), sequenced(Type::kBundle, record(1, "abc")),
          sequenced(Type::kAnswer, transfer(1, 2)), part({200, 202}, 2), ping({})}) {
        for (std::size_t size = 1; size < whole.size(); ++size) {
            packets.push_back(whole.substr(0, size));
        }
    }
    capture(packets);
    EXPECT_EQ(decode({"_ws.expert.message"}), Strings(packets.size(), "Malformed packet"));
}

TEST_F(Dissector, ShowsAddressesAndDirections) {
    if (!has_ipv6_loopback()) GTEST_SKIP() << "no IPv6";
    Port a = captured_port();
    const Port b = captured_port("127.0.0.2");
    Port c = captured_port("::1");
    a.aim_at(b);
    c.aim_at(c);
    a.send_one(control(Type::kAck));
    ASSERT_EQ(b.receive(1).size(), 1U);
    c.send_one(control(Type::kAck));
    const auto port = [](const Port& of) { return "|" + std::to_string(of.address().port); };
    EXPECT_EQ(decode({"exported_pdu.p2p_dir", "_ws.col.Source", "exported_pdu.src_port",
                      "_ws.col.Destination", "exported_pdu.dst_port"}),
              (Strings{"0|127.0.0.1" + port(a) + "|127.0.0.2" + port(b), "1|||127.0.0.2" + port(b),
                       "0|::1" + port(c) + "|::1" + port(c)}));
}

TEST_F(Dissector, UnderstandsAllOfARealRunOfTwoProcesses) {
    const Outcome outcome =
        run("UCTUD_PCAP=" + file + " " UD_PERF " -l -x udp -d lo -t am_lat -w 1 -n 5");
    ASSERT_EQ(outcome.exit_status, 0) << outcome.err;
    auto types = count_types();
    EXPECT_EQ(types["Malformed"], 0);
    EXPECT_GE(types["CREQ"], 2);
    EXPECT_GE(types["CREP"] + types["ACK_REQ"], 2);  // the latter, if the CREQ came twice
    EXPECT_GE(types["MESSAGE"], 20);  // five round trips, each packet seen by both ends
}

}  // namespace
}  // namespace uct_ud::test
