// One interface: its parts, lowest first, each of which is handed only those that it needs.
#pragma once

#include "uct_ud/iface/background.h"
#include "uct_ud/iface/environment.h"
#include "uct_ud/iface/regions.h"
#include "uct_ud/iface/stat_server.h"
#include "uct_ud/report/report_file.h"

namespace uct_ud {

class Engine : public Iface {
  public:
    /// `environment` must have a seed. May throw std::bad_alloc.
    Engine(Port::Parts&& parts, const Environment& environment);
    Engine(const Engine&) = delete;
    Engine& operator=(const Engine&) = delete;
    ~Engine() = default;

    /// Readies the gate, and joins `thread`, or if that is null any that the settings ask for.
    /// May throw std::bad_alloc.
    Error start(std::shared_ptr<BackgroundThread> thread);
    /// Whether Iface::close() has been called, and finish_close() not yet.
    [[nodiscard]] bool is_close_due() const noexcept {
        return endpoints_.is_closing() && !finishing_;
    }
    /// Requires the gate, and that no callback is running. Only the destructor may follow.
    Status finish_close() noexcept;
    /// Asserts that all cached state equals recomputed state.
    void validate() const noexcept;

    [[nodiscard]] const Capabilities& granted() const noexcept { return capabilities_; }
    [[nodiscard]] CallGate& gate() noexcept { return gate_; }
    [[nodiscard]] Port& port() noexcept { return port_; }
    [[nodiscard]] Scheduler& scheduler() noexcept { return scheduler_; }
    [[nodiscard]] Operations& operations() noexcept { return operations_; }
    [[nodiscard]] Regions& regions() noexcept { return regions_; }
    [[nodiscard]] Endpoints& endpoints() noexcept { return endpoints_; }
    [[nodiscard]] Connector& connector() noexcept { return connector_; }
    [[nodiscard]] Dialer& dialer() noexcept { return dialer_; }
    [[nodiscard]] Notifier& notifier() noexcept { return notifier_; }
    [[nodiscard]] Flushes& flushes() noexcept { return flushes_; }
    [[nodiscard]] ProgressLoop& loop() noexcept { return loop_; }
    [[nodiscard]] Sleeper& sleeper() noexcept { return sleeper_; }
    [[nodiscard]] Background& background() noexcept { return background_; }
    [[nodiscard]] StatServer& stat_server() noexcept { return stat_server_; }

  private:
    static constexpr std::size_t kCachedTransfers = 1024;

    [[nodiscard]] FlowServices services() noexcept {
        return {port_, scheduler_, operations_, transfers_, offers_};
    }

    CallGate gate_;
    SystemClock system_clock_;
    std::shared_ptr<SharedDevice> domain_;  ///< Its regions outlive the posts of the port.
    Port port_;
    Capabilities capabilities_;
    Scheduler scheduler_{gate_, port_.thresholds().flows_at_once};
    Operations operations_{port_.tx(), scheduler_};
    OutgoingTransfers::Pool transfers_{kCachedTransfers};
    OfferPool offers_{*this};
    Regions regions_{port_, domain_.get()};
    Endpoints endpoints_;
    Connector connector_{port_, endpoints_};
    Dialer dialer_{port_, endpoints_, connector_};
    Notifier notifier_{port_, scheduler_, endpoints_};
    Flushes flushes_{endpoints_, operations_};
    ProgressLoop loop_{services(), endpoints_, connector_, dialer_, notifier_, flushes_};
    Sleeper sleeper_{port_, scheduler_, loop_};
    Background background_{gate_, port_, loop_, sleeper_};
    bool finishing_ = false;
    StatServer stat_server_{gate_, port_, endpoints_};
    ReportFile report_file_{port_, endpoints_};
};

}  // namespace uct_ud
