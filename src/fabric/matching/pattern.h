// What a receive asks of a message, and a table of queues by that.
#pragma once

#include <cstdint>
#include <memory_resource>
#include <unordered_map>

#include "common/intrusive.h"
#include "fabric/base/heap.h"
#include "fabric/matching/peer.h"

namespace uct_ud::fabric {

/// Which parts of a message a receive looks at. A program uses few of these.
struct Shape {
    bool operator==(const Shape&) const = default;

    std::uint64_t ignore;
    bool directed;
};

struct Pattern {
    /// The only pattern of this shape that the message fits.
    static Pattern of(Shape shape, std::uint64_t tag, const Peer* source) noexcept {
        return {tag & ~shape.ignore, shape.ignore, shape.directed ? source : nullptr};
    }

    [[nodiscard]] Shape shape() const noexcept { return {ignore, source != nullptr}; }
    [[nodiscard]] bool fits(std::uint64_t message_tag, const Peer* sender) const noexcept {
        return (message_tag & ~ignore) == tag && (source == nullptr || source == sender);
    }
    bool operator==(const Pattern&) const = default;

    std::uint64_t tag;  ///< Its ignored bits are 0.
    std::uint64_t ignore;
    const Peer* source;  ///< Null is any.
};

/// First-in, first-out queues of items that derive from ListLink<Pattern>.
template <class Item>
class QueuesByPattern {
  public:
    explicit QueuesByPattern(Heap& heap) noexcept : queues_{&heap} {}

    [[nodiscard]] Item* oldest(const Pattern& pattern) noexcept {
        const auto queue = queues_.find(pattern);
        return queue == queues_.end() ? nullptr : &queue->second.front();
    }
    /// May throw std::bad_alloc.
    void push(const Pattern& pattern, Item& item) { queues_[pattern].push_back(item); }
    void erase(const Pattern& pattern, Item& item) noexcept {
        item.ListLink<Pattern>::unlink();
        if (const auto queue = queues_.find(pattern); queue->second.empty()) queues_.erase(queue);
    }

  private:
    struct Hash {
        std::size_t operator()(const Pattern& pattern) const noexcept {
            // Odd multipliers keep fields that count in step from cancelling each other out.
            const auto source = reinterpret_cast<std::uintptr_t>(pattern.source);
            return pattern.tag + source * 0x9e37'79b9'7f4a'7c15 + pattern.ignore * 0x1'0000'01b3;
        }
    };

    std::pmr::unordered_map<Pattern, List<Item, Pattern>, Hash> queues_;
};

}  // namespace uct_ud::fabric
