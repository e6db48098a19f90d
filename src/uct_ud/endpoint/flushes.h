// Waiting for what has been sent, on one endpoint or on all.
#pragma once

#include "uct_ud/endpoint/endpoints.h"

namespace uct_ud {

class Flushes {
  public:
    Flushes(Endpoints& endpoints, Operations& operations) noexcept
        : endpoints_{endpoints}, operations_{operations} {}

    Status flush(Connection& connection, Completion* completion) noexcept;
    Status flush_all(Completion* completion) noexcept;

    /// Whether a flush of the interface has not finished.
    [[nodiscard]] bool is_waiting() const noexcept { return !waiting_.empty(); }
    /// Finishes those if nothing is outstanding.
    void update() noexcept {
        if (is_waiting() && all_flushed()) finish(Status::kOk);
    }
    void finish(Status status) noexcept {
        while (is_waiting()) operations_.finish_now(take_front(waiting_), status);
    }

  private:
    [[nodiscard]] bool all_flushed() noexcept;

    Endpoints& endpoints_;
    Operations& operations_;
    Fifo<Operation> waiting_;
};

}  // namespace uct_ud
