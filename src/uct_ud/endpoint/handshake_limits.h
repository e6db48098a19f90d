// Bounds the handshakes under way: ours, which could overrun the peers, and those of strangers.
#pragma once

#include "uct_ud/endpoint/connection.h"

namespace uct_ud {

class HandshakeLimits {
  public:
    /// For a connection in Phase::kLocating.
    void add_locating(Connection& connection) noexcept { locating_.push_back(connection); }
    /// Whether a connection of the user's has yet to send its request.
    [[nodiscard]] bool has_unstarted() const noexcept { return !locating_.empty() || has_queued(); }

    /// For a connection in Phase::kQueued.
    void queue(Connection& connection) noexcept { queued_.push_back(connection); }
    [[nodiscard]] bool has_queued() const noexcept { return !queued_.empty(); }
    /// The connection that gets the next slot for a request, or null. The oldest and the newest
    /// alternate, so that a new one does not wait behind thousands of requests to the dead.
    [[nodiscard]] Connection* next_to_start() noexcept {
        if (!can_start()) return nullptr;
        newest_is_next_ = !newest_is_next_;
        return newest_is_next_ ? &queued_.front() : &queued_.back();
    }
    [[nodiscard]] bool can_start() const noexcept { return has_queued() && has_free_slot(); }
    [[nodiscard]] bool has_free_slot() const noexcept { return started_count_ < kSlots; }
    void give_slot(Connection& connection) noexcept {
        unlink<Connection>(connection);
        started_.push_back(connection);
        ++started_count_;
    }

    /// For a connection in Phase::kHalfOpen.
    void add_half_open(Connection& connection) noexcept {
        half_open_.push_back(connection);
        ++half_open_count_;
    }
    [[nodiscard]] std::size_t half_open_count() const noexcept { return half_open_count_; }
    [[nodiscard]] Connection& oldest_half_open() noexcept { return half_open_.front(); }

    /// Gives up its place, if any. `phase` is the one that it had there.
    void leave(Connection& connection, Lifecycle::Phase phase) noexcept {
        if (!is_linked<Connection>(connection)) return;
        unlink<Connection>(connection);
        started_count_ -= phase == Lifecycle::Phase::kRequesting ? 1 : 0;
        half_open_count_ -= phase == Lifecycle::Phase::kHalfOpen ? 1 : 0;
    }
    void leave(Connection& connection) noexcept {
        leave(connection, connection.lifecycle().phase());
    }

    void validate() const noexcept {
        assert(started_.size() == started_count_ && half_open_.size() == half_open_count_);
    }

  private:
    static constexpr std::size_t kSlots = 128;

    List<Connection, Connection> locating_;
    List<Connection, Connection> queued_;
    List<Connection, Connection> started_;
    List<Connection, Connection> half_open_;  ///< Oldest first.
    bool newest_is_next_ = false;
    std::size_t started_count_ = 0;
    std::size_t half_open_count_ = 0;
};

}  // namespace uct_ud
