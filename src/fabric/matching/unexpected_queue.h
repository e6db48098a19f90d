// The messages that wait for a receive.
#pragma once

#include <boost/container/static_vector.hpp>

#include "fabric/base/envelope.h"
#include "fabric/matching/pattern.h"

namespace uct_ud::fabric {

struct Receive;
struct Unexpected;

/// Has yet to bring some or all of an unexpected message.
class Supplier {
  public:
    /// The rest is to go to `receive`, which the supplier must end, or nowhere if that is null.
    virtual void redirect(Receive* receive) noexcept = 0;

  protected:
    ~Supplier() = default;
};

/// The place of a message in the index of one shape.
struct IndexEntry : ListLink<Pattern> {
    Unexpected* message = nullptr;
    Shape shape{};
    IndexEntry* sibling = nullptr;
};

struct Unexpected : ListLink<> {
    Envelope envelope;
    PeerRef source;
    Block payload;
    std::size_t received = 0;
    Supplier* supplier = nullptr;  ///< While bytes are missing.
    Status status = Status::kOk;   ///< Why they never came.
    IndexEntry* entries = nullptr;
};

/// Finds the oldest message that fits a pattern. A search indexes, under its own shape, the
/// messages that it passes over, so no later search of that shape looks at them again.
class UnexpectedQueue {
  public:
    explicit UnexpectedQueue(Heap& heap) noexcept : heap_{heap}, index_{heap} {}

    void push(Unexpected& message) noexcept;
    /// May throw std::bad_alloc.
    [[nodiscard]] Unexpected* find(const Pattern& pattern) {
        return messages_.empty() ? nullptr : search(pattern);
    }
    void erase(Unexpected& message) noexcept;
    [[nodiscard]] Unexpected* oldest() noexcept {
        return messages_.empty() ? nullptr : &messages_.front();
    }

  private:
    struct View {
        Shape shape;
        List<Unexpected>::iterator unseen;  ///< The first message that is not in its index.
    };
    /// Bounds the entries of a message. Further shapes start the index afresh.
    static constexpr std::size_t kMostViews = 8;

    Unexpected* search(const Pattern& pattern);
    View& view_of(Shape shape) noexcept;
    void unindex(Unexpected& message) noexcept;

    List<Unexpected> messages_;
    Heap& heap_;
    boost::container::static_vector<View, kMostViews> views_;
    QueuesByPattern<IndexEntry> index_;
};

}  // namespace uct_ud::fabric
