// How calls report their outcome. The library throws no exceptions.
#pragma once

#include <array>
#include <utility>
#include <variant>

#include "uct_ud/export.h"

namespace uct_ud {

/// Errors are negative. Later releases may add errors, so keep a default branch.
enum class [[nodiscard]] Status : int {
    kOk = 0,
    kInProgress = 1,  ///< Accepted; the outcome comes through a Completion.
    kNoResource = 2,  ///< Back-pressure: nothing was done. Call progress() and try again.
    kBusy = 3,        ///< Nothing was done; each call that returns this says why.

    kInvalidArgument = -1,
    kInvalidState = -2,  ///< The call is not allowed now, or not in this process.
    kTooLarge = -3,
    kNoMemory = -4,
    kNoDevice = -5,
    kDeviceError = -6,
    kLimitReached = -7,  ///< A limit of Config or of the system, here or at the peer.
    kVersionMismatch = -8,
    kUnreachable = -9,
    kTimedOut = -10,
    kClosedByPeer = -11,
    kPeerRestarted = -12,
    kNoHandler = -13,  ///< A message arrived for an id that has no handler.
    kProtocolError = -14,
    kCanceled = -15,
    kDeclined = -16,  ///< The receiver declined a large message.
    kRejected = -17,  ///< The server rejected the connection; see Endpoint::private_data().
    kDrained = -18,   ///< The server has drained. What ends with this never reached its handlers.
};

[[nodiscard]] constexpr bool is_error(Status status) noexcept {
    return static_cast<int>(status) < 0;
}

/// A few words, such as "timed out". The text is static.
[[nodiscard]] UCTUD_EXPORT const char* to_string(Status status) noexcept;

/// A status with a sentence that names the cause and the cure. Never allocates.
class [[nodiscard]] Error {
  public:
    /// No error.
    Error() noexcept { text_[0] = '\0'; }
    /// Formats like printf; a very long message is cut.
    [[gnu::format(printf, 3, 4)]] UCTUD_EXPORT Error(Status status, const char* format,
                                                     ...) noexcept;

    [[nodiscard]] Status status() const noexcept { return status_; }
    [[nodiscard]] const char* message() const noexcept { return text_.data(); }
    /// True if there is an error.
    explicit operator bool() const noexcept { return status_ != Status::kOk; }

  private:
    Status status_ = Status::kOk;
    std::array<char, 508> text_;
};

/// A value, or the Error that prevented it.
template <class T>
class [[nodiscard]] Result {
  public:
    Result(T value) noexcept : state_{std::in_place_index<0>, std::move(value)} {}
    Result(const Error& error) noexcept : state_{std::in_place_index<1>, error} {}

    /// True if there is a value.
    explicit operator bool() const noexcept { return state_.index() == 0; }
    [[nodiscard]] Status status() const noexcept { return *this ? Status::kOk : error().status(); }

    /// These require a value.
    T& operator*() & noexcept { return *std::get_if<0>(&state_); }
    const T& operator*() const& noexcept { return *std::get_if<0>(&state_); }
    T operator*() && noexcept { return std::move(**this); }
    T* operator->() noexcept { return &**this; }
    const T* operator->() const noexcept { return &**this; }

    /// Requires that there is no value.
    [[nodiscard]] const Error& error() const noexcept { return *std::get_if<1>(&state_); }

  private:
    std::variant<T, Error> state_;
};

}  // namespace uct_ud
