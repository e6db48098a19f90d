// The few shapes of Boost.Intrusive container that the library uses.
#pragma once

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/slist.hpp>
#include <cassert>

namespace uct_ud {

/// Base of an object that is in at most one Fifo or Stack at a time.
using QueueLink =
    boost::intrusive::slist_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>>;

template <class T>
struct Fifo
    : boost::intrusive::slist<T, boost::intrusive::cache_last<true>, boost::intrusive::linear<true>,
                              boost::intrusive::constant_time_size<false>> {
    /// Boost's also tests for a circular list.
    [[nodiscard]] bool empty() const noexcept { return this->begin() == this->end(); }
};
template <class T>
using Stack = boost::intrusive::slist<T, boost::intrusive::linear<true>,
                                      boost::intrusive::constant_time_size<false>>;

/// Base of an object that can leave its List by itself, and does so when destroyed.
template <class Tag = struct Untagged>
using ListLink =
    boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <class T, class Tag = Untagged>
struct List : boost::intrusive::list<T, boost::intrusive::base_hook<ListLink<Tag>>,
                                     boost::intrusive::constant_time_size<false>> {
    /// Boost's also tests for a null link, which doubles the cost of a progress call's many checks.
    [[nodiscard]] bool empty() const noexcept { return this->begin() == this->end(); }
};

template <class Tag>
[[nodiscard]] bool is_linked(const ListLink<Tag>& item) noexcept {
    return item.is_linked();
}

template <class Tag>
void unlink(ListLink<Tag>& item) noexcept {
    item.unlink();
}

/// Requires that it is not empty.
template <class Container>
auto& take_front(Container& container) noexcept {
    assert(!container.empty());
    auto& item = container.front();
    container.pop_front();
    return item;
}

}  // namespace uct_ud
