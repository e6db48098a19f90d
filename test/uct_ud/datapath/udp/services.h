// Whole interfaces on test hosts, which echo messages and take transfers.
#pragma once

#include <chrono>
#include <cstring>
#include <functional>
#include <list>
#include <mutex>
#include <numeric>
#include <thread>

#include "datapath/udp/hosts.h"
#include "uct_ud/uct_ud.h"
#include "uct_ud/wire/address_blob.h"

namespace uct_ud::test {

template <class T>
T must(Result<T> result) {
    if (!result) throw std::runtime_error{result.error().message()};
    return *std::move(result);
}

class Service {
  public:
    static constexpr HandlerId kQuestion = 0;
    static constexpr HandlerId kEcho = 1;

    Service(const TestHost& where, Config config) : host{where} {
        config.datapath = DatapathKind::kUdp;
        config.linger = {};
        iface = must(host.call([&] { return Iface::open(config); }));
        iface->set_handler(kQuestion, on_question_);
        iface->set_handler(kEcho, on_echo_);
        iface->set_offer_handler(
            0,
            [](void* self, Message&, Offer& offer) {
                Service& service = *static_cast<Service*>(self);
                service.arrival = {};
                service.received.assign(offer.size(), {});
                EXPECT_EQ(offer.accept(service.received, service.arrival), Status::kInProgress);
            },
            this);
        iface->set_log_handler(
            LogLevel::kInfo,
            [](void* self, LogLevel, const char* text) {
                Service& service = *static_cast<Service*>(self);
                const std::lock_guard lock{service.mutex_};
                service.log_.append(text).append("\n");
            },
            this);
    }
    Service(const Service&) = delete;
    Service& operator=(const Service&) = delete;
    ~Service() { iface.reset(); }

    Service& listen(const std::string& where = "0.0.0.0:7000") {
        listener_ = must(host.call([&] { return Listener::open(where, iface->address()); }));
        return *this;
    }
    Endpoint& dial(const std::string& where) {
        return *must(host.call([&] { return iface->dial(where); }));
    }
    Endpoint& connect(const Address& peer) {
        return *must(host.call([&] { return iface->connect(peer, {}); }));
    }
    [[nodiscard]] Address address() const {
        return host.call([&] { return iface->address(); });
    }
    [[nodiscard]] std::string port() const {
        const Address own = address();
        return std::to_string(wire::read_address(own.bytes())->identity.device.port);
    }
    [[nodiscard]] std::string log() const {
        const std::lock_guard lock{mutex_};
        return log_;
    }

    const TestHost& host;
    Iface::Ptr iface;
    Endpoint* last_asker = nullptr;
    std::uint64_t echoes = 0;
    std::vector<std::byte> received;
    Completion arrival;

  private:
    std::function<void(Message&)> on_question_ = [this](Message& message) {
        last_asker = &message.endpoint();
        EXPECT_EQ(last_asker->am_short(kEcho, message.data()), Status::kOk);
    };
    std::function<void(Message&)> on_echo_ = [this](Message&) { ++echoes; };
    Listener::Ptr listener_;
    mutable std::mutex mutex_;
    std::string log_;
};

class ServicesTest : public testing::Test {
  protected:
    static constexpr std::uint64_t kMegabyte = 1U << 20U;

    void SetUp() override {
        if (!TestHost::is_possible()) GTEST_SKIP() << "network namespaces need root";
        try {
            add_host().run(
                "nft list tables; tc qdisc add dev lo root tbf rate 1gbit burst 1m limit 1m");
        } catch (const std::runtime_error& failure) {
            GTEST_SKIP() << "this needs tbf and nftables: " << failure.what();
        }
    }
    void TearDown() override { services_.clear(); }

    const TestHost& add_host() { return hosts_.emplace_back(); }
    Service& open(const TestHost& host, const Config& config = {}) {
        return services_.emplace_back(host, config);
    }
    /// A cable between their cards of that name, as 10.N.0.1 and 10.N.0.2.
    static void join(const TestHost& one, const TestHost& two, const std::string& name, int n) {
        const std::string subnet = "10." + std::to_string(n) + ".0.";
        TestHost::join({one, name, subnet + "1/24"}, {two, name, subnet + "2/24"});
    }

    /// Each interface runs on its own host, since it reads the network as it goes.
    [[nodiscard]] bool run_until(const std::function<bool()>& is_done) {
        const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{10};
        while (!is_done()) {
            if (std::chrono::steady_clock::now() > deadline) return false;
            unsigned work = 0;
            for (Service& each : services_)
                work += each.host.call([&] { return each.iface->progress(); });
            if (work == 0) std::this_thread::sleep_for(std::chrono::microseconds{50});
        }
        return true;
    }
    void run_for(std::chrono::milliseconds time) {
        const auto end = std::chrono::steady_clock::now() + time;
        ASSERT_TRUE(run_until([&] { return std::chrono::steady_clock::now() > end; }));
    }

    [[nodiscard]] bool ask(Endpoint& endpoint) {
        return submit(endpoint, [&] { return endpoint.am_short(Service::kQuestion, {}); });
    }
    [[nodiscard]] testing::AssertionResult echoes(Endpoint& endpoint) {
        const Service& from = service_of(endpoint);
        const std::uint64_t before = from.echoes;
        if (ask(endpoint) &&
            run_until([&] { return from.echoes > before || is_error(endpoint.status()); }) &&
            from.echoes > before) {
            return testing::AssertionSuccess();
        }
        return failure_of(endpoint);
    }
    [[nodiscard]] bool start_transfer(Endpoint& endpoint, std::size_t megabytes) {
        sent_.resize(megabytes * kMegabyte / sizeof sent_[0]);
        std::iota(sent_.begin(), sent_.end(), next_word_++);
        departure_ = {};
        return submit(endpoint, [&] {
            return endpoint.am_large(0, {}, {std::as_bytes(std::span{sent_})}, &departure_);
        });
    }
    [[nodiscard]] testing::AssertionResult finish_transfer(Endpoint& endpoint, const Service& to) {
        if (run_until([&] { return departure_.count + to.arrival.count == 0; }) &&
            departure_.status == Status::kOk &&
            to.received.size() == std::span{sent_}.size_bytes() &&
            std::memcmp(to.received.data(), sent_.data(), to.received.size()) == 0) {
            return testing::AssertionSuccess();
        }
        return failure_of(endpoint);
    }
    [[nodiscard]] testing::AssertionResult transfers(Endpoint& endpoint, const Service& to,
                                                     std::size_t megabytes) {
        return start_transfer(endpoint, megabytes) ? finish_transfer(endpoint, to)
                                                   : failure_of(endpoint);
    }

  private:
    Service& service_of(const Endpoint& endpoint) {
        return *std::ranges::find(services_, &endpoint.iface(),
                                  [](const Service& each) { return each.iface.get(); });
    }
    bool submit(Endpoint& endpoint, const std::function<Status()>& send) {
        Status status = Status::kOk;
        return run_until([&] {
                   status = service_of(endpoint).host.call(send);
                   return status != Status::kNoResource;
               }) &&
               !is_error(status);
    }
    testing::AssertionResult failure_of(const Endpoint& endpoint) {
        auto failure = testing::AssertionFailure() << endpoint.dump();
        for (const Service& each : services_) failure << "\nlog: " << each.log();
        return failure;
    }

    std::list<TestHost> hosts_;
    std::list<Service> services_;
    std::vector<std::uint32_t> sent_;
    std::uint32_t next_word_ = 1;
    Completion departure_;
};

}  // namespace uct_ud::test
