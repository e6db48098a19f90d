#include "control.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <memory>
#include <system_error>
#include <thread>

#include "failure.h"

namespace ud_perf {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using uct_ud::FileDescriptor;

constexpr char kFailureMark = '!';
constexpr std::size_t kMaxLine = std::size_t{1} << 20U;
constexpr std::size_t kMaxLines = 16;
constexpr auto kSocketTimeout = 10s;
// Lets a script start both sides at once.
constexpr auto kServerStartTime = 3s;

std::string describe(int error) { return std::generic_category().message(error); }

template <class Value>
void set_option(const FileDescriptor& socket, int level, int option, Value value) {
    setsockopt(socket.get(), level, option, &value, sizeof value);
}

/// Bounds connect() as well as send().
void limit_blocking(const FileDescriptor& socket) {
    set_option(socket, SOL_SOCKET, SO_SNDTIMEO, timeval{.tv_sec = kSocketTimeout.count()});
}

template <class SocketAddress>
sockaddr* generic(SocketAddress& address) {
    return reinterpret_cast<sockaddr*>(&address);
}

/// Listens for IPv4 and IPv6, or for IPv4 where the system has nothing else.
FileDescriptor listen_on(std::uint16_t port) {
    FileDescriptor listener{socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    const bool has_ipv6 = listener.get() >= 0;
    if (has_ipv6) {
        set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    } else {
        listener = FileDescriptor{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    }
    set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    sockaddr_in6 any6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
    sockaddr_in any4{.sin_family = AF_INET, .sin_port = htons(port)};
    sockaddr* address = has_ipv6 ? generic(any6) : generic(any4);
    socklen_t size = has_ipv6 ? sizeof any6 : sizeof any4;
    if (bind(listener.get(), address, size) != 0 || listen(listener.get(), 1) != 0 ||
        getsockname(listener.get(), address, &size) != 0) {
        fail("cannot listen on TCP port {}: {}; choose another with -p", port, describe(errno));
    }
    fmt::print(stderr, "ud_perf: waiting for a client on TCP port {}\n",
               ntohs(has_ipv6 ? any6.sin6_port : any4.sin_port));
    return listener;
}

}  // namespace

Control::Control(FileDescriptor socket) : socket_{std::move(socket)} {
    set_option(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
    limit_blocking(socket_);
}

Control Control::accept(std::uint16_t port) {
    const FileDescriptor listener = listen_on(port);
    pollfd readable{.fd = listener.get(), .events = POLLIN};
    while (poll(&readable, 1, 100) <= 0) throw_if_interrupted();
    FileDescriptor client{accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)};
    if (client.get() < 0) fail("cannot accept the client: {}", describe(errno));
    return Control{std::move(client)};
}

Control Control::connect(const std::string& host, std::uint16_t port) {
    const addrinfo hints{.ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
        fail("cannot find host {}: {}", host, gai_strerror(error));
    }
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner{found, freeaddrinfo};
    const auto deadline = Clock::now() + kServerStartTime;
    int error = 0;
    while (Clock::now() < deadline) {
        for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
            FileDescriptor server{socket(entry->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0)};
            limit_blocking(server);
            if (::connect(server.get(), entry->ai_addr, entry->ai_addrlen) == 0) {
                return Control{std::move(server)};
            }
            error = errno == EINPROGRESS ? ETIMEDOUT : errno;
            throw_if_interrupted();
        }
        std::this_thread::sleep_for(50ms);
    }
    fail("cannot reach {} on TCP port {}: {}; start ud_perf there first, with the same -p", host,
         port, describe(error));
}

std::pair<Control, Control> Control::pair() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        fail("cannot make a socket pair: {}", describe(errno));
    }
    return {Control{FileDescriptor{ends[0]}}, Control{FileDescriptor{ends[1]}}};
}

std::string Control::local_device() const {
    sockaddr_storage address{};
    socklen_t size = sizeof address;
    if (getsockname(socket_.get(), generic(address), &size) != 0) {
        fail("the control connection has no address: {}", describe(errno));
    }
    if (address.ss_family == AF_UNIX) return "127.0.0.1";
    std::array<char, NI_MAXHOST> text{};
    if (const int error = getnameinfo(generic(address), size, text.data(), text.size(), nullptr, 0,
                                      NI_NUMERICHOST)) {
        fail("the control connection has no address: {}", gai_strerror(error));
    }
    std::string host = text.data();
    if (address.ss_family == AF_INET) return host;
    const bool mapped_ipv4 = host.starts_with("::ffff:") && host.find('.') != std::string::npos;
    return mapped_ipv4 ? host.substr(host.rfind(':') + 1) : fmt::format("[{}]", host);
}

void Control::send(std::string_view line) {
    const std::string text = std::string{line} + '\n';
    for (std::string_view rest = text; !rest.empty();) {
        const ssize_t sent = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) return;
        rest.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(sent, 0)));
    }
}

void Control::send_failure(std::string_view cause) {
    send(fmt::format("{}{}", kFailureMark, cause.substr(0, cause.find('\n'))));
}

bool Control::receive() {
    std::array<char, 4096> buffer;
    const ssize_t size = recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size > 0) {
        partial_.append(buffer.data(), static_cast<std::size_t>(size));
    } else if (end_.empty() && (size == 0 || (errno != EAGAIN && errno != EINTR))) {
        end_ = "the other side has gone: its control connection closed";
    }
    for (auto end = partial_.find('\n'); end != std::string::npos; end = partial_.find('\n')) {
        if (partial_.front() == kFailureMark) {
            end_ = "the other side failed: " + partial_.substr(1, end - 1);
        } else if (end != 0) {
            lines_.push_back(partial_.substr(0, end));
        }
        partial_.erase(0, end + 1);
    }
    if (partial_.size() > kMaxLine || lines_.size() > kMaxLines) {
        fail("the other side is not ud_perf; check the host and -p");
    }
    if (lines_.empty() && !end_.empty()) fail("{}", end_);
    return size > 0;
}

void Control::nap() const {
    pollfd readable{.fd = socket_.get(), .events = POLLIN};
    const timespec limit{.tv_nsec = 250'000};
    ppoll(&readable, 1, &limit, nullptr);
}

std::optional<std::string> Control::take_line() {
    if (lines_.empty()) return std::nullopt;
    std::string line = std::move(lines_.front());
    lines_.pop_front();
    return line;
}

}  // namespace ud_perf
