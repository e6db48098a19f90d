// Interfaces that one thread drives together, on the simulated network or on a real datapath.
#pragma once

#include <deque>
#include <functional>
#include <ostream>

#include "support/stream.h"

namespace uct_ud {
void PrintTo(Status status, std::ostream* out);
}  // namespace uct_ud

namespace uct_ud::test {

/// kVerbs uses the devices that TEST_VERBS_DEVICE and TEST_VERBS_PEER_DEVICE name, in turn, unless
/// Config::device is set.
enum class Medium : std::uint8_t { kSim, kUdp, kVerbs };

/// A Completion that fails the test if it fires twice.
struct Done : Completion {
    bool fired = false;
    unsigned order = 0;  ///< Among all that fire on this rig, from 1.
    std::function<void()> then;
    Rig* rig = nullptr;
};

/// A PendingRequest that fails the test if it is called after it has left the queue.
struct Request : PendingRequest {
    std::function<Status()> send;
    bool ended = false;
    Status outcome =
        Status::kInProgress;  ///< The error that it was given, or what `send` returned.
};

/// Registered until its interface closes.
struct Memory {
    std::span<std::byte> bytes;
    MemoryRegion* region = nullptr;

    operator RegisteredBytes() const { return {bytes, region}; }
};

/// Owns all that is lent to the library, so a test may end at any point. Calls that cannot go on
/// throw std::runtime_error, which fails the test.
class Rig : private Clock {
  public:
    static constexpr Nanos kPatience = 20 * kSecond;

    explicit Rig(Medium medium = Medium::kSim, std::uint64_t seed = 1);
    /// Fails the test if the simulated device was misused, and prints the trace of a failed test.
    ~Rig() override;
    Rig(const Rig&) = delete;
    Rig& operator=(const Rig&) = delete;

    [[nodiscard]] Medium medium() const { return medium_; }
    /// For the nodes that are added from now on. A real datapath uses only `config`.
    sim::HostOptions options;
    Config& config = options.config;
    sim::Network& net() { return net_; }

    Node& add();
    /// Returns at once.
    Stream& connect(Node& from, Node& to);
    /// Returns when one message has been delivered and the connection is quiet again.
    Stream& establish(Node& from, Node& to);
    std::vector<Stream*> establish_many(Node& from, Node& to, std::size_t count);
    Stream& stream(Node& from, Endpoint& endpoint, Node& to);
    /// The other way on the same connection. Requires that a message has arrived.
    Stream& reverse(Stream& forward);

    Done& done(int count = 1);
    Request& request(std::function<Status()> send);
    /// A request that sends the next message of `on`.
    Request& request(Stream& on);
    std::span<std::byte> buffer(std::size_t size);
    Memory memory(Node& node, std::size_t size);

    /// Simulated or real, as are the durations below.
    [[nodiscard]] Nanos now();
    void run_for(Nanos duration);
    [[nodiscard]] bool wait(const std::function<bool()>& condition, Nanos limit = kPatience);
    /// The final status, or kInProgress if it does not fire.
    Status wait(const Done& completion, Nanos limit = kPatience);
    /// The status of the node's first failure, or kOk if none comes.
    Status wait_for_failure(const Node& node, Nanos limit = kPatience);
    /// Flushes and waits.
    Status flush(Endpoint& endpoint, Nanos limit = kPatience);
    /// Waits until all that was given to the stream has arrived and is flushed.
    [[nodiscard]] bool deliver(Stream& stream, Nanos limit = kPatience);
    /// Waits until the node has no send or receive buffer in use.
    [[nodiscard]] bool buffers_return(Node& node);

  private:
    friend class Node;

    std::uint64_t read() noexcept override { return system_clock_.read(); }
    void sleep(Nanos duration) noexcept override { run_for(duration); }
    unsigned progress_all();
    void receive(Node& node, Endpoint& endpoint, std::span<const std::byte> message);

    Medium medium_;
    SystemClock system_clock_;
    bool ending_ = false;
    unsigned fired_ = 0;
    std::deque<Done> completions_;
    std::deque<Request> requests_;
    std::deque<std::vector<std::byte>> buffers_;
    std::deque<Stream> streams_;
    std::deque<Node> nodes_;
    sim::Network net_;
};

}  // namespace uct_ud::test
