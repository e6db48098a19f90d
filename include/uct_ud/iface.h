// One queue pair or socket, serving any number of endpoints.
// docs/api.md has the rules for threads, callbacks and buffers.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "uct_ud/config.h"
#include "uct_ud/endpoint.h"

namespace uct_ud {

/// What an open interface really got.
struct Capabilities {
    DatapathKind datapath = DatapathKind::kAuto;  ///< Never kAuto.
    const char* device = "";                      ///< Valid until the interface closes.
    std::int32_t gid_index = -1;
    std::size_t mtu = 0;
    std::size_t max_message = 0;  ///< A peer with a smaller MTU lowers it for that endpoint.
    std::size_t max_inline = 0;   ///< Messages up to this size are copied by the post itself.
    std::size_t max_iov = 0;
    std::size_t max_zero_copy_iov = 0;  ///< A message with more pieces is copied.
    std::size_t max_large = 0;
    std::size_t tx_queue_depth = 0;
    std::size_t rx_queue_depth = 0;
    bool ordered_completions = true;
};

class StandIn;

enum class LogLevel : std::uint8_t { kError, kWarning, kInfo, kDebug };

class Iface {
  public:
    struct Closer {
        void operator()(Iface* iface) const noexcept { static_cast<void>(iface->close()); }
    };
    using Ptr = std::unique_ptr<Iface, Closer>;

    using MessageHandler = void (*)(void* arg, Message& message);
    /// `header` is valid until the handler returns. Accept or decline `offer`, now or later.
    using OfferHandler = void (*)(void* arg, Message& header, Offer& offer);
    /// A peer has connected. Runs before the first message of that endpoint.
    using AcceptHandler = void (*)(void* arg, Endpoint& endpoint);
    /// Runs once, after the endpoint's operations and pending requests have ended. A peer that
    /// closes its endpoint shows here as kClosedByPeer.
    using ErrorHandler = void (*)(void* arg, Endpoint& endpoint, const Error& error);
    /// May run inside any call and on the background thread. Must not call the library.
    using LogHandler = void (*)(void* arg, LogLevel level, const char* text);

    Iface(const Iface&) = delete;
    Iface& operator=(const Iface&) = delete;

    UCTUD_EXPORT static Result<Ptr> open(const Config& config = {}) noexcept;

    /// Closes every endpoint gracefully, waits while the peers take data (see Config::linger), runs
    /// the outstanding completions and frees everything, regions and kept messages included.
    /// Returns kOk, or an error if an accepted send was not delivered; the log handler and the peer
    /// hear of that too. From a callback it returns kInProgress and does all that before progress()
    /// returns. Ptr calls this; to see the result, call `ptr.release()->close()`.
    UCTUD_EXPORT Status close() noexcept;

    /// Changes with the host's addresses. An older one serves while any address in it does.
    [[nodiscard]] UCTUD_EXPORT Address address() const noexcept;
    [[nodiscard]] UCTUD_EXPORT const Capabilities& capabilities() const noexcept;
    /// No error if `peer` is of a kind that this interface can reach. Sends nothing.
    UCTUD_EXPORT Error check_reachable(const Address& peer) const noexcept;

    /// Starts a connection to a peer's interface; a later failure comes through the error handler.
    /// Two interfaces that connect to each other share one connection, so this may return, and
    /// adopt, the endpoint that the peer's request made. While the caller holds that endpoint,
    /// further calls make independent connections.
    UCTUD_EXPORT Result<Endpoint*> connect(const Address& peer) noexcept;
    /// Always makes a connection of its own, and shows `private_data` to the peer's accept handler.
    /// Sends get kNoResource until the handshake ends. A flush tells whether the peer accepted.
    UCTUD_EXPORT Result<Endpoint*> connect(const Address& peer,
                                           std::span<const std::byte> private_data) noexcept;
    /// The same with the interface that the Listener on `host_port` names, such as "node1:7000" or
    /// "[::1]:7000". Never blocks: an unknown host or a closed port fails the endpoint later, with
    /// kUnreachable.
    UCTUD_EXPORT Result<Endpoint*> dial(std::string_view host_port,
                                        std::span<const std::byte> private_data = {}) noexcept;
    /// An endpoint to pair by Endpoint::connect().
    UCTUD_EXPORT Result<Endpoint*> create_endpoint() noexcept;

