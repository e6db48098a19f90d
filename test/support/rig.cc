#include "support/rig.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>

#include "uct_ud/iface/environment.h"

namespace uct_ud {
void PrintTo(Status status, std::ostream* out) { *out << to_string(status); }
}  // namespace uct_ud

namespace uct_ud::test {
namespace {

constexpr std::size_t kTraceLines = 60;

template <class T>
T value_of(Result<T> result) {
    if (!result) throw std::runtime_error{result.error().message()};
    return *std::move(result);
}

const char* verbs_device(std::size_t node) {
    const char* device = std::getenv("TEST_VERBS_DEVICE");
    const char* peer = std::getenv("TEST_VERBS_PEER_DEVICE");
    if (device == nullptr) throw std::runtime_error{"set TEST_VERBS_DEVICE"};
    return node % 2 == 1 && peer != nullptr ? peer : device;
}

}  // namespace

Rig::Rig(Medium medium, std::uint64_t seed) : medium_{medium}, net_{seed} {
    net_.keep_trace(kTraceLines);
    if (medium != Medium::kSim) config.background_progress = false;  // so that a pause is silent
}

Rig::~Rig() {
    ending_ = true;
    const std::string trace = net_.trace();
    net_.set_hook({});
    for (Request& each : requests_) each.send = [] { return Status::kOk; };
    for (Node& node : nodes_) {
        node.streams_.clear();
        node.on_message = {};
        node.on_offer = {};
        node.on_accept = node.on_error = {};
        node.paused_ = false;
    }
    for (Node& node : nodes_) {
        if (node.host_ != nullptr) {
            node.host_->check_leaks();
            node.kill();
        } else if (node.is_open()) {
            static_cast<void>(node.close());
        }
    }
    for (const std::string& violation : net_.violations()) ADD_FAILURE() << violation;
    if (testing::Test::HasFailure() && !trace.empty()) std::cout << "The last packets:\n" << trace;
}

Node& Rig::add() {
    const std::size_t index = nodes_.size();
    if (medium_ == Medium::kSim) {
        sim::Host& host = net_.add_host(options);
        Node& node = nodes_.emplace_back(*this, index, &host);
        node.attach(host.iface());
        host.set_loop([&node] { node.send_backlogs(); });
        return node;
    }
    Config placed = config;
    placed.datapath = medium_ == Medium::kUdp ? DatapathKind::kUdp : DatapathKind::kVerbs;
    if (placed.device.empty()) {
        placed.device = medium_ == Medium::kUdp ? "127.0.0.1" : verbs_device(index);
    }
    Iface* iface = value_of(open_iface(placed, {.clock = this})).release();
    Node& node = nodes_.emplace_back(*this, index, nullptr);
    node.attach(*iface);
    return node;
}

Stream& Rig::stream(Node& from, Endpoint& endpoint, Node& to) {
    const Label label{.sender = static_cast<std::uint16_t>(from.index()),
                      .receiver = static_cast<std::uint16_t>(to.index()),
                      .stream = static_cast<std::uint32_t>(streams_.size())};
    return *from.streams_.emplace_back(&streams_.emplace_back(label, endpoint));
}

Stream& Rig::connect(Node& from, Node& to) {
    return stream(from, *value_of(from->connect(to.address())), to);
}

Stream& Rig::establish(Node& from, Node& to) {
    Stream& made = connect(from, to);
    made.send(1);
    if (!deliver(made)) throw std::runtime_error{"no connection: " + made->dump()};
    if (medium_ == Medium::kSim) run_for(5 * kMillisecond);
    return made;
}

std::vector<Stream*> Rig::establish_many(Node& from, Node& to, std::size_t count) {
    std::vector<Stream*> made;
    while (made.size() < count) made.push_back(&establish(from, to));
    return made;
}

Stream& Rig::reverse(Stream& forward) {
    return stream(nodes_[forward.label_.receiver], *forward.peer(), nodes_[forward.label_.sender]);
}

void Rig::receive(Node& node, Endpoint& endpoint, std::span<const std::byte> message) {
    const std::optional<Label> label = read_payload(message);
    if (!label || label->stream >= streams_.size()) {
        ADD_FAILURE() << "a damaged message of " << message.size() << " bytes arrived";
    } else if (label->receiver != node.index()) {
        ADD_FAILURE() << "a message for node " << label->receiver << " reached " << node.index();
    } else {
        streams_[label->stream].receive(*label, endpoint);
    }
}

Done& Rig::done(int count) {
    Done& made = completions_.emplace_back();
    made.count = count;
    made.rig = this;
    made.callback = [](Completion& completion) {
        auto& self = static_cast<Done&>(completion);
        EXPECT_FALSE(self.fired) << "a completion fired twice";
        EXPECT_EQ(self.count, 0);
        self.fired = true;
        self.order = ++self.rig->fired_;
        if (self.then && !self.rig->ending_) self.then();
    };
    return made;
}

Request& Rig::request(std::function<Status()> send) {
    Request& made = requests_.emplace_back();
    made.send = std::move(send);
    made.callback = [](PendingRequest& pending, Status turn) {
        auto& self = static_cast<Request&>(pending);
        EXPECT_FALSE(self.ended) << "a request was called after it had left the queue";
        self.outcome = turn == Status::kOk ? self.send() : turn;
        self.ended = self.outcome != Status::kNoResource && self.outcome != Status::kInProgress;
        return self.outcome;
    };
    return made;
}

Request& Rig::request(Stream& on) {
    return request([&on] { return on.try_send(); });
}

std::span<std::byte> Rig::buffer(std::size_t size) { return buffers_.emplace_back(size); }

Memory Rig::memory(Node& node, std::size_t size) {
    const std::span<std::byte> bytes = buffer(size);
    return {bytes, value_of(node->register_memory(bytes))};
}

Nanos Rig::now() { return medium_ == Medium::kSim ? net_.now() : static_cast<Nanos>(read()); }

unsigned Rig::progress_all() {
    unsigned work = 0;
    for (Node& node : nodes_) {
        if (!node.is_open() || node.paused_ || node.in_call_) continue;
        node.in_call_ = true;
        work += node->progress();
        node.send_backlogs();
        node.in_call_ = false;
    }
    return work;
}

bool Rig::wait(const std::function<bool()>& condition, Nanos limit) {
    if (medium_ == Medium::kSim) return net_.run_until(condition, limit);
    const Nanos end = now() + limit;
    for (unsigned idle_rounds = 0;;) {
        idle_rounds = progress_all() == 0 ? idle_rounds + 1 : 0;
        if (condition()) return true;
        if (now() >= end) return false;
        if (idle_rounds > 200) system_clock_.sleep(50 * kMicrosecond);
    }
}

void Rig::run_for(Nanos duration) {
    static_cast<void>(wait([] { return false; }, duration));
}

Status Rig::wait(const Done& completion, Nanos limit) {
    return wait([&] { return completion.fired; }, limit) ? completion.status : Status::kInProgress;
}

Status Rig::wait_for_failure(const Node& node, Nanos limit) {
    const bool failed = wait([&] { return !node.failures.empty(); }, limit);
    return failed ? node.failures.front().status : Status::kOk;
}

Status Rig::flush(Endpoint& endpoint, Nanos limit) {
    Done& flushed = done();
    const Status status = endpoint.flush(&flushed);
    return status == Status::kInProgress ? wait(flushed, limit) : status;
}

bool Rig::deliver(Stream& stream, Nanos limit) {
    const auto is_over = [&] { return stream.is_delivered() || is_error(stream->status()); };
    return wait(is_over, limit) && stream.is_delivered() &&
           flush(stream.endpoint(), limit) == Status::kOk;
}

bool Rig::buffers_return(Node& node) {
    return wait([&node] {
        const IfaceStats stats = node->stats();
        return stats.tx_buffers_in_use + stats.tx_overflow_bytes == 0 &&
               stats.rx_spare_buffers_in_use == 0;
    });
}

}  // namespace uct_ud::test
