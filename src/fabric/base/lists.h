// Intrusive lists that an item can leave by itself.
#pragma once

#include <boost/intrusive/list.hpp>

namespace uct_ud::fabric {

/// The base of an item that is in at most one List of this tag. It leaves when it is destroyed.
template <class Tag = void>
using Link =
    boost::intrusive::list_base_hook<boost::intrusive::tag<Tag*>,
                                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <class Item, class Tag = void>
using List = boost::intrusive::list<Item, boost::intrusive::base_hook<Link<Tag>>,
                                    boost::intrusive::constant_time_size<false>>;

/// Requires that the list is not empty.
template <class Items>
auto& pop(Items& items) noexcept {
    auto& item = items.front();
    items.pop_front();
    return item;
}

}  // namespace uct_ud::fabric
