// What is left of the memory of a large message.
#pragma once

#include <algorithm>
#include <cassert>
#include <memory>
#include <span>

namespace uct_ud {

/// A `Piece` has a span, `bytes`. A list of one piece allocates nothing.
template <class Piece>
class PieceList {
  public:
    /// For an empty list. False if there is no memory.
    [[nodiscard]] bool reserve(std::size_t count) noexcept {
        if (count > 1) later_.reset(new (std::nothrow) Piece[count - 1]);
        return count <= 1 || later_;
    }
    /// Requires reserve(), and that nothing has been taken.
    void add(const Piece& piece) noexcept {
        (size_ == 0 ? first_ : later_[count_++]) = piece;
        size_ += piece.bytes.size();
    }

    [[nodiscard]] std::size_t size() const noexcept { return size_; }
    void limit(std::size_t most) noexcept { size_ = std::min(size_, most); }

    /// The first piece that is not empty. Requires size() > 0.
    [[nodiscard]] const Piece& front() noexcept {
        assert(size_ > 0);
        while (first_.bytes.empty()) first_ = later_[next_++];
        return first_;
    }
    /// Removes and returns up to `most` bytes of front(). Requires 0 < most <= size().
    [[nodiscard]] auto take(std::size_t most) noexcept {
        assert(most <= size_);
        const auto bytes = front().bytes;
        const std::size_t count = std::min(most, bytes.size());
        first_.bytes = bytes.subspan(count);
        size_ -= count;
        return bytes.first(count);
    }

  private:
    Piece first_{};
    std::size_t size_ = 0;
    std::unique_ptr<Piece[]> later_;
    std::size_t count_ = 0;  ///< Of `later_`.
    std::size_t next_ = 0;
};

}  // namespace uct_ud
