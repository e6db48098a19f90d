#include "uct_ud/wire/format.h"

namespace uct_ud::wire {
namespace {

constexpr std::size_t kReportFlagsOffset = 10;
// The number of bitmap words has the rest of the credit's u16.
constexpr unsigned kCreditBits = 11;

bool is_valid_bundle(std::span<const std::byte> body) noexcept {
    if (body.empty() || body.size() % 8 != 0) return false;
    std::size_t offset = 0;
    while (offset < body.size()) {
        const Record record = read_record(&body[offset]);
        if (record.size == 0 && record.repeats > 0) return false;
        offset += record.length();
    }
    return offset == body.size();
}

void write_hello(std::byte* at, const Hello& hello) noexcept {
    write_identity(at, hello.sender);
    store(at + 40, hello.sender_connection);
    store(at + 46, hello.flags);
    store(at + 47, static_cast<std::uint8_t>(hello.reason));
    store(at + 48, hello.first_psn.raw());
    store(at + 52, hello.network);
    store(at + 56, hello.target_device);
    store(at + 64, hello.target_incarnation);
}

bool read_hello(const std::byte* at, Hello& hello) noexcept {
    hello.sender_connection = load<std::uint64_t>(at + 40) & kConnectionIdMask;
    hello.flags = load<std::uint8_t>(at + 46);
    hello.reason = static_cast<Reason>(load<std::uint8_t>(at + 47));
    hello.first_psn = Psn{load<std::uint32_t>(at + 48)};
    hello.network = load<std::uint32_t>(at + 52);
    hello.target_device = load<std::uint64_t>(at + 56);
    hello.target_incarnation = load<std::uint64_t>(at + 64);
    return read_identity(at, hello.sender);
}

std::size_t write_report(std::byte* at, const Report& report) noexcept {
    store(at, report.echo.raw());
    store(at + 4, report.echo_wait);
    assert(report.credit >> kCreditBits == 0 && report.ack_delay >> 24U == 0);
    store(at + 8, static_cast<std::uint16_t>(report.credit | report.sack.size() << kCreditBits));
    store(at + kReportFlagsOffset, report.flags);
    store(at + 11, report.lost);
    store(at + 13, report.ack_delay);  // the next field overwrites its top byte
    store(at + 16, report.mtu_probe.size);
    store(at + 18, report.mtu_probe.round);
    store(at + 20, report.undelivered);
    for (std::size_t i = 0; i < report.sack.size(); ++i) {
        store(at + kReportSize + 8 * i, report.sack[i]);
    }
    return kReportSize + 8 * report.sack.size();
}

bool is_rejection(const Control& control) noexcept {
    return control.header.type == Type::kClose && control.hello.reason == Reason::kRejected;
}

// What follows a report: its bitmap, or in place of that an Origin or a rejection's reason.
bool read_trailer(std::span<const std::byte> bytes, std::size_t words, Control& control) noexcept {
    Report& report = control.report;
    if ((report.flags & Report::kHasOrigin) != 0) {
        control.origin = bytes.data();
        return words == 0 && bytes.size() == kOriginSize;
    }
    if (bytes.size() != 8 * words) [[unlikely]] {
        if (!is_rejection(control) || words > 0 || bytes.size() > kMaxPrivateData) return false;
        control.rejection.assign(bytes.begin(), bytes.end());
    }
    for (std::size_t i = 0; i < words; ++i)
        report.sack.push_back(load<std::uint64_t>(&bytes[8 * i]));
    return true;
}

bool read_report(std::span<const std::byte> bytes, Control& control) noexcept {
    if (bytes.size() < kReportSize) return false;
    const std::byte* at = bytes.data();
    Report& report = control.report;
    report.echo = Stamp{load<std::uint32_t>(at)};
    report.echo_wait = load<std::uint32_t>(at + 4);
    report.credit = load<std::uint16_t>(at + 8) % (1U << kCreditBits);
    const std::size_t words = load<std::uint16_t>(at + 8) >> kCreditBits;
    report.flags = load<std::uint8_t>(at + kReportFlagsOffset);
    report.lost = load<std::uint16_t>(at + 11);
    report.ack_delay = load<std::uint32_t>(at + 12) >> 8U;
    report.mtu_probe = {load<std::uint16_t>(at + 16), load<std::uint16_t>(at + 18)};
    report.undelivered = load<std::uint32_t>(at + 20);
    return words <= kMaxSpan / 64 && report.undelivered <= kMaxUndelivered + kMaxSpan &&
           read_trailer(bytes.subspan(kReportSize), words, control);
}

}  // namespace

bool is_valid_body(Type type, std::span<const std::byte> body) noexcept {
    switch (type) {
        case Type::kMessage:
        case Type::kPart:
            return true;
        case Type::kBundle:
            return is_valid_bundle(body);
        case Type::kOffer:
            return body.size() >= kTransferSize && read_transfer(body.data()).size <= kMaxLargeSize;
        case Type::kAnswer:
            return body.size() == kTransferSize;
        case Type::kIntro:
            return body.size() <= kMaxPrivateData;
        case Type::kSegment:
            return body.size() >= kSegmentSize;
        default:
            return false;
    }
}

std::uint32_t Report::sack_end() const noexcept {
    for (auto words = static_cast<std::uint32_t>(sack.size()); words > 0; --words) {
        if (sack[words - 1] != 0) {
            return 64 * words - static_cast<std::uint32_t>(std::countl_zero(sack[words - 1]));
        }
    }
    return 0;
}

std::size_t write_control(std::byte* at, const Control& control) noexcept {
    const Header& header = control.header;
    write_header(at, kind_of(header.type, header.handler), header.connection, header.psn,
                 header.ack);
    std::size_t size = kHeaderSize;
    if (header.type != Type::kAck) {
        Hello hello = control.hello;
        // Anyone can get a reset, and the incarnation is what lets a peer connect.
        if (header.type == Type::kReset) hello.sender.incarnation = 0;
        write_hello(at + size, hello);
        size += kHelloSize;
    }
    std::byte* const report = at + size;
    size += write_report(report, control.report);
    if (control.origin != nullptr) [[unlikely]] {
        assert(control.report.sack.empty() && !is_rejection(control));
        report[kReportFlagsOffset] |= std::byte{Report::kHasOrigin};
        std::memcpy(at + size, control.origin, kOriginSize);
        return size + kOriginSize;
    }
    if (!is_rejection(control) || !control.report.sack.empty()) return size;
    std::ranges::copy(control.rejection, at + size);
    return size + control.rejection.size();
}

Parse read_control(std::span<const std::byte> packet, Control& control) noexcept {
    if (packet.size() < kHeaderSize) return Parse::kMalformed;
    // With a flag beside it, the type is out of this range.
    const Type type{load<std::uint8_t>(packet.data())};
    if (type < Type::kAck || type > Type::kReset) return Parse::kMalformed;
    const Header read = read_header(packet.data());
    const Header& header =
        control.header = {type, false, read.handler, read.connection, read.psn, read.ack};
    packet = packet.subspan(kHeaderSize);
    if (header.type != Type::kAck) {
        if (packet.size() < kHelloSize || !read_hello(packet.data(), control.hello)) {
            return Parse::kMalformed;
        }
        // Only a reset may come from, and only a request may go to, no connection.
        const bool request = header.type == Type::kConnectRequest;
        if (control.hello.sender_connection == 0 && header.type != Type::kReset) {
            return Parse::kMalformed;
        }
        if ((header.connection == 0) != request) return Parse::kMalformed;
        packet = packet.subspan(kHelloSize);
    }
    if (header.handler != kVersion) return Parse::kOtherVersion;
    control.report.sent = Stamp{header.psn.raw()};
    if (!read_report(packet, control)) return Parse::kMalformed;
    // The reply has an Origin, and a stranger gets no more bytes than it sent.
    const bool is_whole = type != Type::kConnectRequest || control.origin != nullptr;
    return is_whole ? Parse::kOk : Parse::kMalformed;
}

void write_identity(std::byte* at, const Identity& identity) noexcept {
    const DeviceAddress& device = identity.device;
    std::memcpy(at, device.host.data(), device.host.size());
    store(at + 16, device.port);
    store(at + 20, device.qkey);
    store(at + 24, device.lid);
    store(at + 26, device.pkey);
    store(at + 28, device.mtu);
    store(at + 30, static_cast<std::uint8_t>(device.link));
    store(at + 31, device.flags);
    store(at + 32, identity.incarnation);
}

bool read_identity(const std::byte* at, Identity& identity) noexcept {
    DeviceAddress& device = identity.device;
    std::memcpy(device.host.data(), at, device.host.size());
    device.port = load<std::uint32_t>(at + 16);
    device.qkey = load<std::uint32_t>(at + 20);
    device.lid = load<std::uint16_t>(at + 24);
    device.pkey = load<std::uint16_t>(at + 26);
    device.mtu = load<std::uint16_t>(at + 28);
    device.link = static_cast<LinkKind>(load<std::uint8_t>(at + 30));
    device.flags = load<std::uint8_t>(at + 31);
    identity.incarnation = load<std::uint64_t>(at + 32);
    return device.mtu >= kMinMtu && device.link >= LinkKind::kUdp && device.link <= LinkKind::kEfa;
}

std::uint64_t hash_bytes(std::span<const std::byte> bytes) noexcept {
    std::uint64_t hash = 0xcbf29ce484222325;
    for (const std::byte byte : bytes) {
        hash = (hash ^ std::to_integer<std::uint64_t>(byte)) * 0x100000001b3;
    }
    return hash;
}

std::uint64_t fingerprint(const DeviceAddress& device) noexcept {
    std::array<std::byte, 22> bytes{};
    std::memcpy(bytes.data(), device.host.data(), device.host.size());
    store(&bytes[16], device.port);
    store(&bytes[20], device.lid);
    return hash_bytes(bytes);
}

}  // namespace uct_ud::wire
