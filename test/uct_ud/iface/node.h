// An interface on loopback that sends numbered messages and checks those that it gets.
#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <vector>

#include "common/poison.h"
#include "uct_ud/uct_ud.h"

namespace uct_ud::test {

using namespace std::chrono_literals;

/// The long tests do this many times less under AddressSanitizer.
#ifdef UCTUD_ASAN
inline constexpr std::uint32_t kSlowdown = 10;
#else
inline constexpr std::uint32_t kSlowdown = 1;
#endif

/// Small, so that opening is quick, has no thread, and does not wait when it closes.
Config loopback_config(const std::string& device = "127.0.0.1");

/// Message `number` of the stream `tag`; every byte depends on both.
std::vector<std::byte> numbered_message(std::uint32_t tag, std::uint32_t number);

class Node {
  public:
    static constexpr HandlerId kHandler = 1;

    explicit Node(const Config& config = loopback_config());
    Node(const Node&) = delete;
    Node& operator=(const Node&) = delete;

    Iface* operator->() const { return iface.get(); }
    Endpoint& connect(const Address& peer) const;

    /// Sends the stream's next message, if it is accepted.
    Status send(Endpoint& endpoint, std::uint32_t tag);
    /// Makes progress, or else sleeps until the interface has work. False if `limit` passed first.
    bool progress_or_sleep(std::chrono::milliseconds limit = 30s,
                           const std::function<void()>& on_armed = {}) const;

    /// The kernel drops this share of the datagrams that arrive.
    void lose_incoming(double share) const;
    /// Closes the socket under the interface and then the interface, so no peer is told.
    void vanish();
    /// A value for Config::device that names this address and port.
    [[nodiscard]] std::string device() const;
    /// Those that are not 0, for a failure's message.
    [[nodiscard]] std::string counters() const;

    /// By tag: how many have gone, and how many have come intact and in order.
    std::map<std::uint32_t, std::uint32_t> sent;
    std::map<std::uint32_t, std::uint32_t> received;
    std::vector<Error> errors;
    std::function<void(Message&)> on_message;

  private:
    void check(Message& message);

    int socket_ = -1;

  public:
    /// Last, because closing runs callbacks.
    Iface::Ptr iface;
};

/// Makes progress on `nodes` until `done`. False if that takes far too long.
[[nodiscard]] bool run_until(std::initializer_list<const Node*> nodes,
                             const std::function<bool()>& done);

/// Sends `count` messages and waits until the peer has acknowledged them.
[[nodiscard]] bool stream(Node& from, Endpoint& endpoint, std::uint32_t tag, std::uint32_t count,
                          std::initializer_list<const Node*> nodes);

}  // namespace uct_ud::test
