// A deterministic network in virtual time: hosts around one switch or on a leaf-spine fabric,
// with seeded faults.
//
//     sim::Network net{seed};
//     sim::Host& a = net.add_host();
//     sim::Host& b = net.add_host();
//     net.faults().loss = 0.01;
//     Endpoint* endpoint = *a.iface().connect(b.iface().address());
//     net.run_until([&] { return endpoint->connected(); }, kSecond);
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <queue>
#include <set>
#include <string>
#include <vector>

#include "sim/host.h"
#include "sim/leaf_spine.h"
#include "sim/random.h"

namespace uct_ud::sim {

/// Probabilities for each packet, in every direction.
struct Faults {
    double loss = 0;
    double burst = 0;  ///< Loses `burst_length` packets of one sender in a row.
    unsigned burst_length = 8;
    double duplicate = 0;
    double reorder = 0;  ///< Delays a packet by a random time up to `reorder_delay`.
    Nanos reorder_delay = 10 * kMicrosecond;
    std::size_t path_mtu = kMaxMtu;  ///< The switch silently drops anything larger.
};

/// One of several ways from one host to another.
struct Way {
    double loss = 0;
    Nanos delay = 0;  ///< On top of that of the links.
};

/// What a hook decides. Partitions and random faults apply after it.
enum class Fate : std::uint8_t { kDeliver, kDrop, kDuplicate, kHold };

struct NetworkCounters {
    std::uint64_t sent = 0;
    std::uint64_t sent_sequenced = 0;
    std::uint64_t delivered = 0;
    std::uint64_t lost = 0;  ///< For any reason, the next three included.
    std::uint64_t lost_in_switch = 0;
    std::uint64_t lost_in_receive_queue = 0;
    std::uint64_t lost_on_cable = 0;
    std::uint64_t lost_sequenced = 0;
    std::uint64_t marked = 0;             ///< Of those that were delivered.
    std::size_t longest_queue_bytes = 0;  ///< That a packet has joined, in any switch.
};

class Network {
  public:
    /// Packet::to of a packet for an address that no host has.
    static constexpr std::size_t kNowhere = ~std::size_t{0};
    /// Sees each packet as its device sends it, and may change it. It may run inside a call of the
    /// sender's interface, so it must not call that, nor replace the hook.
    using Hook = std::function<Fate(Packet&)>;

    explicit Network(std::uint64_t seed = 1) : seed_{seed}, random_{seed} {}
    /// Kills the hosts, which runs their completions: what those use must still be there.
    ~Network() { kill_all(); }
    Network(const Network&) = delete;
    Network& operator=(const Network&) = delete;

    /// With an open interface. Throws std::runtime_error if it does not open.
    Host& add_host(const HostOptions& options = {});
    Host& add_closed_host(const HostOptions& options = {});
    /// A link that the hosts behind it share for what they receive; see HostOptions::behind.
    std::size_t add_bottleneck(const LinkOptions& options);
    [[nodiscard]] const Link& bottleneck(std::size_t index) const { return bottlenecks_[index]; }
    /// Takes the place of the one switch, and of the bottlenecks between different leaves.
    LeafSpine& add_leaf_spine(const LeafSpineOptions& options) {
        return leaf_spine_.emplace(options, seed_);
    }
    /// Also a further card, by its own index.
    [[nodiscard]] Host& host(std::size_t index) const {
        return index < kFirstCard ? *hosts_[index] : *cards_[index - kFirstCard];
    }
    [[nodiscard]] bool has_host(std::size_t index) const noexcept {
        return index < hosts_.size() || index - kFirstCard < cards_.size();
    }
    /// Without further cards.
    [[nodiscard]] std::size_t host_count() const noexcept { return hosts_.size(); }
    void kill_all();

    [[nodiscard]] Nanos now() const noexcept { return now_; }
    void run_for(Nanos duration);
    /// Stops at the first instant when `done` holds, or returns false after `limit`.
    bool run_until(const std::function<bool()>& done, Nanos limit);
    /// Runs `action` from within a run, after `delay`.
    void after(Nanos delay, std::function<void()> action);
    /// The same for an action that calls only `host`, so that no other has to poll after it.
    void after(Nanos delay, Host& host, std::function<void()> action);

    /// `step` runs whenever nothing else is due at this instant, until it returns false.
    void set_idle_hook(std::function<bool()> step) { idle_hook_ = std::move(step); }

