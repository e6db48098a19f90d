// The data path of one libfabric endpoint: an interface, its peers and its connections.
#pragma once

#include <vector>

#include "fabric/address_vector.h"
#include "fabric/connection.h"
#include "uct_ud/iface.h"

namespace uct_ud::fabric {

/// Connects to a peer at the first send to it, or the first receive or peek that names it.
/// Everything but construction and destruction needs the domain's lock.
class Transport {
  public:
    Transport(Iface::Ptr iface, void* endpoint_context) noexcept;
    /// Waits up to Config::linger for accepted sends. Requires that the reporters have no queues.
    ~Transport();
    Transport(const Transport&) = delete;
    Transport& operator=(const Transport&) = delete;

    [[nodiscard]] Reporter& sends() noexcept { return sends_; }
    [[nodiscard]] Reporter& receives() noexcept { return receives_; }
    [[nodiscard]] Address address() const noexcept { return iface_->address(); }

    /// Until this, messages wait in the library.
    void enable(const AddressVector& addresses) noexcept { addresses_ = &addresses; }
    [[nodiscard]] bool enabled() const noexcept { return addresses_ != nullptr; }
    /// Returns whether anything happened.
    bool progress() noexcept {
        if (wants_retry_) retry_aborts();
        return enabled() && iface_->progress() != 0;
    }

    /// These two return 0 or a negative FI_E* number, and may throw std::bad_alloc.
    int send(fi_addr_t destination, const SendRequest& request);
    int receive(fi_addr_t source, const ReceiveRequest& request);
    void cancel(void* context) noexcept { matcher_.cancel(context); }
    /// The index was removed from the address vector. The connection stays: the peer may use it.
    void forget(fi_addr_t index) noexcept;

  private:
    /// Null if the index is not in use.
    Peer* peer_at(fi_addr_t index);
    PeerRef peer_named(const Address& address);
    /// Leaves `peer` with a sender or a failure.
    void connect(Peer& peer);
    void add_connection(Endpoint& endpoint);
    void retry_aborts() noexcept;

    Iface::Ptr iface_;
    Reporter sends_;
    Reporter receives_;
    const AddressVector* addresses_ = nullptr;
    bool wants_retry_ = false;
    PeerSet peers_;
    std::vector<PeerRef> peer_by_index_;
    Matcher matcher_{receives_};
    boost::intrusive::list<Connection, boost::intrusive::constant_time_size<false>> connections_;
};

}  // namespace uct_ud::fabric
