// Serves the gets and puts that come on one connection.
#pragma once

#include <list>

#include "ucx/async_lock.h"
#include "ucx/key_table.h"

namespace uct_ud::ucx {

/// They start in the order of their arrival, each as one transfer of the library.
class Responder {
  public:
    Responder(uct_ud::Endpoint& endpoint, KeyTable& keys, AsyncLock& lock) noexcept
        : endpoint_{endpoint}, keys_{keys}, lock_{lock} {}

    /// `put` is null for a get. False if there is no memory.
    [[nodiscard]] bool push(const Access& access, Offer* put) noexcept;
    [[nodiscard]] bool has_work() const noexcept { return !waiting_.empty(); }
    /// Starts those that wait. Returns kOk, kNoResource or an error.
    Status serve() noexcept;
    /// Ends them all. Call it last, and before the endpoint is closed.
    void abandon() noexcept;

  private:
    class Transfer;
    struct Request {
        Access access;
        Offer* put;
    };

    Status start(Request& request) noexcept;

    uct_ud::Endpoint& endpoint_;
    KeyTable& keys_;
    AsyncLock& lock_;
    std::list<Request> waiting_;
    List<ListHook> started_;
};

}  // namespace uct_ud::ucx
