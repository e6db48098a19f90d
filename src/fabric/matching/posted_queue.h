// The receives that wait for a message.
#pragma once

#include <vector>

#include "fabric/base/buffers.h"
#include "fabric/matching/pattern.h"

namespace uct_ud::fabric {

struct ReceiveRequest {
    [[nodiscard]] Pattern pattern(const Peer* source) const noexcept {
        return {tag & ~ignore, ignore, source};
    }
    /// What its completion says unless a message matches.
    [[nodiscard]] fi_cq_tagged_entry entry() const noexcept {
        return {
            .op_context = context, .flags = FI_RECV | (tagged ? FI_TAGGED : FI_MSG), .tag = tag};
    }

    Pieces pieces;
    bool tagged = false;
    std::uint64_t tag = 0;
    std::uint64_t ignore = 0;
    void* context = nullptr;
    /// FI_MULTI_RECV, FI_PEEK, FI_CLAIM, FI_DISCARD, and FI_COMPLETION to report success.
    std::uint64_t flags = 0;
};

struct Receive : ListLink<>, ListLink<Pattern> {
    Receive(const ReceiveRequest& request, Peer* from) noexcept
        : pattern{request.pattern(from)},
          source{from},
          entry{request.entry()},
          flags{request.flags},
          buffer{request.pieces},
          capacity{buffer.size()} {}

    Pattern pattern;
    PeerRef source;  ///< The one that it wants, if any; then the one that it matched.
    fi_cq_tagged_entry entry;
    std::uint64_t flags;
    Buffers buffer;
    std::size_t capacity;
    /// The FI_MULTI_RECV buffer that this is a part of.
    Receive* whole = nullptr;
    /// Such a buffer's unfinished parts, and why it takes no more messages.
    std::uint32_t parts = 0;
    enum class Use : std::uint8_t { kOpen, kFull, kCanceled } use = Use::kOpen;
    /// It has its message, and waits in Peer::ordered to be reported.
    bool is_finished = false;
    /// Its age among the receives in an index.
    std::uint64_t number = 0;
};

/// Finds the oldest receive that a message fits, in time that grows only with the number of
/// shapes. A receive is indexed once a message has passed it over, so a program that receives in
/// the order of arrival hashes nothing.
class PostedQueue {
  public:
    explicit PostedQueue(Heap& heap) noexcept : index_{heap} {}

    void push(Receive& receive) noexcept { fresh_.push_back(receive); }
    /// May throw std::bad_alloc.
    [[nodiscard]] Receive* find(std::uint64_t tag, const Peer& source) {
        if (shapes_.empty() && !fresh_.empty() && fresh_.front().pattern.fits(tag, &source)) {
            return &fresh_.front();
        }
        return search(tag, source);
    }
    void erase(Receive& receive) noexcept {
        receive.ListLink<>::unlink();
        if (receive.ListLink<Pattern>::is_linked()) [[unlikely]]
            unindex(receive);
    }

    /// Oldest first, until `visit` returns false. It may erase the receive that it is given.
    template <class Visit>
    void visit_while(Visit visit) {
        for (List<Receive>* receives : {&indexed_, &fresh_}) {
            for (auto next = receives->begin(); next != receives->end();) {
                if (!visit(*next++)) return;
            }
        }
    }

  private:
    struct ShapeInUse {
        Shape shape;
        std::size_t receives;
    };

    Receive* search(std::uint64_t tag, const Peer& source);
    void index(Receive& receive);
    void unindex(Receive& receive) noexcept;

    List<Receive> fresh_;
    std::vector<ShapeInUse> shapes_;
    List<Receive> indexed_;  ///< All older than those in `fresh_`.
    QueuesByPattern<Receive> index_;
    std::uint64_t next_number_ = 0;
};

}  // namespace uct_ud::fabric
