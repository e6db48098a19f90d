// Traffic between a client and a server, each message on a random one of their connections.
#pragma once

#include <array>
#include <chrono>
#include <numeric>
#include <random>

#include "histogram.h"
#include "side.h"

namespace workloads {

inline constexpr std::uint32_t kLargestMessage = 4000;

enum class Traffic : std::uint8_t {
    kOneWay,    ///< The client keeps some messages outstanding.
    kRequests,  ///< The server also answers each.
    kExchange,  ///< Both send one message and then poll, as in a halo exchange.
};

struct Workload {
    Traffic traffic = Traffic::kOneWay;
    std::uint32_t peers = 1;
    std::uint32_t outstanding = 16;
    std::uint32_t smallest = sizeof(Label);
    std::uint32_t largest = sizeof(Label);
};

template <Side Library>
class Pattern {
  public:
    explicit Pattern(const Workload& workload) : workload_{workload} {
        for (std::uint32_t peer = 0; peer < workload.peers; ++peer) {
            client_.add_peer(server_);
            client_.progress();
            server_.progress();
        }
        free_slots_.resize(workload.outstanding);
        std::iota(free_slots_.begin(), free_slots_.end(), 0);
    }

    /// With `times`, adds to it the nanoseconds from each send to its reply, or to its arrival.
    void run(std::uint64_t requests, ud_perf::Histogram* times) {
        if (workload_.traffic == Traffic::kExchange) {
            for (std::uint64_t i = 0; i < requests; ++i) exchange(times);
        } else {
            keep_outstanding(requests, times);
        }
    }

    [[nodiscard]] std::optional<std::uint64_t> packets_received() const {
        const auto at_client = client_.packets_received();
        return at_client ? std::optional{*at_client + *server_.packets_received()} : std::nullopt;
    }

  private:
    using Clock = std::chrono::steady_clock;

    void keep_outstanding(std::uint64_t requests, ud_perf::Histogram* times) {
        const bool replies = workload_.traffic == Traffic::kRequests;
        std::vector<Clock::time_point> sent_at(workload_.outstanding);
        std::uint32_t peer = random_below(workload_.peers);
        for (std::uint64_t sent = 0, done = 0; done < requests;) {
            for (; sent < requests && !free_slots_.empty(); ++sent) {
                if (times != nullptr) sent_at[free_slots_.back()] = Clock::now();
                const bool accepted = try_send(client_, {peer, free_slots_.back()});
                peer = random_below(workload_.peers);
                if (!accepted) break;
                free_slots_.pop_back();
            }
            server_.progress();
            if (replies) {
                std::erase_if(server_.inbox().labels(),
                              [this](Label request) { return try_send(server_, request); });
            }
            client_.progress();
            std::vector<Label>& ended = (replies ? client_ : server_).inbox().labels();
            for (const Label label : ended) {
                if (times != nullptr) times->add(nanoseconds_since(sent_at[label.slot]));
                free_slots_.push_back(label.slot);
            }
            done += ended.size();
            ended.clear();
        }
    }

    void exchange(ud_perf::Histogram* times) {
        const Clock::time_point start = times != nullptr ? Clock::now() : Clock::time_point{};
        const Label label{random_below(workload_.peers), 0};
        while (!try_send(client_, label)) progress_both();
        while (!try_send(server_, label)) progress_both();
        while (server_.inbox().labels().empty() || client_.inbox().labels().empty()) {
            progress_both();
        }
        server_.inbox().labels().clear();
        client_.inbox().labels().clear();
        if (times != nullptr) times->add(nanoseconds_since(start));
    }

    void progress_both() {
        server_.progress();
        client_.progress();
    }

    static std::uint64_t nanoseconds_since(Clock::time_point start) {
        return static_cast<std::uint64_t>(std::chrono::nanoseconds{Clock::now() - start}.count());
    }

    std::uint32_t random_below(std::uint32_t end) {
        return static_cast<std::uint32_t>(random_() % end);
    }

    bool try_send(Library& side, Label label) {
        std::memcpy(message_.data(), &label, sizeof label);
        const std::uint32_t size =
            workload_.smallest + random_below(workload_.largest - workload_.smallest + 1);
        return side.try_send(label.peer, {message_.data(), size});
    }

    alignas(64) std::array<std::byte, kLargestMessage> message_{};
    Library client_;
    Library server_;
    Workload workload_;
    std::minstd_rand random_;
    std::vector<std::uint32_t> free_slots_;
};

}  // namespace workloads
