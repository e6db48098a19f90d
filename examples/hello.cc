// A client greets a server, which answers. Both live in this process; between machines, only the
// host's name would change. UCTUD_* variables choose the device.
#include <uct_ud/uct_ud.h>

#include <iostream>
#include <string>

namespace {

constexpr uct_ud::HandlerId kGreeting = 1;
constexpr uct_ud::HandlerId kAnswer = 2;

std::span<const std::byte> as_bytes(std::string_view text) {
    return std::as_bytes(std::span{text});
}

std::string as_text(const uct_ud::Message& message) {
    return {reinterpret_cast<const char*>(message.data().data()), message.data().size()};
}

int fail(const char* why) {
    std::cerr << "hello: " << why << '\n';
    return 1;
}

}  // namespace

int main() {
    uct_ud::Config config;
    if (const auto error = config.read_environment()) return fail(error.message());
    auto opened_server = uct_ud::Iface::open(config);
    if (!opened_server) return fail(opened_server.error().message());
    auto opened_client = uct_ud::Iface::open(config);
    if (!opened_client) return fail(opened_client.error().message());
    uct_ud::Iface& server = **opened_server;
    uct_ud::Iface& client = **opened_client;

    // A busy program would retry a send that returns kNoResource; a new connection has room.
    uct_ud::Status sent = uct_ud::Status::kOk;
    auto on_greeting = [&](uct_ud::Message& message) {
        std::cout << "server got: " << as_text(message) << '\n';
        sent = message.endpoint().am_short(kAnswer, as_bytes("hello, client"));
    };
    server.set_handler(kGreeting, on_greeting);

    bool answered = false;
    auto on_answer = [&](uct_ud::Message& message) {
        std::cout << "client got: " << as_text(message) << '\n';
        answered = true;
    };
    client.set_handler(kAnswer, on_answer);

    const auto listener = uct_ud::Listener::open("127.0.0.1:0", server.address());
    if (!listener) return fail(listener.error().message());
    const auto dialed = client.dial("127.0.0.1:" + std::to_string((*listener)->port()));
    if (!dialed) return fail(dialed.error().message());
    uct_ud::Endpoint& endpoint = **dialed;

    bool greeted = false;
    while (!answered) {
        if (!greeted && endpoint.connected()) {
            sent = endpoint.am_short(kGreeting, as_bytes("hello, server"));
            greeted = true;
        }
        if (sent != uct_ud::Status::kOk) return fail(to_string(sent));
        if (is_error(endpoint.status())) return fail(endpoint.error().message());
        client.progress();
        server.progress();
    }

    // Closing an interface waits for its peers, and this thread is the only one to drive them.
    if (is_error(endpoint.close())) return fail("cannot close the endpoint");
    while (client.stats().endpoints + server.stats().endpoints > 0) {
        client.progress();
        server.progress();
    }
    std::cout << "over " << server.address().to_string() << '\n';
}
