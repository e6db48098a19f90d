#include "sim/packet.h"

#include <charconv>

#include "uct_ud/wire/ping.h"

namespace uct_ud::sim {
namespace {

const char* name_of(wire::Type type) {
    switch (type) {
        case wire::Type::kMessage:
            return "MSG";
        case wire::Type::kPart:
            return "PART";
        case wire::Type::kBundle:
            return "BUNDLE";
        case wire::Type::kOffer:
            return "OFFER";
        case wire::Type::kAnswer:
            return "ANSWER";
        case wire::Type::kSegment:
            return "SEGMENT";
        case wire::Type::kIntro:
            return "INTRO";
        case wire::Type::kQuery:
            return "QUERY";
        case wire::Type::kReferral:
            return "REFERRAL";
        case wire::Type::kFragment:
            return "FRAGMENT";
        case wire::Type::kPing:
            return "PING";
        case wire::Type::kMtuProbe:
            return "PROBE";
        case wire::Type::kAck:
            return "ACK";
        case wire::Type::kAckRequest:
            return "ACK_REQ";
        case wire::Type::kConnectRequest:
            return "CREQ";
        case wire::Type::kConnectReply:
            return "CREP";
        case wire::Type::kClose:
            return "CLOSE";
        case wire::Type::kReset:
            return "RESET";
    }
    return "UNKNOWN";
}

std::string field(const char* name, std::uint64_t value, int base = 10) {
    std::array<char, 20> digits{};
    char* end = std::to_chars(digits.begin(), digits.end(), value, base).ptr;
    return std::string{" "}.append(name).append("=").append(digits.data(), end);
}

/// Ranges of offsets from the cumulative ACK, such as " sack=+1-4+7".
std::string describe_sack(const wire::Report& report) {
    const std::uint32_t end = report.sack_end();
    std::string text = end == 0 ? "" : " sack=";
    for (std::uint32_t offset = 0; offset < end; ++offset) {
        if (!report.sacked(offset)) continue;
        const std::uint32_t first = offset;
        while (offset + 1 < end && report.sacked(offset + 1)) ++offset;
        text.append("+").append(std::to_string(first));
        if (offset != first) text.append("-").append(std::to_string(offset));
    }
    return text;
}

std::string describe_control(const wire::Control& control) {
    const wire::Type type = control.header.type;
    std::string text = field("ack", control.header.ack.raw()) + describe_sack(control.report) +
                       field("credit", control.report.credit);
    if (control.report.undelivered > 0) text += field("undelivered", control.report.undelivered);
    if ((control.report.flags & wire::Report::kUnanswered) != 0) text += " unanswered";
    if (type != wire::Type::kAck) text += field("from", control.hello.sender_connection, 16);
    if (type == wire::Type::kConnectRequest || type == wire::Type::kConnectReply) {
        text += field("first", control.hello.first_psn.raw());
    }
    if (type == wire::Type::kClose || type == wire::Type::kReset) {
        text += field("reason", static_cast<std::uint64_t>(control.hello.reason));
    }
    return text;
}

std::string describe_body(const wire::Header& header, std::span<const std::byte> body) {
    if (header.type != wire::Type::kSegment || body.size() < wire::kSegmentSize)
        return field("handler", header.handler) + field("size", body.size());
    const wire::Segment segment = wire::read_segment(body.data());
    return field("transfer", segment.transfer) + field("offset", segment.offset) +
           field("size", body.size() - wire::kSegmentSize) +
           ((header.handler & wire::kSprayedBit) != 0 ? " sprayed" : "");
}

}  // namespace

wire::Header Packet::header() const noexcept {
    if (bytes.size() < wire::kHeaderSize) return {.type = wire::Type{}};
    return wire::read_header(bytes.data());
}

bool Packet::is_sequenced() const noexcept {
    const wire::Type type = header().type;
    return type >= wire::Type::kMessage && wire::is_sequenced(type);
}

std::optional<wire::Control> Packet::control() const noexcept {
    wire::Control control;
    if (wire::is_sequenced(header().type)) return std::nullopt;
    if (wire::read_control(bytes, control) != wire::Parse::kOk) return std::nullopt;
    return control;
}

void Packet::set_control(const wire::Control& control) {
    std::vector<std::byte> written(wire::kMaxControlSize);  // its origin may lie in `bytes`
    written.resize(wire::write_control(written.data(), control));
    bytes = std::move(written);
}

std::string Packet::describe() const {
    const wire::Header head = header();
    const std::string start = name_of(head.type) + field("to", head.connection, 16) +
                              (flow_label != 0 ? field("path", flow_label) : "");
    if (is_sequenced()) {
        return start + field("psn", head.psn.raw()) +
               field(head.stamped ? "stamp" : "ack", head.ack.raw()) +
               describe_body(head, std::span{bytes}.subspan(wire::kHeaderSize));
    }
    if (const auto ping = wire::read_ping(bytes, {.link = LinkKind::kRoceV2})) {
        return start + (ping->token != 0 ? " asks" : "") +
               (ping->echoed_token != 0 ? " answers" : "") + field("flags", ping->flags);
    }
    if (const auto parsed = control()) return start + describe_control(*parsed);
    return start + (is(wire::Type::kMtuProbe) ? "" : " invalid") + field("length", bytes.size());
}

}  // namespace uct_ud::sim
