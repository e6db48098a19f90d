#include "fabric/matching/peer_table.h"

namespace uct_ud::fabric {

PeerRef PeerTable::named(const Address& address) {
    const auto known = by_id_.find(address.iface_id());
    if (known != by_id_.end()) return &*known;
    PeerRef peer{new Peer{address}};
    by_id_.insert(*peer);
    return peer;
}

int PeerTable::look_up(fi_addr_t index) {
    if (const int error = addresses_->resolve(index)) return error;
    if (index >= by_index_.size()) by_index_.resize(index + 1);
    by_index_[index] = named(*addresses_->find(index));
    Peer* peer = by_index_[index].get();
    peer->address = *addresses_->find(index);  // It may be newer than the one that we knew.
    peer->index = std::min(peer->index, index);
    return 0;
}

[[gnu::noinline]] fi_addr_t PeerTable::index_of(const Peer& peer) const noexcept {
    return peer.index != FI_ADDR_NOTAVAIL ? peer.index : addresses_->index_of(peer.address);
}

void PeerTable::forget(fi_addr_t index) noexcept {
    if (index >= by_index_.size() || !by_index_[index]) return;
    const PeerRef peer = std::move(by_index_[index]);
    peer->failure = Status::kOk;
    peer->index = FI_ADDR_NOTAVAIL;
}

}  // namespace uct_ud::fabric