    Faults& faults() noexcept { return faults_; }
    void set_hook(Hook hook) { hook_ = std::move(hook); }
    /// Loses every packet that `from` sends to `to`.
    void block(const Host& from, const Host& to) { blocked_.emplace(from.machine(), to.machine()); }
    void partition(const Host& one, const Host& other) {
        block(one, other);
        block(other, one);
    }
    /// A packet takes the way of its flow label, modulo their number. At first there are none.
    std::vector<Way>& ways(std::size_t from, std::size_t to) { return ways_[{from, to}]; }
    /// Ends every block and partition.
    void heal() { blocked_.clear(); }

    /// What the hook has held, oldest first. Take, drop or reorder them at will.
    std::vector<Packet>& held() noexcept { return held_; }
    /// Injects them all.
    void release_held();
    /// Has `packet` arrive after `delay`, past the hook, the faults and the switch.
    void inject(Packet packet, Nanos delay = 0);
    /// Puts `packet` in its receiver's queue at once, and runs nothing.
    void deliver(Packet packet);

    /// Keeps the last `lines` events for trace(). The default is none.
    void keep_trace(std::size_t lines) noexcept { trace_limit_ = lines; }
    /// Adds a line to the trace.
    void note(const std::string& text);
    /// Lines such as "12.500us a>b MSG to=3f1a00001 psn=7 ack=2 handler=1 size=24 (lost)".
    [[nodiscard]] std::string trace() const;

    /// Breaches of the contract of Datapath; empty if all is well.
    [[nodiscard]] const std::vector<std::string>& violations() const noexcept {
        return violations_;
    }
    void add_violation(const std::string& text);
    [[nodiscard]] const NetworkCounters& counters() const noexcept { return counters_; }
    [[nodiscard]] std::uint64_t seed() const noexcept { return seed_; }
    Random& random() noexcept { return random_; }

  private:
    friend class Device;
    friend class Host;

    static constexpr std::size_t kFirstCard = std::size_t{1} << 20U;

    enum class Step : std::uint8_t {
        kTurn,
        kDevice,
        kAction,
        kHostAction,
        kLeaf,
        kSpine,
        kBottleneck,
        kDownlink,
        kArrival
    };
    struct Event {
        Nanos time = 0;
        std::uint64_t order = 0;
        std::uint32_t subject = 0;  ///< A host, or a place in `actions_` or `in_flight_`.
        Step step = Step::kTurn;

        bool operator>(const Event& other) const noexcept {
            return time != other.time ? time > other.time : order > other.order;
        }
    };
    /// Keeps the subjects of events, so that the heap moves only small ones.
    template <class T>
    class Shelf {
      public:
        std::size_t put(T item) {
            if (free_.empty()) {
                items_.push_back(std::move(item));
                return items_.size() - 1;
            }
            const std::size_t place = free_.back();
            free_.pop_back();
            items_[place] = std::move(item);
            return place;
        }
        T take(std::size_t place) {
            free_.push_back(place);
            return std::move(items_[place]);
        }

      private:
        std::vector<T> items_;
        std::vector<std::size_t> free_;
    };

    void schedule(Nanos time, Step step, std::size_t subject);
    void handle(const Event& event);
    /// Does everything that is due at this instant.
    void settle();
    void wake_all();

    void transmit(Packet packet);
    [[nodiscard]] Way way_of(const Packet& packet) const;
    bool is_lost_by_chance(const Packet& packet);
    void enter_switch(Packet packet, Nanos time);
    void forward(Packet packet, Step step);
    void cross_cable(Packet packet, Step step);
    void cross(Link& link, Packet packet, Step next);
    void lose(const Packet& packet, const char* cause);
    void record(const Packet& packet, const char* remark);

    std::uint64_t seed_;
    Random random_;
    Nanos now_ = 0;
    std::vector<std::unique_ptr<Host>> hosts_;
    std::vector<std::unique_ptr<Host>> cards_;
    std::vector<Link> bottlenecks_;
    std::optional<LeafSpine> leaf_spine_;

    std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
    std::uint64_t next_order_ = 0;
    std::deque<Host*> ready_;
    std::function<bool()> idle_hook_;
    Shelf<Packet> in_flight_;
    Shelf<std::function<void()>> actions_;

    Faults faults_;
    std::vector<unsigned> burst_left_;  ///< By sender.
    Hook hook_;
    std::set<std::pair<std::size_t, std::size_t>> blocked_;
    std::map<std::pair<std::size_t, std::size_t>, std::vector<Way>> ways_;
    std::vector<Packet> held_;

    NetworkCounters counters_;
    std::vector<std::string> violations_;
    std::size_t trace_limit_ = 0;
    std::deque<std::string> trace_;
};

}  // namespace uct_ud::sim
