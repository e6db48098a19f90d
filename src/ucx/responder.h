// Serves the gets and puts that come on one connection.
#pragma once

#include <list>

#include "ucx/context.h"

namespace uct_ud::ucx {

/// They start in the order of their arrival, each as one transfer of the library, and after the
/// messages that were deferred before it.
class Responder {
  public:
    class Owner {
      public:
        /// Ends the connection for a reason that arose here.
        virtual void abort(const Error& cause) noexcept = 0;

      protected:
        ~Owner() = default;
    };

    Responder(uct_ud::Endpoint& endpoint, Context& context, Owner& owner) noexcept
        : endpoint_{endpoint}, context_{context}, owner_{owner} {}

    /// `put` is null for a get. False if there is no memory.
    [[nodiscard]] bool push(const Access& access, Offer* put) noexcept;
    [[nodiscard]] bool has_waiting() const noexcept { return !waiting_.empty(); }
    [[nodiscard]] bool has_started() const noexcept { return !started_.empty(); }
    /// Starts those that can, and returns whether there were any. May abort the connection.
    bool serve() noexcept;
    /// Ends them all. Call it last, and before the endpoint is closed.
    void abandon() noexcept;

  private:
    class Transfer;
    struct Request {
        Access access;
        Offer* put;
        std::uint64_t after;  ///< A count of deferred messages.
    };

    Status start(Request& request) noexcept;

    uct_ud::Endpoint& endpoint_;
    Context& context_;
    Owner& owner_;
    std::list<Request> waiting_;
    List<ListLink<>> started_;
};

}  // namespace uct_ud::ucx
