// Another endpoint, whether or not it is in the address vector.
#pragma once

#include <rdma/fabric.h>

#include <boost/intrusive/set.hpp>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <string>

#include "fabric/base/log.h"
#include "uct_ud/address.h"

namespace uct_ud::fabric {

class Initiator;

/// There is one for each address, so comparing pointers compares sources. It leaves its table when
/// no index, connection, receive or message refers to it.
struct Peer
    : boost::intrusive_ref_counter<Peer, boost::thread_unsafe_counter>,
      boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
    explicit Peer(const Address& name) noexcept : address{name} {}

    /// Nothing more will come from it.
    [[nodiscard]] bool gone() const noexcept { return connections == 0 && failure != Status::kOk; }
    [[nodiscard]] Failure why() const noexcept {
        return Failure::of(failure, failure_text.empty() ? nullptr : failure_text.c_str());
    }

    /// All operations use one connection, to stay in order. Messages may arrive on any.
    Initiator* initiator = nullptr;
    unsigned connections = 0;
    /// Why `initiator` ended. Sending on would hide the gap, so this lasts until the peer connects
    /// again or is removed from the address vector.
    Status failure = Status::kOk;
    /// Why sends were lost that no error entry could report. It fails the next send, even if the
    /// peer has connected again.
    Status unreported_loss = Status::kOk;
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
