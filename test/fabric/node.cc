#include "node.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <thread>

namespace fabric_test {
namespace {

class Variables : public testing::Environment {
    void SetUp() override { set_variables(); }
};
[[maybe_unused]] const auto* const kVariables = testing::AddGlobalTestEnvironment(new Variables);

template <class Object>
void close(Object*& object) {
    if (object != nullptr) {
        EXPECT_EQ(fi_close(&object->fid), 0);
    }
    object = nullptr;
}

}  // namespace

void set_variables() {
    const char* verbs = std::getenv("TEST_VERBS_DEVICE");
    setenv("FI_PROVIDER_PATH", PROVIDER_DIRECTORY, 1);
    setenv("FI_PROVIDER", "uctud", 1);
    setenv("UCTUD_DATAPATH", verbs != nullptr ? "verbs" : "udp", 1);
    setenv("UCTUD_DEVICE", verbs != nullptr ? verbs : "127.0.0.1", 1);
    setenv("UCTUD_MTU", "1024", 1);
    setenv("UCTUD_LINGER", "20ms", 1);
}

Bytes pattern(std::size_t size, std::size_t seed) {
    Bytes bytes(size);
    std::byte* const data = bytes.data();
    for (std::size_t i = 0; i < size; ++i) data[i] = static_cast<std::byte>((i + seed) % 251 + 1);
    return bytes;
}

Info make_hints() {
    Info hints{fi_allocinfo()};
    hints->caps = FI_MSG | FI_TAGGED | FI_DIRECTED_RECV | FI_RMA | FI_ATOMIC;
    hints->ep_attr->type = FI_EP_RDM;
    hints->fabric_attr->prov_name = strdup("uctud");
    return hints;
}

Info get_info(const Info& hints) {
    fi_info* info = nullptr;
    const int result = fi_getinfo(kVersion, nullptr, nullptr, 0, hints.get(), &info);
    if (result != -FI_ENODATA) check(result);
    return Info{info};
}

Setting::Setting(const char* name, const char* value) : name_{name} {
    if (const char* before = std::getenv(name)) before_ = before;
    value != nullptr ? setenv(name, value, 1) : unsetenv(name);
}

Setting::~Setting() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

void check(ssize_t result) {
    if (result != 0) throw std::runtime_error{fi_strerror(static_cast<int>(-result))};
}

Node::Node(const Options& options) {
    const Info hints = make_hints();
    if (options.edit_hints) options.edit_hints(*hints);
    info = get_info(hints);
    if (!info) check(-FI_ENODATA);
    if (options.edit_info) options.edit_info(*info);
    fi_av_attr av_attr{};
    fi_cq_attr cq_attr{.format = options.format, .wait_obj = options.wait};
    check(fi_fabric(info->fabric_attr, &fabric, nullptr));
    check(fi_domain(fabric, info.get(), &domain, nullptr));
    check(fi_av_open(domain, &av_attr, &av, nullptr));
    check(fi_cq_open(domain, &cq_attr, &cq, nullptr));
    check(fi_endpoint(domain, info.get(), &ep, options.has_context ? this : nullptr));
    if (!options.enable) return;
    check(fi_ep_bind(ep, &av->fid, 0));
    check(fi_ep_bind(ep, &cq->fid, options.bind_flags));
    for (const std::uint64_t flags : options.counted) {
        fi_cntr_attr attr{.wait_obj = FI_WAIT_UNSPEC};
        check(fi_cntr_open(domain, &attr, &counters.emplace_back(), nullptr));
        check(fi_ep_bind(ep, &counters.back()->fid, flags));
    }
    check(fi_enable(ep));
}

Node::~Node() {
    close(ep);
    for (fid_cntr*& counter : counters) close(counter);
    close(av);
    close(cq);
    close(domain);
    close(fabric);
}

void Node::close_endpoint() { close(ep); }

Name Node::name() const {
    Name name{};
    std::size_t size = name.size();
    check(fi_getname(&ep->fid, name.data(), &size));
    return name;
}

fi_addr_t Node::insert(const Name& peer) {
    fi_addr_t index = FI_ADDR_NOTAVAIL;
    EXPECT_EQ(fi_av_insert(av, peer.data(), 1, &index, 0, nullptr), 1);
    return index;
}

void Node::send(fi_addr_t to, Bytes& bytes, std::uint64_t tag, std::uint64_t flags) {
    const iovec piece{bytes.data(), bytes.size()};
    const fi_msg_tagged message{
        .msg_iov = &piece, .iov_count = 1, .addr = to, .tag = tag, .context = &bytes};
    check(fi_tsendmsg(ep, &message, flags));
}

void Node::receive(Bytes& buffer, std::uint64_t tag, fi_addr_t from, std::uint64_t ignore) {
    check(fi_trecv(ep, buffer.data(), buffer.size(), nullptr, from, tag, ignore, &buffer));
}

ssize_t Node::receive_with(std::uint64_t flags, std::uint64_t tag, void* context, Bytes* buffer,
                           fi_addr_t from) {
    const iovec piece = buffer != nullptr ? iovec{buffer->data(), buffer->size()} : iovec{};
    const fi_msg_tagged message{
        .msg_iov = &piece, .iov_count = 1, .addr = from, .tag = tag, .context = context};
    return fi_trecvmsg(ep, &message, flags);
}

void Node::poll() {
    while (true) {
        fi_cq_tagged_entry entry{};
        fi_addr_t source = FI_ADDR_NOTAVAIL;
        const ssize_t result = fi_cq_readfrom(cq, &entry, 1, &source);
        if (result == -FI_EAGAIN) return;
        Event event{{entry.op_context, entry.flags, entry.len, entry.buf, entry.data, entry.tag}};
        event.source = source;
        if (result == -FI_EAVAIL) {
            ASSERT_EQ(fi_cq_readerr(cq, &event, 0), 1);
            event.text = fi_cq_strerror(cq, event.prov_errno, event.err_data, nullptr, 0);
        } else {
            ASSERT_EQ(result, 1);
        }
        events.push_back(event);
        if (event.err == FI_EOVERRUN) return;
    }
}

Window::Window(Node& node, Bytes initial, std::uint64_t key, std::uint64_t rights)
    : bytes{std::move(initial)} {
    check(fi_mr_reg(node.domain, bytes.data(), bytes.size(), rights, 0, key, 0, &mr, nullptr));
}

void Window::close() { fabric_test::close(mr); }

void Network::run_until(const std::function<bool()>& done) const {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{30};
    while (!done()) {
        if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error{"it hangs"};
        for (Node* node : nodes_) node->poll();
        std::this_thread::yield();
    }
}

Event Network::next(Node& node) const {
    run_until([&] { return !node.events.empty(); });
    Event event = node.events.front();
    node.events.pop_front();
    return event;
}

namespace {

/// Waits for the completion with this context, and leaves the others.
Event take(const Network& network, Node& node, const void* context) {
    const auto find = [&] { return std::ranges::find(node.events, context, &Event::op_context); };
    network.run_until([&] { return find() != node.events.end(); });
    Event event = *find();
    node.events.erase(find());
    return event;
}

}  // namespace

Event Network::await_unexpected(Node& to, std::uint64_t tag) const {
    Event event;
    run_until([&] {
        check(to.receive_with(FI_PEEK | FI_COMPLETION, tag, &event));
        event = take(*this, to, &event);
        return event.err != FI_ENOMSG;
    });
    return event;
}

void Network::exchange(Node& left, Node& right) const {
    constexpr std::uint64_t kTag = ~std::uint64_t{0};
    for (const auto& [from, to] : {std::pair{&left, &right}, std::pair{&right, &left}}) {
        Bytes sent;
        Bytes received;
        check(to->receive_with(FI_COMPLETION, kTag, &received));
        from->send(from->insert(*to), sent, kTag);
        check(-take(*this, *from, &sent).err);
        check(-take(*this, *to, &received).err);
    }
}

}  // namespace fabric_test
