// A few bytes that only some connections have, at the cost of one pointer to the others.
#pragma once

#include <algorithm>
#include <memory>
#include <span>

#include "uct_ud/wire/format.h"

namespace uct_ud {

class Note {
  public:
    /// False, with nothing changed, if there is no memory. `bytes` may be its own.
    [[nodiscard]] bool assign(std::span<const std::byte> bytes) noexcept {
        Block block;
        if (!bytes.empty()) {
            block.reset(new (std::nothrow) std::byte[sizeof(Size) + bytes.size()]);
            if (!block) return false;
            wire::store<Size>(block.get(), bytes.size());
            std::ranges::copy(bytes, &block[sizeof(Size)]);
        }
        block_ = std::move(block);
        return true;
    }
    void clear() noexcept { block_.reset(); }

    /// Aligned to 8 bytes.
    [[nodiscard]] std::span<const std::byte> bytes() const noexcept {
        if (!block_) return {};
        return {&block_[sizeof(Size)], wire::load<Size>(block_.get())};
    }

  private:
    using Size = std::uint64_t;
    using Block = std::unique_ptr<std::byte[]>;

    Block block_;  ///< The size, and then the bytes.
};

}  // namespace uct_ud
