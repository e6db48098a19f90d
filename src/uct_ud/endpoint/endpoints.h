// The connections of an interface and their flows, from their making to their end.
#pragma once

#include <optional>

#include "uct_ud/endpoint/connection_table.h"
#include "uct_ud/endpoint/flow.h"
#include "uct_ud/endpoint/handshake_limits.h"
#include "uct_ud/wire/address_blob.h"

namespace uct_ud {

/// Nothing is freed under a callback: an end only marks the connection, and retire() frees it.
class Endpoints {
  public:
    class Observer {
      public:
        virtual void before_destroy(const Connection& connection) noexcept = 0;

      protected:
        ~Observer() = default;
    };

    /// `seed` decides the connection ids, and the first PSNs unless `first_psn` does.
    Endpoints(Iface& iface, const FlowServices& services, std::uint64_t seed,
              std::optional<std::uint32_t> first_psn) noexcept
        : iface_{iface}, services_{services}, random_{seed}, first_psn_{first_psn} {}
    Endpoints(const Endpoints&) = delete;
    Endpoints& operator=(const Endpoints&) = delete;
    ~Endpoints();

    [[nodiscard]] ConnectionTable& table() noexcept { return table_; }
    [[nodiscard]] HandshakeLimits& handshakes() noexcept { return handshakes_; }
    [[nodiscard]] const HandshakeLimits& handshakes() const noexcept { return handshakes_; }
    [[nodiscard]] List<Flow, Flow>& flows() noexcept { return active_; }
    [[nodiscard]] std::size_t flow_count() const noexcept { return flows_.live(); }
    /// Whether a packet is likely to find its flow out of the cache.
    [[nodiscard]] bool has_many_flows() const noexcept {
        return flow_count() > services_.port.thresholds().flows_in_cache;
    }
    /// Whether `holds` is true of every flow. One that fails it is tried first the next time.
    template <class Predicate>
    [[nodiscard]] bool all_flows(Predicate holds) noexcept {
        const auto found = std::ranges::find_if_not(active_, holds);
        if (found == active_.end()) return true;
        active_.splice(active_.end(), active_, active_.begin(), found);
        return false;
    }

    /// Why no connection can be made now, if so.
    Error check_can_create() const noexcept;
    /// An unconnected one. Null if there is no memory.
    [[nodiscard]] Connection* create() noexcept;
    /// False if there is no memory.
    [[nodiscard]] bool locate(Connection& connection, const wire::AddressFields& peer,
                              const Approach& approach = {}) noexcept;
    /// The connection's flow, made if need be. Null if there is no memory.
    [[nodiscard]] Flow* activate(Connection& connection) noexcept {
        return connection.flow_ != nullptr ? connection.flow_ : make_flow(connection);
    }
    /// Frees an idle flow, and its connection too if that has ended and is nobody's.
    void retire(Flow& flow) noexcept;
    /// Requires that a flow, if there is one, holds nothing.
    void destroy(Connection& connection) noexcept;

    /// Ends the connection, unless it has ended or `cause` is kNone: drops its packets, ends its
    /// operations, and tells the peer if the cause is ours. Runs no callback.
    void end(Connection& connection, Cause cause, std::uint8_t detail = 0) noexcept;
    /// Ends a closed connection, and gives up what it has not delivered.
    void end_by_close(Flow& flow) noexcept;
    Status cancel(Connection& connection, Completion* completion) noexcept;
    Status close(Connection& connection, CloseMode mode, Completion* completion) noexcept;
    Status reject(Connection& connection, std::span<const std::byte> reason) noexcept;

    /// Drops a reference, and lets a peer that was held back go on.
    void release(RxDescriptor& descriptor) noexcept;

    /// Takes no more connections, and soon no more messages on those that peers have made.
    void drain() noexcept;
    [[nodiscard]] bool is_draining() const noexcept { return draining_; }
    /// Closes every connection gracefully, and allows no new one.
    void close_all() noexcept;
    [[nodiscard]] bool is_closing() const noexcept { return closing_; }
    /// The first loss of data since close_all().
    [[nodiscard]] Status close_status() const noexcept { return close_status_; }
    /// Ends the connections that are still draining.
    void end_all() noexcept;

    /// Null for none.
    void set_observer(Observer* observer) noexcept { observer_ = observer; }
    /// As Iface::endpoints().
    [[nodiscard]] std::size_t list(std::span<Endpoint*> endpoints) noexcept;
    /// Those of the interface, without the traffic of the present flows.
    [[nodiscard]] IfaceStats settled_stats() const noexcept;
    /// With it, which takes a look at each.
    [[nodiscard]] IfaceStats stats() const noexcept;
    void validate() const noexcept;

  private:
    static constexpr std::size_t kCachedFlows = 256;

    [[nodiscard]] Flow* make_flow(Connection& connection) noexcept;
    void deactivate(Flow& flow) noexcept;
    void note_loss(const Lifecycle& lifecycle) noexcept;
    void log_end(const Connection& connection) noexcept;

    Iface& iface_;
    FlowServices services_;
    Random random_;
    std::optional<std::uint32_t> first_psn_;
    ConnectionTable table_{random_};
    HandshakeLimits handshakes_;
    List<Flow, Flow> active_;
    Recycler<Flow> flows_{kCachedFlows};
    Observer* observer_ = nullptr;
    bool draining_ = false;
    bool closing_ = false;
    Status close_status_ = Status::kOk;
};

/// For a call that comes after Iface::close().
Error closing_error() noexcept;

}  // namespace uct_ud
