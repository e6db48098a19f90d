#include "uct_ud/listener.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <cerrno>
#include <thread>

#include "common/poison.h"
#include "common/secret.h"
#include "common/thread.h"
#include "uct_ud/datapath/udp/socket.h"
#include "uct_ud/rendezvous/host_port.h"
#include "uct_ud/wire/address_blob.h"
#include "uct_ud/wire/query.h"

namespace uct_ud {
namespace {

// "[::]" takes IPv4 too. Each query says which of our addresses it came to.
FileDescriptor open_bound(udp::SocketAddress& address, int family) noexcept {
    FileDescriptor opened{socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    const auto set = [&opened](int level, int name, int value) {
        return setsockopt(opened.get(), level, name, &value, sizeof value) == 0;
    };
    socklen_t size = address.size();
    const bool ready = opened &&
                       (family == AF_INET ? set(IPPROTO_IP, IP_PKTINFO, 1)
                                          : set(IPPROTO_IPV6, IPV6_V6ONLY, 0) &&
                                                set(IPPROTO_IPV6, IPV6_RECVPKTINFO, 1)) &&
                       bind(opened.get(), address.get(), size) == 0 &&
                       getsockname(opened.get(), address.get(), &size) == 0;
    return ready ? std::move(opened) : FileDescriptor{};
}

// The answer leaves from the address that was asked, but by whichever interface leads back.
void free_interface(cmsghdr& option) noexcept {
    const std::size_t offset = option.cmsg_level == IPPROTO_IP
                                   ? offsetof(in_pktinfo, ipi_ifindex)
                                   : offsetof(in6_pktinfo, ipi6_ifindex);
    std::memset(CMSG_DATA(&option) + offset, 0, sizeof(int));
}

class Referrer : public Listener {
  public:
    explicit Referrer(std::span<const Address> ifaces) : ifaces_{ifaces.begin(), ifaces.end()} {}
    Referrer(const Referrer&) = delete;
    Referrer& operator=(const Referrer&) = delete;
    ~Referrer() {
        if (!thread_.joinable()) return;
        eventfd_write(stop_.get(), 1);
        thread_.join();
    }

    /// May throw.
    Error start(const HostPort& where);
    [[nodiscard]] std::uint16_t bound_port() const noexcept { return port_; }
    [[nodiscard]] bool is_in_forked_child() const noexcept { return getpid() != process_; }
    void close_descriptors() noexcept {
        sockets_.clear();
        stop_ = {};
    }

  private:
    struct Choice {
        std::uint64_t token = 0;
        std::size_t iface = 0;
    };

    Error bind_all(const HostPort& where);
    const Address& choose(std::uint64_t token) noexcept;
    void answer_one(int socket) noexcept;
    void run() noexcept;

    std::vector<Address> ifaces_;
    std::size_t next_ = 0;
    std::array<Choice, 1024> recent_{};
    pid_t process_ = getpid();
    std::uint64_t id_ = 0;
    std::uint16_t port_ = 0;
    bool has_one_address_ = false;
    std::vector<FileDescriptor> sockets_;
    std::vector<pollfd> watched_;  ///< `stop_`, and then the sockets.
    FileDescriptor stop_;
    std::thread thread_;
};

// Addresses of the name that this host does not have are left out.
Error Referrer::bind_all(const HostPort& where) {
    const auto hosts = where.resolve();
    if (!hosts) return hosts.error();
    port_ = where.port();
    int failure = 0;
    bool fatal = false;
    for (const auto& [ip, scope] : *hosts) {
        const int family = is_ipv4(ip) ? AF_INET : AF_INET6;
        udp::SocketAddress address{family, ip, scope};
        address.set_port(port_);
        if (FileDescriptor opened = open_bound(address, family)) {
            sockets_.push_back(std::move(opened));
            port_ = address.port();
            has_one_address_ = is_unicast(ip);
            continue;
        }
        failure = errno;
        fatal = failure != EADDRNOTAVAIL && failure != EAFNOSUPPORT;
        if (fatal) break;
    }
    if (!fatal && !sockets_.empty()) return {};
    errno = failure;
    const bool exhausted = failure == EMFILE || failure == ENFILE;
    return Error{exhausted ? Status::kLimitReached : Status::kInvalidArgument,
                 "cannot listen on %s (%m): %s", where.text(),
                 exhausted ? "close some files, or raise `ulimit -n`"
                           : "name an address of this host, or 0.0.0.0, and a free UDP port that "
                             "this user may bind"};
}

Error Referrer::start(const HostPort& where) {
    if (const Error error = bind_all(where)) return error;
    stop_ = FileDescriptor{eventfd(0, EFD_CLOEXEC)};
    if (!stop_) throw std::system_error{errno, std::system_category()};
    const auto id = draw_secret();
    if (!id) return id.error();
    id_ = *id;
    watched_.push_back({stop_.get(), POLLIN, 0});
    for (const FileDescriptor& socket : sockets_) watched_.push_back({socket.get(), POLLIN, 0});
    const SignalsBlocked blocked;
    thread_ = std::thread{[this] { run(); }};
    pthread_setname_np(thread_.native_handle(), "uctud-listener");
    return {};
}

// A repeated query gets the same interface, or clients that all ask twice would leave some out.
const Address& Referrer::choose(std::uint64_t token) noexcept {
    Choice& choice = recent_[token % recent_.size()];
    if (choice.token != token) choice = {token, next_++ % ifaces_.size()};
    return ifaces_[choice.iface];
}

void Referrer::answer_one(int socket) noexcept {
    wire::ListenerPacket packet;
    sockaddr_in6 client{};
    alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(in6_pktinfo))> asked{};
    iovec bytes{packet.data(), packet.size()};
    msghdr message{&client, sizeof client, &bytes, 1, asked.data(), asked.size()};
    if (recvmsg(socket, &message, MSG_TRUNC) != std::ssize(packet)) return;
    const auto token = wire::read_token(packet, wire::Type::kQuery);
    if (!token) return;
    packet = wire::write_referral(*token, choose(*token), id_, has_one_address_);
    if (cmsghdr* option = CMSG_FIRSTHDR(&message)) free_interface(*option);
    sendmsg(socket, &message, 0);  // if it fails, the client asks again
}

void Referrer::run() noexcept {
    while (poll(watched_.data(), watched_.size(), -1) < 0 || watched_.front().revents == 0) {
        for (const pollfd& socket : std::span{watched_}.subspan(1)) {
            if (socket.revents != 0) answer_one(socket.fd);
        }
    }
}

bool is_of_iface(const Address& address) noexcept {
    const auto fields = wire::read_address(address.bytes());
    return fields && fields->connection == 0;
}

}  // namespace

Result<Listener::Ptr> Listener::open(std::string_view host_port,
                                     std::span<const Address> ifaces) noexcept {
    if (ifaces.empty() || !std::ranges::all_of(ifaces, is_of_iface)) {
        return Error{Status::kInvalidArgument,
                     "a listener needs one or more interfaces: pass the address() of each"};
    }
    try {
        const auto where = HostPort::parse(host_port);
        if (!where) return where.error();
        auto listener = std::make_unique<Referrer>(ifaces);
        if (const Error error = listener->start(*where)) return error;
        return Ptr{listener.release()};
    } catch (const std::bad_alloc&) {
        return Error{Status::kNoMemory, "out of memory for a listener: free some"};
    } catch (const std::system_error& failure) {
        return Error{Status::kLimitReached,
                     "cannot start a listener (%s): raise `ulimit -u` and `ulimit -n`",
                     failure.what()};
    }
}

void Listener::close() noexcept {
    auto* self = static_cast<Referrer*>(this);
    if (!self->is_in_forked_child()) return delete self;
    self->close_descriptors();
    leak_on_purpose(self);  // the thread is the parent's
}

std::uint16_t Listener::port() const noexcept {
    return static_cast<const Referrer*>(this)->bound_port();
}

}  // namespace uct_ud
