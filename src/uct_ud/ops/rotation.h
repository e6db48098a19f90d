// Which of the large messages of one flow sends the next segment.
#pragma once

#include <boost/intrusive/set.hpp>

#include "common/intrusive.h"

namespace uct_ud {

/// Alternates between the one with the least left and the oldest. So a short message waits for no
/// long one, the long ones keep half the flow, and those of one size stay in order.
class Rotation {
    using RankLink = boost::intrusive::set_base_hook<boost::intrusive::tag<Rotation>>;

  public:
    class Entry : public RankLink, public ListLink<Rotation> {
      public:
        [[nodiscard]] bool is_in_rotation() const noexcept { return RankLink::is_linked(); }
        bool operator<(const Entry& other) const noexcept { return rank_ < other.rank_; }

      private:
        friend class Rotation;
        std::size_t rank_ = 0;  ///< The bytes that were left when it last gave way.
    };

    [[nodiscard]] bool empty() const noexcept { return by_age_.empty(); }

    void add(Entry& entry, std::size_t bytes) noexcept {
        by_age_.push_back(entry);
        rank(entry, bytes);
    }
    void remove(Entry& entry) noexcept {
        unlink<Rotation>(entry);
        by_rank_.erase(by_rank_.iterator_to(entry));
        if (current_ == &entry) current_ = nullptr;
    }

    /// The one that sends the next segment. Requires !empty().
    [[nodiscard]] Entry& current() noexcept {
        if (current_ == nullptr) {
            oldest_is_current_ = !oldest_is_current_;
            current_ = oldest_is_current_ ? &by_age_.front() : &*by_rank_.begin();
            segments_left_ = kSegmentsInARow;
        }
        return *current_;
    }
    /// How many more segments current() may send before it gives way.
    [[nodiscard]] unsigned segments_left() const noexcept { return segments_left_; }
    /// current() has sent `count` of those, and has `bytes` left.
    void on_segments(unsigned count, std::size_t bytes) noexcept {
        segments_left_ -= count;
        if (segments_left_ > 0) return;
        by_rank_.erase(by_rank_.iterator_to(*current_));
        rank(*current_, bytes);
        current_ = nullptr;
    }

  private:
    static constexpr unsigned kSegmentsInARow = 32;

    void rank(Entry& entry, std::size_t bytes) noexcept {
        entry.rank_ = bytes;
        by_rank_.insert(entry);
    }

    List<Entry, Rotation> by_age_;
    boost::intrusive::multiset<Entry, boost::intrusive::base_hook<RankLink>> by_rank_;
    Entry* current_ = nullptr;
    unsigned segments_left_ = 0;
    bool oldest_is_current_ = false;
};

}  // namespace uct_ud
