// Another endpoint, whether or not it is in the address vector.
#pragma once

#include <rdma/fabric.h>

#include <boost/intrusive/set.hpp>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <chrono>
#include <string>

#include "common/intrusive.h"
#include "fabric/base/log.h"
#include "fabric/base/object.h"
#include "uct_ud/address.h"

namespace uct_ud::fabric {

class Initiator;

/// A connection, as its peer sees it.
class Route : public ListLink<Route> {
  public:
    /// Tells the peer what it may send, and sends what had stalled.
    virtual void revisit() noexcept = 0;

  protected:
    ~Route() = default;
};

/// There is one for each interface, so comparing pointers compares sources. It leaves its table
/// when no index, connection, receive or message refers to it.
struct Peer
    : boost::intrusive_ref_counter<Peer, boost::thread_unsafe_counter>,
      boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
    explicit Peer(const Address& name) noexcept : address{name} {}

    /// Nothing more will come from it.
    [[nodiscard]] bool gone() const noexcept {
        return connections.empty() && failure != Status::kOk;
    }
    [[nodiscard]] Failure why() const noexcept {
        return Failure::of(failure, failure_text.empty() ? nullptr : failure_text.c_str());
    }

    /// Without memory for the text, the status stands alone.
    void fail(const Error& error) noexcept {
        failure = error.status();
        may_return = false;
        failure_text.clear();
        has_memory_for([&] { failure_text = error.message(); });
    }

    /// All operations use one connection, to stay in order. Messages may arrive on any.
    Initiator* initiator = nullptr;
    List<Route, Route> connections;
    /// Why `initiator` ended. Sending on would hide the gap, so this lasts until the peer connects
    /// again or is removed from the address vector.
    Status failure = Status::kOk;
    /// The failure is mere silence and has left no gap, so the next operation tries again.
    bool may_return = false;
    /// For how long it has left connections unanswered on which nothing was owed.
    std::chrono::nanoseconds silence{0};
    /// Receives that wait for bytes and will make no entry, and those that have ended since.
    List<ListLink<>> ordered;
    /// A receive has failed because of this peer since it last connected.
    bool failed_a_receive = false;
    /// The memory that its unmatched messages take.
    std::size_t unexpected_bytes = 0;
    /// One of its indices in the address vector, once that has been used.
    fi_addr_t index = FI_ADDR_NOTAVAIL;
    Address address;
    std::string failure_text;
};

using PeerRef = boost::intrusive_ptr<Peer>;

}  // namespace uct_ud::fabric
