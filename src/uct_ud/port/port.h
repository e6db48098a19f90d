// The device of an interface, and what its connections share of it.
#pragma once

#include <memory>

#include "uct_ud/config/thresholds.h"
#include "uct_ud/memory/rx_descriptors.h"
#include "uct_ud/port/bulk_queue.h"
#include "uct_ud/port/remote_table.h"
#include "uct_ud/port/resets.h"
#include "uct_ud/protocol/ack_policy.h"
#include "uct_ud/protocol/backlog.h"
#include "uct_ud/protocol/credits.h"
#include "uct_ud/protocol/reassembly.h"
#include "uct_ud/protocol/recent_loss.h"

namespace uct_ud {

class Port {
  public:
    /// What has to exist before a Port can.
    struct Parts {
        Config config;
        std::unique_ptr<Log> log;
        SkbPool pool;  ///< Filled. It outlives the datapath, which reads it.
        std::unique_ptr<Datapath> datapath;
        std::uint64_t incarnation = 0;
        wire::Origin origin;
        PostNumber first_post;
        Thresholds thresholds;
    };

    /// Kept messages name `iface`. May throw std::bad_alloc.
    Port(Parts&& parts, Clock& clock, Iface& iface);
    Port(const Port&) = delete;
    Port& operator=(const Port&) = delete;
    ~Port();

    [[nodiscard]] const Config& config() const noexcept { return config_; }
    [[nodiscard]] const Thresholds& thresholds() const noexcept { return thresholds_; }
    [[nodiscard]] Nanos peer_timeout() const noexcept { return config_.peer_timeout.count(); }
    [[nodiscard]] const DatapathInfo& device() const noexcept { return device_; }
    [[nodiscard]] const wire::Identity& identity() const noexcept { return identity_; }
    /// The same with the addresses that the host has now. Any thread may call it.
    [[nodiscard]] wire::Identity current_identity() const noexcept {
        return has_datapath() ? wire::Identity{datapath_->current_address(), identity_.incarnation}
                              : identity_;
    }
    [[nodiscard]] const wire::Origin& origin() const noexcept { return origin_; }
    [[nodiscard]] const std::byte* encoded_origin() const noexcept {
        return encoded_origin_.data();
    }
    [[nodiscard]] std::uint64_t fingerprint() const noexcept { return fingerprint_; }

    [[nodiscard]] Log& log() noexcept { return *log_; }
    [[nodiscard]] Stopwatch& time() noexcept { return time_; }
    [[nodiscard]] Transmitter& tx() noexcept { return tx_; }
    [[nodiscard]] const Transmitter& tx() const noexcept { return tx_; }
    [[nodiscard]] RouteTable& routes() noexcept { return routes_; }
    [[nodiscard]] const RouteTable& routes() const noexcept { return routes_; }
    [[nodiscard]] Sites& sites() noexcept { return sites_; }
    [[nodiscard]] RemoteTable& remotes() noexcept { return remotes_; }
    [[nodiscard]] Resets& resets() noexcept { return resets_; }
    [[nodiscard]] const Resets& resets() const noexcept { return resets_; }
    [[nodiscard]] CreditPool& credits() noexcept { return credits_; }
    [[nodiscard]] ReassemblyBudget& reassembly_budget() noexcept { return reassembly_budget_; }
    [[nodiscard]] IfaceStats& counters() noexcept { return counters_; }
    /// Requires has_datapath(), which holds until destroy_datapath().
    [[nodiscard]] Datapath& datapath() const noexcept {
        assert(has_datapath());
        return *datapath_;
    }
    [[nodiscard]] bool has_datapath() const noexcept { return datapath_ != nullptr; }
    /// Finishes every post, even on a device that has stalled.
    void destroy_datapath() noexcept;

    [[nodiscard]] RxDescriptors& spares() noexcept { return spares_; }
    [[nodiscard]] RxDescriptor& retain(const Received& packet) noexcept {
        return spares_.retain(datapath(), packet, wire::read_psn(packet.data));
    }
    [[gnu::noinline]] void release(RxDescriptor& descriptor, RxShare* share) noexcept {
        spares_.release(datapath_.get(), descriptor, share);
    }

    /// How many segments may be posted now. If none, the device will finish some.
    [[nodiscard]] std::uint32_t bulk_room() noexcept;
    /// For the segments that have been posted after `before`.
    void on_bulk_posted(PostNumber before) noexcept;

