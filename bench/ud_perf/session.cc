#include "session.h"

#include <algorithm>
#include <memory>

#include "cpu.h"
#include "failure.h"
#include "report.h"
#include "workload.h"

namespace ud_perf {
namespace {

using namespace std::chrono_literals;
using uct_ud::IfaceStats;

class Session {
  public:
    Session(Node& node, const Options& options, Role role)
        : node_{node},
          options_{options},
          role_{role},
          prints_{role == Role::kClient || !options.local},
          report_{options.format, options.stats} {
        node.count_messages = [this] { return count_messages(); };
        node.describe_state = [this] {
            const uct_ud::Endpoint* endpoint = first_endpoint();
            return endpoint != nullptr ? fmt::format("\n{}", endpoint->dump()) : "";
        };
    }
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;
    // The library may use the mesh and the workload until the interfaces are closed.
    ~Session() { node_.close(); }

    void run() {
        agree_on_plan();
        node_.open(plan_.interfaces(role_));
        check_sizes();
        mesh_ = std::make_unique<Mesh>(node_, plan_, role_);
        exchange_addresses();
        mesh_->connect(peers_);
        for (const Step& step : plan_.steps) run_step(step);
        // From here on a closed endpoint only means that the other side got there first.
        node_.on_peer_close = [](const uct_ud::Endpoint&) {};
        node_.barrier();
    }

  private:
    void agree_on_plan() {
        if (role_ == Role::kClient) {
            plan_ = options_.plan;
            node_.tell(encode(plan_));
        } else {
            plan_ = decode<Plan>(node_.hear());
            plan_.validate();
        }
    }

    void check_sizes() const {
        const std::size_t limit = first_iface().capabilities().max_large;
        for (const Step& step : plan_.steps) {
            if (step.size > limit) fail("-s must be at most {}, the largest message", limit);
        }
    }

    void exchange_addresses() {
        Greeting ours{.seat = describe_seat(),
                      .max_message = first_iface().capabilities().max_message};
        for (const auto& iface : node_.ifaces()) {
            const uct_ud::Address address = iface->address();
            ours.addresses.emplace_back(address.bytes().begin(), address.bytes().end());
        }
        // In turn, as two long lines sent at once could block each other.
        if (role_ == Role::kClient) node_.tell(encode(ours));
        const auto theirs = decode<Greeting>(node_.hear());
        if (role_ == Role::kServer) node_.tell(encode(ours));

        const Role other = role_ == Role::kClient ? Role::kServer : Role::kClient;
        if (theirs.addresses.size() != plan_.interfaces(other)) {
            fail("the other side opened the wrong number of interfaces");
        }
        for (const auto& bytes : theirs.addresses) {
            peers_.push_back(require(uct_ud::Address::parse(bytes)));
            require(first_iface().check_reachable(peers_.back()));
        }
        // The connect test sends before a handshake has told the endpoint.
        max_message_ = std::min(ours.max_message, theirs.max_message);
        if (ours.seat.empty() || ours.seat != theirs.seat) node_.keep_cpu();
    }

    [[nodiscard]] Call choose_call(std::size_t size) const {
        if (size > max_message_) return Call::kLarge;
        if (plan_.layout == Layout::kZcopy) return Call::kZcopy;
        return plan_.layout == Layout::kBcopy ? Call::kBcopy : Call::kShort;
    }

    void prepare(std::size_t size) {
        const Mode mode{choose_call(size), plan_.verify};
        node_.allow_for(size * (plan_.test == Test::kRpc ? plan_.outstanding : plan_.flows()));
        // NOLINTNEXTLINE(modernize-make-unique): it would have to move the receiver.
        workload_.reset(new Workload{node_, *mesh_, plan_, role_, peers_.front(), mode,
                                     Receiver{node_, *mesh_, size, plan_}});
        for (Flow& flow : mesh_->outbound) {
            auto& iface = flow.endpoint != nullptr ? flow.endpoint->iface() : first_iface();
            workload_->senders.emplace_back(node_, iface, flow, plan_, size, mode.call);
        }
    }

    Timing run_phase(const char* phase, std::size_t size, std::uint64_t count) {
        if (prints_ && options_.format == Format::kTable && !options_.final_only) {
            show_progress(phase, size, count);
        }
        auto* loop = plan_.is_stream() ? run_streams : run_ping_pong;
        if (plan_.test == Test::kConnect) loop = run_connects;
        if (plan_.test == Test::kRpc) loop = run_requests;
        const Timing timing = loop(*workload_, count);
        node_.on_tick = nullptr;
        node_.throw_if_failed();
        return timing;
    }