    /// Null clears a handler. A message for an id without one fails its endpoint, on both sides,
    /// with kNoHandler.
    UCTUD_EXPORT void set_handler(HandlerId id, MessageHandler handler, void* arg) noexcept;
    /// In place of set_handler(), for one who knows where the bytes go: `handler` gets a message of
    /// several packets in parts, without a copy. They come in order, with no other message of that
    /// endpoint in between, and each but the last has 128 bytes or more. A failure, a close or a
    /// drain may cut a message short.
    UCTUD_EXPORT void set_part_handler(HandlerId id, MessageHandler handler, void* arg) noexcept;
    UCTUD_EXPORT void set_offer_handler(HandlerId id, OfferHandler handler, void* arg) noexcept;
    UCTUD_EXPORT void set_accept_handler(AcceptHandler handler, void* arg) noexcept;
    UCTUD_EXPORT void set_error_handler(ErrorHandler handler, void* arg) noexcept;
    UCTUD_EXPORT void set_log_handler(LogLevel most_verbose, LogHandler handler,
                                      void* arg) noexcept;
    /// Calls `handler(message)`. Only a reference is stored.
    template <class Handler>
    void set_handler(HandlerId id, Handler& handler) noexcept {
        const MessageHandler call = [](void* arg, Message& message) {
            (*static_cast<Handler*>(arg))(message);
        };
        set_handler(id, call, const_cast<void*>(static_cast<const void*>(&handler)));
    }

    /// Receives, resends and runs callbacks. Returns non-zero if it did anything. From a callback
    /// of this interface it does nothing.
    UCTUD_EXPORT unsigned progress() noexcept;

    /// Like Endpoint::flush() for all endpoints, closing ones too. Failures show only in the
    /// error handler. `completion` fires once nothing at all is outstanding.
    UCTUD_EXPORT Status flush(Completion* completion = nullptr) noexcept;
    /// Takes no more connections, nor messages on endpoints that peers have made. Sends still work,
    /// as do the caller's own connections. Returns kOk, or kInProgress and fires `completion`, when
    /// on those endpoints no handler will run again, every offer has been decided, every accepted
    /// one has completed and no request is pending. A close after that ends them with kDrained.
    UCTUD_EXPORT Status drain(Completion* completion = nullptr) noexcept;
    /// Sends are always ordered, so there is nothing to do.
    UCTUD_EXPORT Status fence() noexcept;
    /// Blocks until the device has read all that was posted, or has been reset for a stall. It then
    /// reads no more payload of an endpoint that has ended, although the completions have yet to
    /// run. Runs no callback, and may be called from one.
    UCTUD_EXPORT Status await_device() noexcept;

    /// Until the matching end_batch(), sends may wait to share a doorbell, and small ones a
    /// datagram. Batches nest. progress() and arm() also post what waits. See Batch.
    UCTUD_EXPORT void begin_batch() noexcept;
    UCTUD_EXPORT void end_batch() noexcept;

    UCTUD_EXPORT Result<MemoryRegion*> register_memory(std::span<const std::byte> bytes) noexcept;
    /// kBusy, and nothing changes, while an operation that uses the region has not completed.
    UCTUD_EXPORT Status deregister_memory(MemoryRegion* region) noexcept;

    /// A descriptor for poll() or epoll. It belongs to the interface: do not read or close it.
    UCTUD_EXPORT Result<int> event_fd() noexcept;
    /// Call before each sleep. kOk: event_fd() becomes readable when progress() has work, be it a
    /// packet, a reopened window or a timer, or when any thread has done some. kBusy: call
    /// progress() and try again.
    UCTUD_EXPORT Status arm() noexcept;
    /// Makes event_fd() readable if the interface is armed, for work of the caller's own.
    UCTUD_EXPORT void wake() noexcept;

    /// Lets the background thread run callbacks, through `stand_in`, while the application is away.
    /// Call it with the stand-in's lock held. Null ends that; so does close().
    UCTUD_EXPORT void set_stand_in(StandIn* stand_in) noexcept;
    /// The application is about to wait for what the stand-in does. The background thread takes
    /// over at once, until the next progress(). On a Worker this turns
    /// Config::background_progress on for good; elsewhere its lack makes this return kInvalidState.
    UCTUD_EXPORT Status hand_over() noexcept;

    /// Takes time in proportion to IfaceStats::active_endpoints.
    [[nodiscard]] UCTUD_EXPORT IfaceStats stats() const noexcept;
    /// Writes as many of the endpoints that the caller may use as fit, in no order, and returns how
    /// many there are: its own until close(), and the library's from their accept handler until
    /// they fail. One of the library's stays valid until the next progress().
    UCTUD_EXPORT std::size_t endpoints(std::span<Endpoint*> endpoints) const noexcept;

  protected:
    Iface() = default;
    ~Iface() = default;
};

/// A batch for the life of a scope.
class Batch {
  public:
    explicit Batch(Iface& iface) noexcept : iface_{iface} { iface_.begin_batch(); }
    ~Batch() { iface_.end_batch(); }
    Batch(const Batch&) = delete;
    Batch& operator=(const Batch&) = delete;

  private:
    Iface& iface_;
};

}  // namespace uct_ud
