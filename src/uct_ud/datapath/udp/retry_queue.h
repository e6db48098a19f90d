// Copies of the datagrams that found the socket's send buffer full, oldest first.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "common/mapping.h"
#include "uct_ud/datapath/datapath.h"

namespace uct_ud::udp {

class RetryQueue {
  public:
    /// `memory` holds `capacity` datagrams of `mtu` bytes.
    RetryQueue(std::size_t capacity, std::size_t mtu, Mapping memory)
        : mtu_{mtu}, memory_{std::move(memory)}, pieces_(capacity), posts_(capacity) {}

    [[nodiscard]] bool empty() const noexcept { return size_ == 0; }

    /// Requires room.
    void push(const Post& post) noexcept {
        const std::size_t slot = (head_ + size_++) % posts_.size();
        Piece& copy = pieces_[slot];
        copy = {.address = reinterpret_cast<std::uintptr_t>(memory_.data() + slot * mtu_)};
        for (const Piece& piece : std::span{post.pieces, post.piece_count}) {
            std::memcpy(copy.data() + copy.length, piece.data(), piece.length);
            copy.length += piece.length;
        }
        posts_[slot] = {.pieces = &copy, .piece_count = 1, .destination = post.destination};
    }

    /// Some of the oldest, at most kMaxPostBatch.
    [[nodiscard]] std::span<const Post> front() const noexcept {
        return std::span{posts_}.subspan(head_,
                                         std::min({size_, posts_.size() - head_, kMaxPostBatch}));
    }

    void pop(std::size_t count) noexcept {
        head_ = (head_ + count) % posts_.size();
        size_ -= count;
    }

  private:
    std::size_t head_ = 0;
    std::size_t size_ = 0;
    std::size_t mtu_;
    Mapping memory_;
    std::vector<Piece> pieces_;
    std::vector<Post> posts_;
};

}  // namespace uct_ud::udp
