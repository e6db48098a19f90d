// Another endpoint, whether or not it is in the address vector.
#pragma once

#include <algorithm>
#include <boost/intrusive/set.hpp>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <memory>

#include "uct_ud/address.h"

namespace uct_ud::fabric {

class Sender;

/// There is one for each address, so comparing pointers compares sources. It leaves its set when
/// no index, connection, receive or message refers to it.
struct Peer
    : boost::intrusive_ref_counter<Peer, boost::thread_unsafe_counter>,
      boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
    explicit Peer(const Address& name) noexcept : address{name} {}

    /// Nothing more will come from it.
    [[nodiscard]] bool gone() const noexcept { return connections == 0 && failure != Status::kOk; }

    Address address;
    /// All sends use one connection, to stay in order. Messages may arrive on any.
    Sender* sender = nullptr;
    unsigned connections = 0;
    std::size_t unexpected_bytes = 0;
    /// Why `sender` ended. Sending on would hide the gap, so this lasts until the peer connects
    /// again or is removed from the address vector.
    Status failure = Status::kOk;
    std::string failure_text;
    /// A receive has failed because of this peer since it last connected.
    bool failed_a_receive = false;
    /// Why sends were lost that no error entry could report. It fails the next send, even if the
    /// peer has connected again.
    Status unreported_loss = Status::kOk;
};

using PeerRef = boost::intrusive_ptr<Peer>;

struct AddressOfPeer {
    using type = Address;
    const Address& operator()(const Peer& peer) const noexcept { return peer.address; }
};

struct AddressOrder {
    bool operator()(const Address& left, const Address& right) const noexcept {
        return std::ranges::lexicographical_compare(left.bytes(), right.bytes());
    }
};

using PeerSet = boost::intrusive::set<Peer, boost::intrusive::key_of_value<AddressOfPeer>,
                                      boost::intrusive::compare<AddressOrder>,
                                      boost::intrusive::constant_time_size<false>>;

}  // namespace uct_ud::fabric
