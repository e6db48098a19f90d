// Several cards as one datapath.
#pragma once

#include "uct_ud/datapath/bond/keys.h"

namespace uct_ud {

template <class Device>
struct BondMember {
    std::unique_ptr<Device> device;  ///< A datapath is null if it did not open.
    std::uint8_t tier = 0;
};

struct BondOptions {
    std::uint32_t rails = 2;
    std::shared_ptr<KeyTable> keys = std::make_shared<KeyTable>();
    /// If not, only one card reads user memory in place, and the others send copies.
    bool pins_twice = may_pin_twice();
    Error left_out{};  ///< Why a card did not open. It is logged once there may be a handler.
};

/// At most kMaxCards, of one kind of network. The first gives the MTU, and the others are in the
/// order of their tiers. `clock` is the system's if null; it and `log` outlive the bond. May throw
/// std::bad_alloc.
Result<std::unique_ptr<Datapath>> open_bond(std::vector<BondMember<Datapath>> members,
                                            const BondOptions& options, Clock* clock,
                                            const Log& log);

/// Its datapaths are bonds of all the members that open. May throw std::bad_alloc.
std::unique_ptr<DeviceDomain> make_bond_domain(std::vector<BondMember<DeviceDomain>> members,
                                               std::uint32_t rails);

}  // namespace uct_ud
