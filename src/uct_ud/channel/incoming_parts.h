// The message of several packets that a peer is in the middle of.
#pragma once

#include "uct_ud/port/port.h"
#include "uct_ud/wire/part.h"

namespace uct_ud {

class IncomingParts {
  public:
    explicit IncomingParts(Port& port) noexcept : port_{port} {}
    IncomingParts(const IncomingParts&) = delete;
    IncomingParts& operator=(const IncomingParts&) = delete;
    ~IncomingParts() { clear(); }

    [[nodiscard]] bool is_under_way() const noexcept { return next_.offset != next_.size; }
    /// Counts the packet with this header, which brings `length` bytes. False unless it begins a
    /// message when none is under way, or directly follows the part before it.
    [[nodiscard]] bool follow(const wire::Header& header, wire::Part part,
                              std::size_t length) noexcept {
        const bool fits = is_under_way() ? part.offset == next_.offset && part.size == next_.size &&
                                               header.psn == next_psn_ && header.handler == handler_
                                         : part.offset == 0;
        if (!fits) return false;
        next_ = {part.offset + static_cast<std::uint32_t>(length), part.size};
        next_psn_ = header.psn.next();
        handler_ = header.handler;
        return true;
    }

    /// Makes room to put the message together, after its first follow(). False without memory.
    [[nodiscard]] bool begin_joining() noexcept {
        whole_ = port_.spares().allocate(next_.size);
        return is_joining();
    }
    [[nodiscard]] bool is_joining() const noexcept { return whole_ != nullptr; }
    /// For the bytes of the last follow(). If they end the message, returns it with its reference.
    [[nodiscard]] RxDescriptor* join(std::span<const std::byte> bytes) noexcept {
        auto* const end = const_cast<std::byte*>(whole_->bytes().data()) + next_.offset;
        std::memcpy(end - bytes.size(), bytes.data(), bytes.size());
        return is_under_way() ? nullptr : std::exchange(whole_, nullptr);
    }

    void clear() noexcept {
        next_ = {};
        if (is_joining()) port_.release(*std::exchange(whole_, nullptr), nullptr);
    }

  private:
    wire::Part next_;
    Psn next_psn_;
    HandlerId handler_ = 0;
    RxDescriptor* whole_ = nullptr;
    Port& port_;
};

}  // namespace uct_ud
