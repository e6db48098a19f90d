// Numbered messages on one endpoint. The test fails unless each arrives at the intended node
// once, in order and unchanged.
#pragma once

#include <cstdint>

#include "support/node.h"
#include "support/payload.h"

namespace uct_ud::test {

class Stream {
  public:
    static constexpr std::size_t kSmall = 24;
    /// As a size: the largest message that the endpoint takes.
    static constexpr std::size_t kFull = 0;

    /// See Rig::connect() and Rig::stream().
    Stream(const Label& label, Endpoint& endpoint) : label_{label}, endpoint_{&endpoint} {}

    Endpoint& endpoint() { return *endpoint_; }
    Endpoint* operator->() { return endpoint_; }
    /// The receiver's endpoint, once a message has arrived.
    [[nodiscard]] Endpoint* peer() const { return peer_; }

    /// One am_short(), or am_eager() for more than that takes.
    Status try_send(std::size_t size = kSmall);
    /// One am_zcopy() of `memory`, which this fills.
    Status try_send_from(std::span<std::byte> memory, MemoryRegion* region, Completion* completion);
    /// Sends what it can now, and the rest whenever its node runs, until an error.
    void send(std::uint32_t count, std::size_t size = kSmall);
    /// Sends until one is refused, and returns how many were not.
    std::uint32_t fill_window(std::size_t size = kSmall);

    [[nodiscard]] std::uint32_t sent() const { return label_.counter; }
    [[nodiscard]] std::uint32_t received() const { return received_; }
    [[nodiscard]] std::uint32_t backlog() const { return backlog_; }
    [[nodiscard]] bool is_delivered() const { return backlog_ == 0 && received_ == sent(); }

  private:
    friend class Node;
    friend class Rig;

    Status try_send_eager(std::size_t size);
    void send_backlog();
    void receive(const Label& label, Endpoint& endpoint);

    Label label_;
    Endpoint* endpoint_;
    Endpoint* peer_ = nullptr;
    std::uint32_t received_ = 0;
    std::uint32_t backlog_ = 0;
    std::size_t backlog_size_ = 0;
    std::vector<std::byte> eager_;
};

}  // namespace uct_ud::test
