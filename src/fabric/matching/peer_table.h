// An endpoint's peers, by interface and by index in the address vector.
#pragma once

#include <algorithm>
#include <vector>

#include "fabric/matching/peer.h"
#include "fabric/resources/address_vector.h"

namespace uct_ud::fabric {

/// What is not noexcept may throw std::bad_alloc.
class PeerTable final : public AddressVector::Listener {
  public:
    void bind(AddressVector& addresses) {
        addresses.attach(*this);
        addresses_ = &addresses;
    }
    void unbind() noexcept {
        if (is_bound()) std::exchange(addresses_, nullptr)->detach(*this);
    }
    [[nodiscard]] bool is_bound() const noexcept { return addresses_ != nullptr; }

    /// Null unless learn() has succeeded for this index.
    [[nodiscard]] Peer* at(fi_addr_t index) const noexcept {
        return index < by_index_.size() ? by_index_[index].get() : nullptr;
    }
    /// 0 or a negative FI_E* number.
    [[nodiscard]] int learn(fi_addr_t index) {
        if (at(index) != nullptr) [[likely]]
            return 0;
        return look_up(index);
    }
    [[nodiscard]] PeerRef named(const Address& address);
    /// FI_ADDR_NOTAVAIL if it is not in the address vector.
    [[nodiscard]] fi_addr_t index_of(const Peer& peer) const noexcept;

  private:
    struct IdOf {
        using type = std::uint64_t;
        type operator()(const Peer& peer) const noexcept { return peer.address.iface_id(); }
    };

    [[gnu::noinline]] int look_up(fi_addr_t index);
    /// The connection stays: the peer may use it.
    void forget(fi_addr_t index) noexcept override;

    AddressVector* addresses_ = nullptr;
    boost::intrusive::set<Peer, boost::intrusive::key_of_value<IdOf>,
                          boost::intrusive::constant_time_size<false>>
        by_id_;
    std::vector<PeerRef> by_index_;
};

}  // namespace uct_ud::fabric
