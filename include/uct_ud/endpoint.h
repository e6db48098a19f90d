// One reliable, ordered connection. docs/api.md has the rules for threads, callbacks and buffers.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "uct_ud/address.h"
#include "uct_ud/completion.h"
#include "uct_ud/message.h"
#include "uct_ud/stats.h"

namespace uct_ud {

class Iface;
/// Memory that the device may read; see Iface::register_memory().
class MemoryRegion;

/// The most private data that a request or a rejection carries.
inline constexpr std::size_t kMaxPrivateData = 128;

/// The longest message of Endpoint::am_eager(), on every device.
inline constexpr std::size_t kMaxEager = std::size_t{128} << 10U;

/// Bytes inside a registered region.
struct RegisteredBytes {
    std::span<const std::byte> bytes;
    MemoryRegion* region = nullptr;
};

enum class CloseMode : std::uint8_t {
    kGraceful,  ///< Deliver what was accepted, then tell the peer.
    kCancel,    ///< Tell the peer now; unfinished operations end with kCanceled.
};

/// Every send returns kNoResource if it cannot be accepted now, kTooLarge above its limit,
/// and the endpoint's error once it has failed. Sends are accepted before the handshake ends,
/// except after Iface::dial() and a connect() with private data.
///
/// An endpoint from Iface::connect(), dial() or create_endpoint() is the caller's until close().
/// One made by a peer's request is the library's: it is freed when its error handler returns,
/// unless adopt() or cancel() was called.
class Endpoint {
  public:
    /// Writes at most buffer.size() bytes and returns how many. Runs inside am_bcopy(), and must
    /// not call this interface: such calls fail with kInvalidState.
    using PackCallback = std::size_t (*)(void* arg, std::span<std::byte> buffer);

    Endpoint(const Endpoint&) = delete;
    Endpoint& operator=(const Endpoint&) = delete;

    /// Copies and sends up to kMaxEager bytes, in as many packets as that takes. It is accepted
    /// whole or not at all, whenever am_short() would be, and arrives in order with other messages.
    UCTUD_EXPORT Status am_eager(HandlerId id, std::span<const std::byte> data) noexcept;
    /// The same for the concatenation of `pieces`.
    UCTUD_EXPORT Status am_eager_iov(HandlerId id,
                                     std::span<const std::span<const std::byte>> pieces) noexcept;

    /// Copies and sends up to max_message() bytes. kOk means that it will arrive or the endpoint
    /// will fail.
    UCTUD_EXPORT Status am_short(HandlerId id, std::span<const std::byte> data) noexcept;
    /// The same for the concatenation of `pieces`.
    UCTUD_EXPORT Status am_short_iov(HandlerId id,
                                     std::span<const std::span<const std::byte>> pieces) noexcept;

    /// Sends what `pack` writes. `pack` runs only if the send can be accepted.
    UCTUD_EXPORT Status am_bcopy(HandlerId id, PackCallback pack, void* arg) noexcept;
    template <class Pack>
    Status am_bcopy(HandlerId id, Pack pack) noexcept {
        const PackCallback call = [](void* arg, std::span<std::byte> buffer) -> std::size_t {
            return (*static_cast<Pack*>(arg))(buffer);
        };
        return am_bcopy(id, call, &pack);
    }

    /// Sends a copy of `header`, then up to Capabilities::max_iov pieces of registered memory, as
    /// one message. Returns kInProgress; the pieces must stay unchanged until the completion,
    /// which comes when the peer's handler has got them and the device has let go. Without a
    /// completion, a later flush() tells.
    UCTUD_EXPORT Status am_zcopy(HandlerId id, std::span<const std::byte> header,
                                 std::span<const RegisteredBytes> payload,
                                 Completion* completion) noexcept;

    /// Offers up to Capabilities::max_large bytes to the peer's offer handler, in order with other
    /// messages, along with a copy of `header` (at most max_large_header() bytes). The payload
    /// moves once the peer accepts. With a null region it is copied, packet by packet, where the
    /// device needs that. Otherwise like am_zcopy().
    UCTUD_EXPORT Status am_large(HandlerId id, std::span<const std::byte> header,
                                 RegisteredBytes payload, Completion* completion) noexcept;
    /// The same for the concatenation of any number of pieces. The list itself is copied.
    UCTUD_EXPORT Status am_large_iov(HandlerId id, std::span<const std::byte> header,
                                     std::span<const RegisteredBytes> payload,
                                     Completion* completion) noexcept;
    /// Ends one large message, sent or accepted, that was given `completion`, and nothing else.
    /// That fires with kCanceled as soon as the device has let go, even if the peer is dead.
    /// Returns kOk, or kBusy if none is left to end: the completion has fired, or is about to.
    UCTUD_EXPORT Status cancel_large(const Completion& completion) noexcept;

    /// Queues `request` to be called from progress() when a send would be accepted. While any is
    /// queued, other sends on this endpoint get kNoResource. Returns kOk, or kBusy if a send would
    /// be accepted now.
    UCTUD_EXPORT Status add_pending(PendingRequest& request) noexcept;
    /// Empties the queue, calling each request with kCanceled before it returns. A request whose
    /// callback is running is left to finish.
    UCTUD_EXPORT Status purge_pending() noexcept;

