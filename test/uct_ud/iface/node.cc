#include "iface/node.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <cstring>
#include <stdexcept>
#include <thread>

#include "common/file_descriptor.h"
#include "uct_ud/iface/environment.h"

namespace uct_ud::test {
namespace {

template <class T>
T value_of(Result<T> result) {
    if (!result) throw std::runtime_error{result.error().message()};
    return *std::move(result);
}

constexpr Log kSilentLog;

}  // namespace

Config loopback_config(const std::string& device) {
    return {.datapath = DatapathKind::kUdp,
            .device = device,
            .mtu = 1024,
            .linger = 0s,
            .background_progress = false,
            .tx_buffers = 128,
            .rx_spare_buffers = 128};
}

std::vector<std::byte> numbered_message(std::uint32_t tag, std::uint32_t number) {
    std::vector<std::byte> bytes(8 + number * 37 % 200);
    for (std::size_t i = 0; i < bytes.size(); ++i) {
        bytes[i] = static_cast<std::byte>(tag + number + i);
    }
    std::memcpy(bytes.data(), &tag, 4);
    std::memcpy(bytes.data() + 4, &number, 4);
    return bytes;
}

Node::Node(const Config& config) {
    Environment environment{.datapath = value_of(open_datapath(config, kSilentLog))};
    socket_ = environment.datapath->event_fds().front();
    iface = value_of(open_iface(config, std::move(environment)));
    iface->set_handler(
        kHandler, [](void* self, Message& message) { static_cast<Node*>(self)->check(message); },
        this);
    iface->set_error_handler(
        [](void* self, Endpoint&, const Error& error) {
            static_cast<Node*>(self)->errors.push_back(error);
        },
        this);
}

void Node::check(Message& message) {
    std::uint32_t tag = 0;
    ASSERT_GE(message.data().size(), sizeof tag);
    std::memcpy(&tag, message.data().data(), sizeof tag);
    ASSERT_TRUE(std::ranges::equal(message.data(), numbered_message(tag, received[tag])))
        << "this is not message " << received[tag] << " of stream " << tag;
    ++received[tag];
    if (on_message) on_message(message);
}

Endpoint& Node::connect(const Address& peer) const { return *value_of(iface->connect(peer)); }

Status Node::send(Endpoint& endpoint, std::uint32_t tag) {
    const Status status = endpoint.am_short(kHandler, numbered_message(tag, sent[tag]));
    if (status == Status::kOk) ++sent[tag];
    return status;
}

bool Node::progress_or_sleep(std::chrono::milliseconds limit,
                             const std::function<void()>& on_armed) const {
    pollfd event{.fd = value_of(iface->event_fd()), .events = POLLIN};
    if (iface->progress() > 0 || iface->arm() == Status::kBusy) return true;
    if (on_armed) on_armed();
    return poll(&event, 1, static_cast<int>(limit.count())) != 0;
}

void Node::lose_incoming(double share) const {
    std::array<sock_filter, 5> code{{
        {BPF_LD | BPF_W | BPF_ABS, 0, 0, static_cast<std::uint32_t>(SKF_AD_OFF + SKF_AD_RANDOM)},
        {BPF_ALU | BPF_AND | BPF_K, 0, 0, 0xffff},
        {BPF_JMP | BPF_JGE | BPF_K, 1, 0, static_cast<std::uint32_t>(share * 0x10000)},
        {BPF_RET | BPF_K, 0, 0, 0},
        {BPF_RET | BPF_K, 0, 0, ~0U},
    }};
    const sock_fprog filter{.len = code.size(), .filter = code.data()};
    ASSERT_EQ(setsockopt(socket_, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter), 0);
}

void Node::vanish() {
    const FileDescriptor inert{eventfd(0, EFD_CLOEXEC)};
    ASSERT_EQ(dup3(inert.get(), socket_, O_CLOEXEC), socket_);
    iface.reset();
}

std::string Node::device() const { return iface->address().to_string().substr(sizeof "udp"); }

std::string Node::counters() const {
    const IfaceStats stats = iface->stats();
    std::string text;
    for (const auto& field : iface_stat_fields()) {
        if (stats.*field.member == 0) continue;
        text.append(field.name).append("=").append(std::to_string(stats.*field.member)).append(" ");
    }
    return text;
}

bool run_until(std::initializer_list<const Node*> nodes, const std::function<bool()>& done) {
    const auto deadline = std::chrono::steady_clock::now() + 20s;
    while (!done()) {
        if (std::chrono::steady_clock::now() > deadline) return false;
        unsigned work = 0;
        for (const Node* node : nodes) work += node->iface->progress();
        if (work == 0) std::this_thread::sleep_for(20us);
    }
    return true;
}

bool stream(Node& from, Endpoint& endpoint, std::uint32_t tag, std::uint32_t count,
            std::initializer_list<const Node*> nodes) {
    const std::uint32_t end = from.sent[tag] + count;
    const auto ended = [&] {
        while (from.sent[tag] < end && from.send(endpoint, tag) == Status::kOk) continue;
        return is_error(endpoint.status()) ||
               (from.sent[tag] == end && endpoint.flush() == Status::kOk);
    };
    return run_until(nodes, ended) && endpoint.status() == Status::kOk;
}

}  // namespace uct_ud::test
