// Waiting for what has been sent, on one endpoint or on all, and for the end of a drain.
#pragma once

#include "uct_ud/endpoint/endpoints.h"

namespace uct_ud {

class Flushes {
  public:
    Flushes(Endpoints& endpoints, Operations& operations) noexcept
        : endpoints_{endpoints}, operations_{operations} {}

    Status flush(Connection& connection, Completion* completion) noexcept;
    Status flush_all(Completion* completion) noexcept;
    Status drain(Completion* completion) noexcept;

    /// Whether a flush or a drain of the interface has not finished.
    [[nodiscard]] bool is_waiting() const noexcept { return !waiting_.empty() || !drains_.empty(); }
    /// Finishes those that have nothing outstanding.
    void update() noexcept {
        if (!waiting_.empty() && all_flushed()) finish(waiting_, Status::kOk);
        if (!drains_.empty() && !endpoints_.is_closing() && all_drained()) {
            finish(drains_, Status::kOk);
        }
    }
    /// For the end of the interface.
    void finish(Status status) noexcept {
        finish(waiting_, status);
        finish(drains_, Status::kCanceled);
    }

  private:
    [[nodiscard]] bool all_flushed() noexcept;
    [[nodiscard]] bool all_drained() noexcept;
    void ask_all() noexcept {
        for (Flow& flow : endpoints_.flows()) flow.ask_for_ack();
    }
    Status wait_in(Fifo<Operation>& queue, Completion* completion) noexcept;
    void finish(Fifo<Operation>& queue, Status status) noexcept {
        while (!queue.empty()) operations_.finish_now(take_front(queue), status);
    }

    Endpoints& endpoints_;
    Operations& operations_;
    Fifo<Operation> waiting_;
    Fifo<Operation> drains_;
};

}  // namespace uct_ud
