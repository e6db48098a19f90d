// What the pattern needs of each library.
#pragma once

#include <concepts>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

namespace workloads {

using Bytes = std::span<const std::byte>;

/// Starts every message.
struct Label {
    std::uint32_t peer;
    std::uint32_t slot;  ///< Which of the outstanding requests this is, or answers.
};

class Inbox {
  public:
    void add(const void* message) { std::memcpy(&labels_.emplace_back(), message, sizeof(Label)); }
    /// In the order of arrival, for the caller to remove.
    std::vector<Label>& labels() { return labels_; }

  private:
    std::vector<Label> labels_;
};

/// One interface. add_peer() connects one more pair of endpoints; try_send() is false without room.
template <class T>
concept Side = requires(T side, std::uint32_t peer, Bytes message) {
    side.add_peer(side);
    { side.try_send(peer, message) } -> std::same_as<bool>;
    side.progress();
    { side.inbox() } -> std::same_as<Inbox&>;
    { side.packets_received() } -> std::same_as<std::optional<std::uint64_t>>;
};

}  // namespace workloads
