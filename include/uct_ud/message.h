// What a handler receives.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "uct_ud/completion.h"

namespace uct_ud {

class Endpoint;

/// Selects the receiver's handler.
using HandlerId = std::uint8_t;

/// Holds the bytes of a kept message.
class Descriptor {
  public:
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;

    /// Call once for each Message::keep(). Iface::close() releases what is left.
    UCTUD_EXPORT void release() noexcept;

  protected:
    Descriptor() = default;
    ~Descriptor() = default;
};

struct KeptMessage {
    std::span<const std::byte> data;  ///< Not always where Message::data() was.
    Descriptor* descriptor = nullptr;
};

/// Valid until the handler returns.
class Message {
  public:
    Message(const Message&) = delete;
    Message& operator=(const Message&) = delete;

    /// Aligned to 8 bytes.
    [[nodiscard]] std::span<const std::byte> data() const noexcept { return {data_, size_}; }
    /// For a part handler: where data() belongs in the whole message, and the size of that.
    /// Any other handler sees 0 and data().size().
    [[nodiscard]] std::size_t offset() const noexcept { return before_; }
    [[nodiscard]] std::size_t whole_size() const noexcept { return before_ + size_ + after_; }
    [[nodiscard]] bool is_last_part() const noexcept { return after_ == 0; }
    /// The endpoint that it came on; replies go here.
    [[nodiscard]] Endpoint& endpoint() const noexcept { return *endpoint_; }
    /// Keeps the bytes beyond the handler. Never fails: a peer whose messages fill its share of
    /// Config::rx_spare_buffers is held back until some are released. The Config::rx_headroom
    /// bytes before the kept data are the caller's to write.
    [[nodiscard]] UCTUD_EXPORT KeptMessage keep() noexcept;
    /// Whether keep() is sure to leave the bytes at data(). The headroom is then the handler's
    /// already.
    [[nodiscard]] bool keeps_in_place() const noexcept { return keeps_in_place_; }

  private:
    friend struct Delivery;

    Message() = default;
    ~Message() = default;

    const std::byte* data_ = nullptr;
    std::size_t size_ = 0;
    Endpoint* endpoint_ = nullptr;
    std::uint32_t before_ = 0;
    std::uint32_t after_ = 0;
    bool keeps_in_place_ = false;
};

/// A large message whose payload is still at the sender. Valid, also after the handler and after
/// its endpoint is gone, until accept(), decline() or Iface::close().
class Offer {
  public:
    Offer(const Offer&) = delete;
    Offer& operator=(const Offer&) = delete;

    [[nodiscard]] UCTUD_EXPORT std::size_t size() const noexcept;
    /// Receives the first min(size(), buffer.size()) bytes into `buffer`, which need not be
    /// registered. Returns kInProgress, or the error of the endpoint.
    UCTUD_EXPORT Status accept(std::span<std::byte> buffer, Completion& completion) noexcept;
    /// The same into any number of buffers, one after another. The list itself is copied.
    UCTUD_EXPORT Status accept_iov(std::span<const std::span<std::byte>> buffers,
                                   Completion& completion) noexcept;
    /// The sender's operation ends with kDeclined.
    UCTUD_EXPORT void decline() noexcept;

  protected:
    Offer() = default;
    ~Offer() = default;
};

}  // namespace uct_ud
