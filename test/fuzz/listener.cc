// Arbitrary datagrams to a listener, and from a listener to a client's lookup, on loopback UDP.
#include "uct_ud/listener.h"

#include <arpa/inet.h>

#include <string>

#include "fuzz/input.h"
#include "uct_ud/rendezvous/lookups.h"
#include "uct_ud/wire/address_blob.h"

namespace uct_ud::fuzz {
namespace {

using Bytes = std::vector<std::byte>;

constexpr std::size_t kMostSteps = 20;
constexpr Nanos kTimeout = kSecond;

class Socket {
  public:
    Socket() {
        sockaddr_in own = loopback(0);
        socklen_t size = sizeof own;
        require(bind(fd_.get(), as_generic(own), size) == 0 &&
                    getsockname(fd_.get(), as_generic(own), &size) == 0,
                "a loopback socket opens");
        port_ = ntohs(own.sin_port);
    }

    [[nodiscard]] std::uint16_t port() const { return port_; }
    void send(std::span<const std::byte> bytes, std::uint16_t port) const {
        sockaddr_in to = loopback(port);
        sendto(fd_.get(), bytes.data(), bytes.size(), 0, as_generic(to), sizeof to);
    }
    /// Waits for a datagram, and returns it with its source port.
    [[nodiscard]] std::pair<Bytes, std::uint16_t> receive() const {
        Bytes bytes(kMaxMtu);
        sockaddr_in from{};
        socklen_t size = sizeof from;
        const auto length = TEMP_FAILURE_RETRY(
            recvfrom(fd_.get(), bytes.data(), bytes.size(), 0, as_generic(from), &size));
        bytes.resize(static_cast<std::size_t>(length));
        return {bytes, ntohs(from.sin_port)};
    }

  private:
    static sockaddr_in loopback(std::uint16_t port) {
        return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    }
    static sockaddr* as_generic(sockaddr_in& address) {
        return reinterpret_cast<sockaddr*>(&address);
    }

    FileDescriptor fd_{socket(AF_INET, SOCK_DGRAM, 0)};
    std::uint16_t port_ = 0;
};

const Address& iface_address() {
    static const Address address = wire::to_address(
        {.identity = {.device = {.mtu = 256, .link = LinkKind::kUdp}, .incarnation = 1}});
    return address;
}

Bytes forge(const wire::ListenerPacket& packet, Input& input) {
    Bytes bytes{packet.begin(), packet.end()};
    for (std::size_t edits = input.below(4); edits > 0; --edits) {
        bytes[input.below(bytes.size())] = static_cast<std::byte>(input.below(256));
    }
    if (input.below(4) == 3) bytes.resize(input.below(2 * bytes.size()));
    return bytes;
}

// The listener answers in order, so the answer to a good query ends those to the one before.
void ask_listener(Input& input) {
    static const Listener::Ptr listener = *Listener::open("127.0.0.1:0", {&iface_address(), 1});
    constexpr std::uint64_t kGoodToken = ~std::uint64_t{0};
    const Socket client;
    const Bytes query = forge(wire::write_query(input.below(4096)), input);
    const auto token = wire::read_token(query, wire::Type::kQuery);
    client.send(query, listener->port());
    client.send(wire::write_query(kGoodToken), listener->port());
    if (token) {
        const Bytes answer = client.receive().first;
        require(answer.size() <= query.size(), "a listener sends no more than it got");
        require(
            wire::read_token(answer, wire::Type::kReferral) == token && wire::read_referral(answer),
            "a query gets its referral");
    }
    require(wire::read_token(client.receive().first, wire::Type::kReferral) == kGoodToken,
            "nothing else is answered");
}

struct Outcome final : Lookups::Client {
    [[nodiscard]] bool awaits(std::uint64_t /*key*/) const noexcept override { return !failed; }
    void on_found(std::uint64_t /*key*/, const Result<Referral>& iface) noexcept override {
        require(!failed && !(found && iface), "a lookup gives one address and one error at most");
        (iface ? found : failed) = true;
    }

    bool found = false;
    bool failed = false;
};

// Nothing connects to the address that is found.
void answer_client(Input& input) {
    const Socket server;
    Outcome outcome;
    Lookups lookups{outcome, kTimeout};
    require(!lookups.start("127.0.0.1:" + std::to_string(server.port()), 1), "a lookup starts");
    Nanos now = 0;
    lookups.poll(now);
    const auto [query, client_port] = server.receive();
    const std::uint64_t token = wire::read_token(query, wire::Type::kQuery).value_or(0);
    bool referred = false;
    for (std::size_t steps = 0; steps < kMostSteps && !input.empty(); ++steps) {
        if (lookups.due() == kNever) break;  // its port is no longer ours
        const Bytes answer =
            forge(wire::write_referral(token, iface_address(), input.below(2)), input);
        referred |=
            wire::read_token(answer, wire::Type::kReferral) == token && wire::read_referral(answer);
        server.send(answer, client_port);
        lookups.poll(now += static_cast<Nanos>(input.below(256)) * kMillisecond);
    }
    require(referred || !outcome.found, "only a good referral gives an address");
    while (!outcome.found && !outcome.failed) {
        require(lookups.due() != kNever, "a lookup ends with an address or an error");
        lookups.poll(lookups.due());
    }
}

}  // namespace
}  // namespace uct_ud::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    uct_ud::fuzz::Input input{data, size};
    input.below(2) == 0 ? uct_ud::fuzz::ask_listener(input) : uct_ud::fuzz::answer_client(input);
    return 0;
}
