// The memory that a large message is received into, in any order.
#pragma once

#include <algorithm>
#include <cassert>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>

namespace uct_ud {

/// A list of one buffer allocates nothing.
class Targets {
  public:
    /// Takes the first `most` bytes of `buffers`. False if there is no memory.
    [[nodiscard]] bool assign(std::span<const std::span<std::byte>> buffers,
                              std::size_t most) noexcept {
        if (buffers.size() > 1) {
            all_.reset(new (std::nothrow) std::span<std::byte>[buffers.size()]);
            if (!all_) return false;
            std::ranges::copy(buffers, all_.get());
        }
        if (!buffers.empty()) current_ = buffers.front();
        for (const std::span<std::byte> buffer : buffers)
            size_ += std::min(buffer.size(), most - size_);
        missing_ = size_;
        return true;
    }

    /// The bytes that are still to come.
    [[nodiscard]] std::size_t missing() const noexcept { return missing_; }

    /// Copies `bytes` to the offset whose low half is given, and which lies near what has come so
    /// far. False, with nothing written, if they do not fit, or are the last and leave a hole.
    [[nodiscard]] bool write(std::uint32_t low_offset, std::span<const std::byte> bytes) noexcept {
        const std::size_t come = size_ - missing_;
        std::size_t offset = come + static_cast<std::size_t>(static_cast<std::int32_t>(
                                        low_offset - static_cast<std::uint32_t>(come)));
        if (bytes.size() > missing_ || offset > size_ - bytes.size()) return false;
        const std::uint64_t covered = covered_ + bytes.size() * (2 * offset + bytes.size());
        if (bytes.size() == missing_ && covered != size_ * size_) return false;
        covered_ = covered;
        missing_ -= bytes.size();
        while (!bytes.empty()) {
            if (offset - start_ >= current_.size()) [[unlikely]]
                seek(offset);
            const std::size_t size = std::min(bytes.size(), start_ + current_.size() - offset);
            std::memcpy(current_.data() + (offset - start_), bytes.data(), size);
            bytes = bytes.subspan(size);
            offset += size;
        }
        return true;
    }

  private:
    void seek(std::size_t offset) noexcept {
        while (offset < start_) start_ -= all_[--index_].size();
        while (offset - start_ >= all_[index_].size()) start_ += all_[index_++].size();
        current_ = all_[index_];
    }

    std::span<std::byte> current_;
    std::size_t start_ = 0;  ///< The offset of `current_`.
    std::size_t size_ = 0;
    std::size_t missing_ = 0;
    /// The sum of end^2 - offset^2 over all writes, which is size^2 if they tile the whole. It
    /// shows a peer's mistake, though not errors that are chosen to cancel out.
    std::uint64_t covered_ = 0;
    std::size_t index_ = 0;
    std::unique_ptr<std::span<std::byte>[]> all_;
};

}  // namespace uct_ud
