// An interface of a test, and a record of everything that its callbacks were told.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "sim/network.h"
#include "uct_ud/uct_ud.h"

namespace uct_ud::test {

class Rig;

/// Messages of a Stream, which are checked.
inline constexpr HandlerId kStreamId = 1;
/// Anything else: messages go to Node::texts, and large ones to Node::offers.
inline constexpr HandlerId kTextId = 2;

class Node {
  public:
    struct Failure {
        Endpoint* endpoint;  ///< May be gone.
        Status status;
        std::string message;
    };
    struct Offered {
        std::string header;
        Offer* offer;
    };

    /// See Rig::add().
    Node(Rig& rig, std::size_t index, sim::Host* host) : rig_{rig}, index_{index}, host_{host} {}
    Node(const Node&) = delete;
    Node& operator=(const Node&) = delete;

    [[nodiscard]] std::size_t index() const { return index_; }
    Iface& iface() { return host_ != nullptr ? host_->iface() : *iface_; }
    Iface* operator->() { return &iface(); }
    /// Stays readable after the interface has gone.
    [[nodiscard]] const Address& address() const { return address_; }
    [[nodiscard]] bool is_open() const { return iface_ != nullptr; }
    /// Other nodes run while it lingers. May be called from a callback.
    Status close();
    /// Stops and resumes the calls of progress().
    void pause();
    void resume();
    /// Sets the handler of streams anew. Parts are checked and joined, and each goes to
    /// `on_message`.
    void take_parts(bool in_parts = true);

    /// These need the simulated network.
    sim::Host& host() { return *host_; }
    sim::Device& device() { return host_->device(); }
    void kill();
    void restart();

    std::vector<std::string> texts;
    std::vector<Offered> offers;
    std::vector<Endpoint*> accepted;
    std::vector<Failure> failures;

    /// Each runs after the record above is made.
    std::function<void(Message&)> on_message;
    std::function<void(Message&, Offer&)> on_offer;
    std::function<void(Endpoint&)> on_accept;
    std::function<void(Endpoint&)> on_error;

  private:
    friend class Rig;

    void attach(Iface& iface);
    /// What the application does between calls of progress().
    void send_backlogs();
    void handle_message(Message& message);
    void join(Message& part);

    Rig& rig_;
    std::size_t index_;
    sim::Host* host_;
    Iface* iface_ = nullptr;
    Address address_;
    bool paused_ = false;
    bool in_call_ = false;
    std::vector<class Stream*> streams_;
    std::map<const Endpoint*, std::vector<std::byte>> unfinished_;
};

}  // namespace uct_ud::test
