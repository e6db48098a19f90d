// Sequences of forged packets into two live interfaces, between calls of their applications.
// Random bytes would never name a connection, so most forgeries start from a real packet.
#include "fuzz/input.h"
#include "model/actor.h"
#include "uct_ud/wire/part.h"
#include "uct_ud/wire/ping.h"

namespace uct_ud::fuzz {
namespace {

constexpr std::size_t kMostSteps = 100;
constexpr std::size_t kMostSeen = 32;
constexpr Nanos kPeerTimeout = kMillisecond;

void add_to_word(std::vector<std::byte>& bytes, std::size_t offset, Input& input) {
    if (offset + 4 > bytes.size()) return;
    const auto step = (static_cast<std::uint32_t>(input.below(256)) ^ 128U) - 128U;  // -128 to 127
    const std::uint32_t change = step << std::array{0U, 4U, 16U, 24U}[input.below(4)];
    wire::store(&bytes[offset], wire::load<std::uint32_t>(&bytes[offset]) + change);
}

// A part that begins a message, or is the same as this one, or the one after; it may end it.
void write_part_body(std::vector<std::byte>& bytes, Input& input) {
    const auto body = std::span{bytes}.subspan(wire::kHeaderSize);
    wire::Part part = wire::read_part(body).value_or(wire::Part{});
    const auto old_length = static_cast<std::uint32_t>(body.size() - wire::kPartSize);
    const auto length = static_cast<std::uint32_t>(input.below(233));
    part.offset = std::array{0U, part.offset, part.offset + old_length}[input.below(3)];
    part.size = std::array{part.size, part.offset + length, 2 * length,
                           std::uint32_t{wire::kMaxEagerSize} + length % 2}[input.below(4)];
    bytes.resize(wire::kHeaderSize + wire::kPartSize + length);
    wire::write_part(&bytes[wire::kHeaderSize], part);
}

// Any offset near the start of its transfer, or just before it. It may call itself sprayed.
void place_segment(std::vector<std::byte>& bytes, Input& input) {
    std::byte* const body = &bytes[wire::kHeaderSize];
    wire::write_segment(body, wire::read_segment(body).transfer, input.below(800) - 8);
    if (input.below(2) == 1) bytes[wire::kHandlerOffset] |= std::byte{wire::kSprayedBit};
}

// Keeps its secrets, and tells of other cards.
void edit_ping(sim::Packet& packet, Input& input) {
    std::optional<wire::Ping> ping = wire::read_ping(packet.bytes, {.link = LinkKind::kRoceV2});
    if (!ping) return;
    ping->flags = static_cast<std::uint8_t>(input.below(4));
    ping->version += static_cast<std::uint32_t>(input.below(3));
    ping->echo = ping->echo.plus(static_cast<std::uint32_t>(2 * input.below(64)));
    ping->cards.resize(input.below(kMaxCards + 1), ping->from);
    const auto edit = [&](Card& card) {
        card.address.host.back() =
            static_cast<std::uint8_t>(card.address.host.back() + input.below(3));
        card.address.port += static_cast<std::uint32_t>(input.below(2));
        card.device = static_cast<std::uint8_t>(input.below(16));
        card.tier = static_cast<std::uint8_t>(input.below(3));
    };
    std::ranges::for_each(ping->cards, edit);
    edit(input.below(2) == 0 ? ping->from : ping->to);
    wire::write_ping(packet.bytes.data(), *ping);
}

// Keeps the connection that the packet names, and gives it any type and a body to match.
void retype(sim::Packet& packet, Input& input) {
    if (packet.bytes.size() < wire::kHeaderSize) return;
    wire::Control control = packet.control().value_or(wire::Control{.header = packet.header()});
    control.header.type = static_cast<wire::Type>(1 + input.below(17));
    if (wire::is_sequenced(control.header.type)) {
        control.header.handler = static_cast<std::uint8_t>(input.below(3));
        control.header.stamped = input.below(2) == 1;
        wire::write_header(packet.bytes.data(), control.header);
        if (control.header.type == wire::Type::kPart) return write_part_body(packet.bytes, input);
        packet.bytes.resize(wire::kHeaderSize + wire::kTransferSize);
        // Ids follow the PSNs, so one near that of a real offer, answer or segment is likely known.
        const std::uint64_t id = wire::read_transfer(&packet.bytes[wire::kHeaderSize]).id;
        const std::uint64_t size =
            input.below(8) == 7 ? wire::Transfer::kDeclined : input.below(700);
        wire::write_transfer(&packet.bytes[wire::kHeaderSize], {id + input.below(4), size});
        if (input.below(4) == 3) packet.bytes.resize(wire::kHeaderSize + wire::kSegmentSize);
        if (control.header.type == wire::Type::kSegment) place_segment(packet.bytes, input);
        return;
    }
    control.header.handler = wire::kVersion;
    control.header.stamped = false;
    control.hello.reason = static_cast<wire::Reason>(input.below(13));
    control.hello.flags = static_cast<std::uint8_t>(input.below(4));
    control.rejection.resize(input.below(wire::kMaxPrivateData + 1));
    control.report.credit = static_cast<std::uint16_t>(input.below(1100));
    control.report.flags = static_cast<std::uint8_t>(input.below(16));
    for (std::size_t bits = input.below(4); bits > 0; --bits) {
        control.report.set_sacked(static_cast<std::uint32_t>(input.below(bits == 3 ? 1024 : 8)));
    }
    // These read no more input, so that the kept findings mean what they did.
    control.report.lost = static_cast<std::uint16_t>(control.report.credit * 59);
    if (control.report.credit % 2 == 1) control.report.flags |= wire::Report::kWantsOrigin;
    std::array<std::byte, wire::kOriginSize> origin{};
    origin.fill(static_cast<std::byte>(control.report.credit));
    const bool has_room =
        control.report.sack.empty() && control.hello.reason != wire::Reason::kRejected;
    const bool tells =
        control.header.type == wire::Type::kConnectRequest || control.rejection.size() % 2 == 1;
    control.origin = has_room && tells ? origin.data() : nullptr;
    packet.set_control(control);
}

void forge(sim::Packet& packet, Input& input) {
    std::vector<std::byte>& bytes = packet.bytes;
    for (std::size_t edits = input.below(4); edits > 0; --edits) {
        switch (input.below(6)) {
            case 0:
                add_to_word(bytes, 8 + 4 * input.below(2), input);  // the PSN or the ACK
                break;
            case 1:
                add_to_word(bytes, 4 * input.below(32), input);
                break;
            case 2:
                retype(packet, input);
                break;
            case 3:
                bytes.resize(input.below(300));
                break;
            case 5:
                edit_ping(packet, input);
                if (packet.is(wire::Type::kPart)) write_part_body(bytes, input);
                if (packet.is(wire::Type::kSegment) &&
                    bytes.size() >= wire::kHeaderSize + wire::kSegmentSize) {
                    place_segment(bytes, input);
                }
                break;
            default: {
                const std::size_t offset = input.below(128);
                const auto raw = input.take(input.below(128));
                bytes.resize(std::max(bytes.size(), offset + raw.size()));
                std::ranges::copy(raw, bytes.begin() + static_cast<std::ptrdiff_t>(offset));
            }
        }
    }
}

void run(Input& input) {
    model::Totals totals;
    model::World world{1, kPeerTimeout, totals};
    sim::Network& net = world.net;
    world.forged = true;
    world.chooser = [&input](std::size_t count) { return input.below(count); };
    const auto open = [&](sim::HostOptions options, bool paths_need_proof) -> model::App& {
        options.more_cards.resize(input.below(3), {options.link});
        options.device.paths = 4;
        options.device.paths_need_proof = paths_need_proof;
        return model::open(world, world.net.add_closed_host(options));
    };
    model::App& a = open(model::choose_host(world), false);
    model::App& b = open(small_host(), true);
    model::Actor actor{world};

    std::vector<sim::Packet> seen{sim::Packet{}};
    std::size_t to_drop = 0;
    net.set_hook([&](const sim::Packet& packet) {
        if (seen.size() == kMostSeen) seen.erase(seen.begin());
        seen.push_back(packet);
        return to_drop > 0 && to_drop-- > 0 ? sim::Fate::kDrop : sim::Fate::kDeliver;
    });
    model::connect(b, a);

    for (std::size_t steps = 0; steps < kMostSteps && !input.empty(); ++steps) {
        const std::size_t choice = input.below(10);
        model::App& app = choice % 2 == 0 ? a : b;
        if (choice < 2) {
            const auto span = static_cast<Nanos>(input.below(64));
            net.run_for(span == 63 ? 30 * kMillisecond : span * kMicrosecond);  // a round of PINGs
        } else if (choice < 4) {
            if (!app.closing) actor.act(app, nullptr);
        } else if (choice == 4) {
            to_drop = input.below(8);
        } else if (choice == 5) {
            a.host->set_polling(static_cast<sim::Polling>(input.below(3)));
        } else {
            sim::Packet packet = seen[seen.size() - 1 - input.below(seen.size())];
            if (choice == 9) packet.to = input.below(2);
            forge(packet, input);
            net.deliver(std::move(packet));
        }
        model::check_world(world);
    }

    // Whatever was said, the interfaces must be able to end it all and get their memory back.
    a.host->resume();
    model::drain(world);
    model::close_all(world);
}

}  // namespace
}  // namespace uct_ud::fuzz

// libFuzzer leaves flags with two dashes alone.
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
    const std::span<char*> words{*argv, static_cast<std::size_t>(*argc)};
    if (std::ranges::find(words, std::string_view{"--trace"}) != words.end()) {
        uct_ud::model::report_failures(words[0], true);
    }
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    uct_ud::fuzz::Input input{data, size};
    uct_ud::fuzz::run(input);
    return 0;
}
