// The pieces of memory that one operation reads or writes.
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <span>

#include "common/copy.h"
#include "fabric/base/attributes.h"

namespace uct_ud::fabric {

using Bytes = std::span<const std::byte>;
using Pieces = std::span<const iovec>;

[[nodiscard]] inline std::span<std::byte> bytes_of(const iovec& piece) noexcept {
    return {static_cast<std::byte*>(piece.iov_base), piece.iov_len};
}

/// A sum that overflows comes out as SIZE_MAX.
[[nodiscard]] inline std::size_t total_size(Pieces pieces) noexcept {
    std::size_t size = 0;
    for (const iovec& piece : pieces) {
        if (__builtin_add_overflow(size, piece.iov_len, &size)) return SIZE_MAX;
    }
    return size;
}

inline void gather(Pieces pieces, std::byte* to) noexcept {
    for (const iovec& piece : pieces) {
        copy_bytes(to, bytes_of(piece));
        to += piece.iov_len;
    }
}

/// Up to kMaxPieces pieces, which are used up from the front.
class Buffers {
  public:
    Buffers() noexcept { assign(std::span<std::byte>{}); }
    explicit Buffers(Pieces pieces) noexcept { assign(pieces); }

    void assign(std::span<std::byte> bytes) noexcept {
        pieces_[0] = {bytes.data(), bytes.size()};
        first_ = 0;
        end_ = 1;
        size_ = bytes.size();
    }
    void assign(Pieces pieces) noexcept {
        pieces_[0] = pieces.empty() ? iovec{} : pieces.front();
        first_ = 0;
        end_ = 1;
        size_ = pieces_[0].iov_len;
        if (pieces.size() <= 1) [[likely]]
            return;
        std::ranges::copy(pieces, pieces_.begin());
        end_ = static_cast<std::uint32_t>(pieces.size());
        size_ = total_size(pieces);
    }

    /// The bytes that are left.
    [[nodiscard]] std::size_t size() const noexcept { return size_; }
    [[nodiscard]] Pieces pieces() const noexcept { return {&pieces_[first_], end_ - first_}; }

    /// Copies in as many of `bytes` as fit.
    void fill(Bytes bytes) noexcept {
        use(bytes.size(), [&](void* at, std::size_t offset, std::size_t size) {
            copy_bytes(static_cast<std::byte*>(at), bytes.subspan(offset, size));
        });
    }
    void skip(std::size_t size) noexcept {
        use(size, [](auto...) {});
    }

  private:
    template <class Visit>
    void use(std::size_t wanted, Visit visit) noexcept {
        const std::size_t total = std::min(wanted, size_);
        size_ -= total;
        for (std::size_t done = 0;; ++first_) {
            iovec& piece = pieces_[first_];
            void* const at = piece.iov_base;
            const std::size_t size = std::min(total - done, piece.iov_len);
            piece = {static_cast<std::byte*>(at) + size, piece.iov_len - size};
            visit(at, done, size);
            done += size;
            if (done == total) return;
        }
    }

    std::array<iovec, kMaxPieces> pieces_;
    std::uint32_t first_;
    std::uint32_t end_;
    std::size_t size_;
};

}  // namespace uct_ud::fabric