    /// kOk if the handshake is over, the peer's handlers have got every accepted send and each has
    /// completed; otherwise kInProgress, and `completion`, if any, fires when that holds for the
    /// sends accepted so far. kNoResource while pending requests are queued.
    UCTUD_EXPORT Status flush(Completion* completion = nullptr) noexcept;
    /// A mark behind the messages and offers that have been accepted so far.
    [[nodiscard]] UCTUD_EXPORT std::uint32_t mark() const noexcept;
    /// Whether the peer's handlers are known to have got all before `mark`, also after a failure.
    /// Unlike flush() it sends nothing, and does not look at the payloads of large messages.
    [[nodiscard]] UCTUD_EXPORT bool has_delivered(std::uint32_t mark) const noexcept;
    /// Fails the endpoint with kCanceled, without calling the error handler, and tells the peer.
    /// kOk if nothing was outstanding; otherwise kInProgress, and `completion`, if any, fires with
    /// kOk after every other completion of this endpoint. Like adopt(), it makes an endpoint of the
    /// library's the caller's, who must close() it.
    UCTUD_EXPORT Status cancel(Completion* completion = nullptr) noexcept;
    /// Sends are always ordered, so this only returns status().
    UCTUD_EXPORT Status fence() noexcept;
    /// Asks the peer for a sign of life. Returns kInProgress; a dead peer fails the endpoint.
    UCTUD_EXPORT Status check(Completion* completion = nullptr) noexcept;
    /// Says whether the caller waits for a message that the peer owes it. While it does, an idle
    /// peer is checked after Config::peer_timeout, even if Config::keepalive is longer or off.
    UCTUD_EXPORT void set_expecting(bool expecting) noexcept;

    /// For a farewell of the caller's own: the messages of one packet that it sends from now on
    /// travel as ever, but if the connection ends first, neither side takes that for a loss.
    UCTUD_EXPORT Status waive_rest() noexcept;

    /// Gives the endpoint up; do not use it again. No more of its messages are delivered, its
    /// error handler does not run, and pending requests end with kCanceled. kOk if nothing was
    /// outstanding, nor lost without that handler having run; otherwise kInProgress, and
    /// `completion`, if any, fires last and tells whether everything accepted was delivered. An
    /// error means that the endpoint is still open.
    UCTUD_EXPORT Status close(CloseMode mode = CloseMode::kGraceful,
                              Completion* completion = nullptr) noexcept;
    /// Like close(CloseMode::kCancel), but the peer fails with kRejected and can read `reason`, cut
    /// to kMaxPrivateData. From the accept handler, it comes before any message.
    UCTUD_EXPORT Status reject(std::span<const std::byte> reason) noexcept;
    /// In the accept handler, what the peer sent with its request. After kRejected, the reason.
    /// Otherwise empty.
    [[nodiscard]] UCTUD_EXPORT std::span<const std::byte> private_data() const noexcept;
    /// Makes an endpoint of the library's the caller's.
    UCTUD_EXPORT void adopt() noexcept;

    /// For an endpoint from Iface::create_endpoint(): pairs it with the one that `peer` names.
    /// That one must be connected to this one's address() within the peer timeout.
    UCTUD_EXPORT Error connect(const Address& peer) noexcept;
    [[nodiscard]] UCTUD_EXPORT Address address() const noexcept;
    /// The address of the peer's interface; empty while that is not known.
    [[nodiscard]] UCTUD_EXPORT Address peer_address() const noexcept;
    /// The peer as errors name it, such as "node3 pid 4242 (lmp) at udp 10.0.0.3:7000". The host
    /// and the program are known once it has answered. Printable ASCII. May throw std::bad_alloc.
    [[nodiscard]] UCTUD_EXPORT std::string peer_name() const;

    /// kOk, or why the endpoint failed.
    UCTUD_EXPORT Status status() const noexcept;
    /// The same with a sentence that names the peer, the cause and the cure.
    UCTUD_EXPORT Error error() const noexcept;
    /// Whether it failed only because one side stopped hearing from the other and gave it up. The
    /// peer may be alive, and a new connection may work.
    [[nodiscard]] UCTUD_EXPORT bool lapsed() const noexcept;
    /// True from the end of the handshake until a failure.
    [[nodiscard]] UCTUD_EXPORT bool connected() const noexcept;
    /// The limits that the smaller of the two MTUs sets.
    [[nodiscard]] UCTUD_EXPORT std::size_t max_message() const noexcept;
    [[nodiscard]] UCTUD_EXPORT std::size_t max_large_header() const noexcept;

    [[nodiscard]] UCTUD_EXPORT Iface& iface() const noexcept;
    [[nodiscard]] UCTUD_EXPORT void* user_data() const noexcept;
    UCTUD_EXPORT void set_user_data(void* data) noexcept;

    [[nodiscard]] UCTUD_EXPORT EndpointStats stats() const noexcept;
    /// The whole state and what it waits for, for people. May throw std::bad_alloc.
    [[nodiscard]] UCTUD_EXPORT std::string dump() const;

  protected:
    Endpoint() = default;
    ~Endpoint() = default;
};

}  // namespace uct_ud
