// Who sends to whom.
#pragma once

#include <deque>
#include <span>

#include "flow.h"
#include "node.h"
#include "plan.h"

namespace ud_perf {

/// The flows that start or end on this side. An endpoint's user data is its inbound flow.
class Mesh {
  public:
    /// Make it before the addresses are given out, as peers may then introduce themselves.
    Mesh(Node& node, const Plan& plan, Role role);
    Mesh(const Mesh&) = delete;
    Mesh& operator=(const Mesh&) = delete;
    ~Mesh() = default;

    /// Returns when every flow is established. The connect test gets flows without endpoints.
    void connect(std::span<const uct_ud::Address> other_side);

    std::deque<Flow> outbound;
    std::deque<Flow> inbound;

  private:
    static void on_introduction(void* arg, uct_ud::Message& message);
    void start_flow(uct_ud::Endpoint& endpoint, std::size_t id);
    void await_inbound(std::size_t count);
    void connect_requests(const uct_ud::Address& server);
    void connect_replies();

    Node& node_;
    const Plan& plan_;
    Role role_;
};

}  // namespace ud_perf
