// How long one lost message waits for its repair while other connections are busy.
#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "experiments.h"
#include "sim/network.h"

namespace uct_ud::sim {
namespace {

/// A client whose busy connections carry requests to one server in turn, and one more connection.
class BusyClient {
  public:
    static constexpr Nanos kRoundTrip = 10 * kMicrosecond;

    BusyClient(std::size_t busy_connections, std::size_t outstanding) {
        set_handlers();
        while (busy_.size() < busy_connections) busy_.push_back(connect());
        idle_requests_ = busy_.empty() ? 0 : outstanding;
        client_.set_loop([this] {
            while (idle_requests_ > 0 && busy_[next_]->am_short(kRequest, {}) == Status::kOk) {
                --idle_requests_;
                next_ = (next_ + 1) % busy_.size();
            }
        });
        client_.wake();
    }

    /// The further connection carries a message in each millisecond, and the last one is lost once.
    Nanos time_to_repair(int milliseconds) {
        for (int i = 0; i < milliseconds; ++i) {
            time_to_deliver();
            net_.run_for(kMillisecond);
        }
        net_.set_hook([this](const Packet& packet) {
            const bool is_ours =
                packet.is(wire::Type::kMessage) && packet.header().handler == kRare;
            return is_ours && net_.counters().lost == 0 ? Fate::kDrop : Fate::kDeliver;
        });
        const Nanos time = time_to_deliver();
        if (net_.counters().lost != 1) throw std::runtime_error{"not exactly one packet was lost"};
        return time;
    }

  private:
    static constexpr HandlerId kRequest = 1;
    static constexpr HandlerId kReply = 2;
    static constexpr HandlerId kRare = 3;

    void set_handlers() {
        const auto reply = [](void*, Message& request) {
            static_cast<void>(request.endpoint().am_short(kReply, {}));
        };
        const auto count = [](void* counter, Message&) { ++*static_cast<std::size_t*>(counter); };
        server_.iface().set_handler(kRequest, reply, nullptr);
        server_.iface().set_handler(kRare, count, &delivered_);
        client_.iface().set_handler(kReply, count, &idle_requests_);
    }

    Host& add() {
        return net_.add_host({.device = {.check_bytes = false},
                              .link = {.gigabits = 100, .delay = kRoundTrip / 4},
                              .packet_cost = 200,
                              .validates = false});
    }

    Endpoint* connect() {
        const auto endpoint = client_.iface().connect(server_.iface().address());
        if (!endpoint) throw std::runtime_error{endpoint.error().message()};
        await([&] { return (*endpoint)->connected(); });
        return *endpoint;
    }

    Nanos time_to_deliver() {
        const Nanos start = net_.now();
        const std::size_t before = delivered_;
        if (rare_->am_short(kRare, {}) != Status::kOk) throw std::runtime_error{rare_->dump()};
        await([&] { return delivered_ > before; });
        return net_.now() - start;
    }

    void await(const std::function<bool()>& done) {
        if (!net_.run_until(done, kSecond)) throw std::runtime_error{"a connection is stalled"};
    }

    std::size_t delivered_ = 0;
    std::size_t idle_requests_ = 0;
    std::size_t next_ = 0;
    Network net_;
    Host& client_ = add();
    Host& server_ = add();
    Endpoint* rare_ = connect();
    std::vector<Endpoint*> busy_;
};

}  // namespace

void measure_rare_loss(Scoreboard& board) {
    Scoreboard::heading(
        "One lost message, 10 us round trip: the worst of three moments, with 1 or 16 requests "
        "outstanding");
    constexpr Nanos kBound = 10 * kMillisecond + 3 * BusyClient::kRoundTrip;
    for (const std::size_t busy : {0U, 1U, 64U, 1024U, 4096U}) {
        Nanos worst = 0;
        for (const std::size_t outstanding : {1U, 16U}) {
            for (const int milliseconds : {3, 20, 50}) {
                worst = std::max(worst, BusyClient{busy, outstanding}.time_to_repair(milliseconds));
            }
        }
        board.at_most(fmt::format("beside {} busy connections: ms until it arrives", busy),
                      static_cast<double>(worst) / kMillisecond,
                      static_cast<double>(kBound) / kMillisecond);
    }
}

}  // namespace uct_ud::sim
