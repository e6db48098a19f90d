// Which of the large messages of one flow sends the next segment.
#pragma once

#include <boost/intrusive/set.hpp>

#include "common/intrusive.h"

namespace uct_ud {

/// Turns go by rotation to the one with the least left, and to the oldest. So a short message waits
/// for no long one, the long ones keep half the flow, and those of one size stay in order.
class Turns {
    using RankLink = boost::intrusive::set_base_hook<boost::intrusive::tag<Turns>>;

  public:
    class Entry : public RankLink, public ListLink<Turns> {
      public:
        [[nodiscard]] bool takes_turns() const noexcept { return RankLink::is_linked(); }
        bool operator<(const Entry& other) const noexcept { return rank_ < other.rank_; }

      private:
        friend class Turns;
        std::size_t rank_ = 0;  ///< The bytes that were left after its last turn.
    };

    [[nodiscard]] bool empty() const noexcept { return by_age_.empty(); }

    void add(Entry& entry, std::size_t bytes) noexcept {
        by_age_.push_back(entry);
        rank(entry, bytes);
    }
    void remove(Entry& entry) noexcept {
        unlink<Turns>(entry);
        by_rank_.erase(by_rank_.iterator_to(entry));
        if (current_ == &entry) current_ = nullptr;
    }

    /// Whose turn it is. Requires that there is one.
    [[nodiscard]] Entry& current() noexcept {
        if (current_ == nullptr) {
            oldest_has_turn_ = !oldest_has_turn_;
            current_ = oldest_has_turn_ ? &by_age_.front() : &*by_rank_.begin();
            segments_left_ = kSegmentsPerTurn;
        }
        return *current_;
    }
    /// current() has sent a segment, and has `bytes` left.
    void on_segment(std::size_t bytes) noexcept {
        if (--segments_left_ > 0) return;
        by_rank_.erase(by_rank_.iterator_to(*current_));
        rank(*current_, bytes);
        current_ = nullptr;
    }

  private:
    static constexpr unsigned kSegmentsPerTurn = 32;

    void rank(Entry& entry, std::size_t bytes) noexcept {
        entry.rank_ = bytes;
        by_rank_.insert(entry);
    }

    List<Entry, Turns> by_age_;
    boost::intrusive::multiset<Entry, boost::intrusive::base_hook<RankLink>> by_rank_;
    Entry* current_ = nullptr;
    unsigned segments_left_ = 0;
    bool oldest_has_turn_ = false;
};

}  // namespace uct_ud