    void run_step(const Step& step) {
        prepare(step.size);
        if (step.warm_up != 0) run_phase("warming up", step.size, step.warm_up);
        const std::uint64_t resends_before = total(&IfaceStats::resends);
        const std::uint64_t checked_before = workload_->receiver.checked();

        Summary ours{.timing = run_phase("measuring", step.size, step.iterations)};
        for (Sender& sender : workload_->senders) sender.finish();
        node_.barrier();
        workload_->receiver.require_no_surplus();
        ours.checked = workload_->receiver.checked() - checked_before;
        ours.resends = total(&IfaceStats::resends) - resends_before;
        add_counters(ours);

        node_.tell(encode(ours));
        auto theirs = decode<Summary>(node_.hear());
        if (!prints_) return;
        if (role_ == Role::kServer) std::swap(ours, theirs);
        const uct_ud::Capabilities& capabilities = first_iface().capabilities();
        report_.print({.plan = plan_,
                       .step = step,
                       .datapath = to_string(capabilities.datapath),
                       .device = capabilities.device,
                       .max_message = max_message_,
                       .client = std::move(ours),
                       .server = std::move(theirs)});
    }

    /// Prints a line a second about this side's own flows.
    void show_progress(const char* phase, std::size_t size, std::uint64_t count) {
        const std::size_t flows =
            plan_.test == Test::kRpc ? 1 : std::max(mesh_->outbound.size(), mesh_->inbound.size());
        const auto position = [this] {
            return mesh_->outbound.empty() ? workload_->receiver.received() : count_sent();
        };
        node_.on_tick = [=, first = position(), last = position(), since = Clock::now()]() mutable {
            const std::chrono::duration<double> elapsed = Clock::now() - since;
            if (elapsed < 1s) return;
            const double rate = static_cast<double>(position() - last) / elapsed.count();
            last = position();
            since = Clock::now();
            fmt::print(stderr, "{} {} B: {:3}%, {} of {}, {:.0f} a second\n", phase, size,
                       (last - first) / flows * 100 / count, last - first, count * flows, rate);
        };
    }

    void add_counters(Summary& summary) const {
        for (const auto& field : uct_ud::iface_stat_fields()) {
            summary.iface.emplace_back(field.name, total(field.member));
        }
        if (const uct_ud::Endpoint* endpoint = first_endpoint()) {
            const uct_ud::EndpointStats stats = endpoint->stats();
            for (const auto& field : uct_ud::endpoint_stat_fields()) {
                summary.endpoint.emplace_back(field.name, stats.*field.member);
            }
        }
    }

    [[nodiscard]] std::uint64_t total(std::uint64_t IfaceStats::* member) const {
        std::uint64_t sum = 0;
        for (const auto& iface : node_.ifaces()) sum += iface->stats().*member;
        return sum;
    }

    [[nodiscard]] std::uint64_t count_sent() const {
        std::uint64_t sum = 0;
        for (const Flow& flow : mesh_->outbound) sum += flow.next;
        return sum;
    }

    [[nodiscard]] std::uint64_t count_messages() const {
        if (workload_) return count_sent() + workload_->receiver.received();
        return mesh_ ? mesh_->outbound.size() + mesh_->inbound.size() : 0;
    }

    [[nodiscard]] uct_ud::Iface& first_iface() const { return *node_.ifaces().front(); }

    [[nodiscard]] const uct_ud::Endpoint* first_endpoint() const {
        if (!mesh_) return nullptr;
        const auto& flows = mesh_->outbound.empty() ? mesh_->inbound : mesh_->outbound;
        return flows.empty() ? nullptr : flows.front().endpoint;
    }

    Node& node_;
    const Options& options_;
    Role role_;
    bool prints_;
    Report report_;
    Plan plan_;
    std::size_t max_message_ = 0;
    std::vector<uct_ud::Address> peers_;
    std::unique_ptr<Mesh> mesh_;
    std::unique_ptr<Workload> workload_;
};

}  // namespace

void run_session(Node& node, Control& control, const Options& options, Role role) {
    Session session{node, options, role};
    try {
        node.attach(control);
        session.run();
    } catch (const std::exception& error) {
        // Before the interfaces close, so that the other side reports the cause and not the close.
        control.send_failure(describe_failure(error));
        throw;
    }
}

}  // namespace ud_perf