    /// Gives the heap back what is cached for packets.
    void trim() noexcept {
        pool_.trim();
        spares_.trim();
    }
    /// Counts the packets that are sent or received.
    [[nodiscard]] std::uint64_t traffic() const noexcept {
        return counters_.packets_received + tx_.post_count();
    }
    /// A later packet has arrived, here or at a peer, and this one has not.
    void on_loss() noexcept { loss_.on_loss(traffic()); }
    [[nodiscard]] bool loses_often() const noexcept {
        return loss_.spacing(traffic()) < thresholds_.frequent_loss;
    }
    /// One direction of a connection.
    struct Lossy {
        wire::ConnectionId id = 0;
        bool is_incoming = false;
    };
    /// Its count of lost packets has grown.
    void note_lossy(Lossy lossy) noexcept { last_lossy_ = lossy; }
    [[nodiscard]] bool has_lossy() const noexcept { return last_lossy_.id != 0; }
    [[nodiscard]] Lossy take_lossy() noexcept { return std::exchange(last_lossy_, {}); }
    /// What a peer may have in flight.
    [[nodiscard]] std::uint32_t credit(const CreditPool::Account& account) const noexcept {
        return credits_.share(account, loses_often());
    }
    [[nodiscard]] const AckPolicy& ack_policy() const noexcept { return ack_policy_; }
    /// Once for each progress call that reads the clock.
    void pace_acks(Nanos now, std::size_t flows) noexcept {
        if (ack_policy_.on_traffic(now, traffic()))
            ack_policy_.decide(flows, loss_.spacing(traffic()));
    }
    void on_control_received() noexcept { ++control_received_; }

    /// After a poll that began no earlier than `before_poll`.
    void on_polled(const ReceivedBatch& batch, Nanos before_poll) noexcept {
        if (batch.drained != 0) {
            drained_at_ = before_poll;
            data_when_drained_ = data_received();
        } else {
            credits_.on_backlog(data_received() - data_when_drained_);
            backlog_.on_full_poll(drained_at_);
        }
    }
    /// Every packet not yet polled arrived after this.
    [[nodiscard]] Nanos drained_at() const noexcept { return drained_at_; }
    /// The packets that arrived before this have been polled, as of the last maintain().
    [[nodiscard]] Nanos read_until() const noexcept { return backlog_.read_until(); }

    /// Handles device events if that is due. Returns whether the device has just died.
    [[nodiscard]] bool maintain(Nanos now) noexcept;
    void maintain_soon() noexcept { maintenance_due_ = 0; }
    [[nodiscard]] Nanos maintenance_due() const noexcept { return maintenance_due_; }
    /// Why the device is dead, if it is.
    [[nodiscard]] const Error& failure() const noexcept { return failure_; }

    /// The last posts before a queue goes idle would never get a completion; this signals them.
    void watch_tail(Nanos now) noexcept;
    /// When to call watch_tail(): 0 if at once, kNever if nothing waits behind an unsignaled post.
    [[nodiscard]] Nanos tail_due() const noexcept {
        return tail_due_ == kNever && has_unsignaled_tail() ? 0 : tail_due_;
    }
    /// Changes whenever room in the send queue or a send buffer comes back.
    [[nodiscard]] std::uint64_t returns() const noexcept {
        return tx_.ledger().finished().raw() + pool_.returns();
    }

    /// The counters, and the gauges of the device and its buffers.
    [[nodiscard]] IfaceStats stats() const noexcept;

  private:
    [[nodiscard]] std::uint64_t data_received() const noexcept {
        return counters_.packets_received - control_received_;
    }
    [[nodiscard]] bool has_unsignaled_tail() const noexcept {
        return (tx_.ledger().has_parked() || routes_.has_retired()) &&
               tx_.ledger().unsignaled() > 0;
    }

    Config config_;
    Thresholds thresholds_;
    std::unique_ptr<Log> log_;
    Stopwatch time_;
    SkbPool pool_;
    std::unique_ptr<Datapath> datapath_;
    const DatapathInfo device_;
    const wire::Identity identity_;
    const std::uint64_t fingerprint_;
    Transmitter tx_;
    BulkQueue bulk_queue_{device_};
    RxDescriptors spares_;
    RouteTable routes_;
    Resets resets_{*datapath_, identity_, tx_, routes_, time_, peer_timeout()};
    CreditPool credits_;
    ReassemblyBudget reassembly_budget_{config_.rx_spare_buffers / 4};
    IfaceStats counters_;
    Sites sites_;
    RemoteTable remotes_{{*datapath_, identity_, tx_, routes_, time_, *log_, counters_}};
    Nanos drained_at_ = 0;
    std::uint64_t data_when_drained_ = 0;
    std::uint64_t control_received_ = 0;
    RecentLoss loss_;
    AckPolicy ack_policy_{device_.ack_delay, thresholds_.rate_sample};
    Backlog backlog_;
    Nanos maintenance_due_ = 0;
    Nanos tail_due_ = kNever;
    PostNumber tail_post_;
    Error failure_;
    Lossy last_lossy_;
    const wire::Origin origin_;
    const std::array<std::byte, wire::kOriginSize> encoded_origin_ = wire::encode(origin_);
};

}  // namespace uct_ud
