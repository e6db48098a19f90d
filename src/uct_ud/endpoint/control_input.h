// Finds whom a control packet concerns, and answers it if nobody.
#pragma once

#include "uct_ud/endpoint/connector.h"

namespace uct_ud {

class ControlInput {
  public:
    ControlInput(Port& port, Endpoints& endpoints, Connector& connector) noexcept
        : port_{port}, endpoints_{endpoints}, connector_{connector} {}

    /// Requires that the clock has been read since the poll.
    void receive(const Received& received) noexcept;

  private:
    void reject(const wire::Control& control, wire::Reason reason, std::uint64_t& counter) noexcept;
    void receive_on(Connection& connection, const wire::Control& control) noexcept;
    void on_close(Flow& flow, const wire::Control& notice) noexcept;
    void on_reset(Connection& connection, const wire::Control& reset) noexcept;

    Port& port_;
    Endpoints& endpoints_;
    Connector& connector_;
};

}  // namespace uct_ud
