// One machine of the simulated network: an interface, its device, its clock and its polling loop.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>

#include "sim/device.h"
#include "sim/link.h"
#include "uct_ud/config/thresholds.h"

namespace uct_ud::sim {

class Network;

struct CardOptions {
    LinkOptions link;
    std::uint8_t tier = 0;
};

struct HostOptions {
    Config config;
    DeviceOptions device;
    LinkOptions link;  ///< To the switch and back: a packet crosses two links.
    /// With any, the interface is on a bond. Each is a Host with a device and links but no
    /// interface.
    std::vector<CardOptions> more_cards;
    bool pins_twice = true;
    /// From Network::add_bottleneck(): packets from hosts that are not behind it cross it too.
    std::optional<std::size_t> behind;
    /// The index of a host in the same machine, with which Network::block() cuts this one off.
    std::optional<std::size_t> machine;

    Nanos packet_cost = 0;    ///< Processor time for each received packet.
    Nanos poll_interval = 0;  ///< The least time between two calls of progress().
    Nanos poll_jitter = 0;    ///< It polls up to this much later than a packet arrives.

    bool validates = true;  ///< With assertions, checks all cached state as it polls.
    std::uint64_t clock_origin = 0;
    double clock_drift = 0;  ///< 1e-4 gains 100 us a second. Do not change it while it is open.
    std::optional<std::uint32_t> first_psn;
    std::uint64_t first_post_number = 0;
    Thresholds thresholds;
};

/// What the network does with a host while it runs. The device works in every mode.
enum class Polling : std::uint8_t {
    kBusy,        ///< Calls progress() whenever a spinning process would find something to do.
    kBackground,  ///< The same without user callbacks, as the background thread does.
    kPaused,      ///< Nothing; Host::progress() still works.
};

class Host final : private Clock {
  public:
    /// See Network::add_host().
    Host(Network& network, std::size_t index, HostOptions options);
    Host(const Host&) = delete;
    Host& operator=(const Host&) = delete;

    [[nodiscard]] Network& network() const noexcept { return network_; }
    [[nodiscard]] std::size_t index() const noexcept { return index_; }
    [[nodiscard]] std::size_t machine() const noexcept { return options_.machine.value_or(index_); }
    /// "a" to "z", then "h26" and so on.
    [[nodiscard]] const std::string& name() const noexcept { return name_; }
    /// The costs apply at once, the links never, and the rest at the next open().
    HostOptions& options() noexcept { return options_; }
    [[nodiscard]] const Link& downlink() const noexcept { return downlink_; }

    /// The first is the host itself.
    [[nodiscard]] const std::vector<Host*>& cards() const noexcept { return cards_; }
    [[nodiscard]] Host& card(std::size_t place) const { return *cards_.at(place); }
    [[nodiscard]] Host& owner() const noexcept { return *owner_; }
    /// Gives a card of a bond another address. What is sent to the old one is lost.
    void renumber();
    /// Whether `holds` for the device of any card.
    template <class Predicate>
    [[nodiscard]] bool any_device(Predicate holds) const {
        return std::ranges::any_of(
            cards_, [&](Host* card) { return card->device_ != nullptr && holds(*card->device_); });
    }
    /// Of `count(device)` over its cards.
    template <class Count>
    [[nodiscard]] std::uint64_t sum(Count count) const {
        std::uint64_t total = 0;
        for (const Host* card : cards_)
            total += card->device_ != nullptr ? std::invoke(count, *card->device_) : 0;
        return total;
    }
    /// What the bond has logged.
    Log& log() noexcept { return log_; }

    /// Opens a new interface at the same device address. The last one must be gone.
    Error open();
    /// The same, but hands out the bare datapath.
    std::unique_ptr<Device> open_datapath();
    [[nodiscard]] bool has_device() const noexcept { return device_ != nullptr; }
    /// False once the interface is gone, however it was closed.
    [[nodiscard]] bool is_open() const noexcept { return iface_ != nullptr; }
    /// These two require is_open(). The interface may be closed directly, also from a callback;
    /// while it lingers, the rest of the network runs.
    Iface& iface() noexcept {
        wake();
        return *iface_;
    }
    Device& device() noexcept { return *device_; }
    /// Closes the interface in no time and without a packet. Its completions run.
    void kill();
    Error restart() {
        kill();
        return open();
    }

    void set_polling(Polling polling);
    void pause() { set_polling(Polling::kPaused); }
    void resume() { set_polling(Polling::kBusy); }
    /// The application: runs after each progress() of kBusy.
    void set_loop(std::function<void()> loop) { loop_ = std::move(loop); }
    /// One call of Iface::progress(), now.
    unsigned progress();
    /// For a callback that takes long. The network runs, and so does this host's background thread.
    void compute(Nanos duration);
    /// Has the host looked at again. Needed only after a callback of another host has used this
    /// one's endpoints in a way that posts nothing.
    void wake();
    /// Records a violation if the device holds routes or buffers that the interface has forgotten.
    void check_leaks();
    /// How often idle_time() promised work that progress() did not find.
    [[nodiscard]] std::uint64_t futile_polls() const noexcept { return futile_polls_; }

  private:
    friend class Device;
    friend class Network;

    std::uint64_t read() noexcept override;
    void sleep(Nanos duration) noexcept override;
    /// What passes on the network while its own clock shows `duration`.
    [[nodiscard]] Nanos true_time(Nanos duration) const noexcept;

    [[nodiscard]] std::unique_ptr<Datapath> open_cards();
    [[nodiscard]] std::uint64_t waiting_packets() const { return sum(&Device::waiting_packets); }
    [[nodiscard]] bool may_poll() const noexcept;
    [[nodiscard]] bool runs_user() const noexcept {
        return polling_ == Polling::kBusy && !computing_;
    }
    unsigned poll_once();
    void validate_if_due();
    /// Polls until there is nothing to do, and asks for the next turn.
    void take_turn();
    void poll_before_arrival();
    bool receive(Packet& packet);
    void take_turn_at(Nanos time);
    void advance_device_at(Nanos time);
    void on_turn_timer();
    void on_device_timer();
    void forget_device() noexcept;

    Network& network_;
    std::size_t index_;
    std::string name_;
    HostOptions options_;
    Link uplink_;
    Link downlink_;
    std::function<void()> loop_;
    Host* owner_ = this;
    std::vector<Host*> cards_{this};
    std::uint8_t renumberings_ = 0;
    Log log_;

    Iface* iface_ = nullptr;
    Device* device_ = nullptr;
    std::uint64_t openings_ = 0;
    bool killed_ = false;
    Nanos clock_skew_ = 0;  ///< Time that passed for this host alone, while it was being killed.

    Polling polling_ = Polling::kBusy;
    bool computing_ = false;
    bool ready_ = false;  ///< In the network's queue for a turn.
    unsigned depth_ = 0;  ///< Calls of its interface that are on the stack.
    Nanos busy_until_ = 0;
    Nanos primed_at_ = -1;  ///< When poll_before_arrival() last polled.
    Nanos spin_time_ = 0;
    Nanos turn_timer_ = kNever;
    Nanos device_timer_ = kNever;
    std::uint64_t futile_polls_ = 0;
    std::uint64_t polls_until_validation_ = 1;
};

}  // namespace uct_ud::sim
